"""Behind a load balancer: PROXY headers, forwarded headers and allowed sources."""

import re
import signal
import socket
import struct
from pathlib import Path

import pytest

from harness import haproxy, wire
from harness.load import Load
from harness.sites import SettingsFile, Site

BALANCER, CALLER, STRANGER = haproxy.ADDRESS, "127.0.0.5", "127.0.0.6"
CLAIMED = "192.0.2.1"
CLAIMS = {"X-Forwarded-For": CLAIMED, "X-Real-IP": CLAIMED, "Forwarded": f"for={CLAIMED}",
          "X_Forwarded_For": CLAIMED}
V2 = b"\r\n\r\n\0\r\nQUIT\n"


def v1(source, family="TCP4"):
    return f"PROXY {family} {source} {source} 40000 443\r\n".encode()


def v2(source, extra=b""):
    family, code = (socket.AF_INET6, 0x21) if ":" in source else (socket.AF_INET, 0x11)
    rest = socket.inet_pton(family, source) * 2 + struct.pack("!HH", 40000, 443) + extra
    return V2 + struct.pack("!BBH", 0x21, code, len(rest)) + rest


def seen(backend):
    return backend.calls[-1].get("X-Forwarded-For"), backend.calls[-1].get("X-Real-IP")


@pytest.mark.parametrize("header", [
    "send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c,unique-id"])
def test_behind_haproxy_the_backend_sees_the_caller_who_cannot_forge_it(
        hookgate, backend, ca, own, tmp_path, header):
    proxy = hookgate.serve(proxy_protocol_from=BALANCER, access_log=True)
    balancer = own(haproxy.Balancer(tmp_path, proxy, header)).wait_listening()

    for port in [balancer.port, proxy.port]:
        with wire.connect(port, ca.trust, source=CALLER) as connection:
            assert connection.call(fields=CLAIMS).status == 200
        assert seen(backend) == (CALLER, CALLER)
        assert backend.calls[-1].get("Forwarded").startswith(f"for={CALLER};")
        for own_header in [v1(CLAIMED), v2(CLAIMED)]:
            with pytest.raises(OSError):
                wire.connect(port, ca.trust, source=CALLER, preamble=own_header)
    assert len(backend.calls) == 2 and CLAIMED not in str(backend.calls)
    proxy.wait_log(" call ", f"caller={CALLER}")
    assert proxy.lines(CLAIMED) == []


def test_haproxy_checks_are_no_failures_whatever_is_allowed(hookgate, own, tmp_path):
    proxy = hookgate.serve(proxy_protocol_from=BALANCER, allow_from=CALLER)
    own(haproxy.Balancer(tmp_path, proxy, "send-proxy-v2 check inter 50ms"))
    proxy.wait_until(lambda: proxy.metric("empty_connections_total") >= 3)
    assert proxy.metric("handshake_failures_total") == 0
    assert proxy.lines("handshake") == []


def test_each_site_allows_its_own_sources(hookgate, ca, own, tmp_path):
    public, private = (Site(f"{label}.example.com", tmp_path, ca, own) for label in ["public", "private"])
    proxy = hookgate.serve(config=SettingsFile(tmp_path).write(
        proxy_protocol_from=BALANCER, site=[public.options, {**private.options, "allow_from": CALLER}]))
    balancer = own(haproxy.Balancer(tmp_path, proxy, "send-proxy-v2")).wait_listening()

    for port in [balancer.port, proxy.port]:
        for site, source in [(public, STRANGER), (private, CALLER)]:
            with wire.connect(port, ca.trust, site.name, source=source) as connection:
                assert site.call(connection).status == 200
        with pytest.raises(OSError):
            wire.connect(port, ca.trust, private.name, source=STRANGER)
        with wire.connect(port, ca.trust, public.name, source=STRANGER) as connection:
            assert private.call(connection).status == 421
    proxy.wait_metric("handshake_failures_total", 2, site=private.name, cause="source_denied")


def test_forms_of_the_proxy_header(hookgate, backend, ca, own):
    proxy = hookgate.serve(proxy_protocol_from="127.0.0.8/30")
    for header, address in [
        (v1("2001:db8::1", "TCP6"), "2001:db8::1"), (v2("2001:db8::1"), "2001:db8::1"),
        (v2(f"::ffff:{CLAIMED}"), CLAIMED), (v2(CLAIMED, b"\x04\x01\x00" + bytes(256)), CLAIMED),
        (b"PROXY UNKNOWN\r\n", BALANCER), (V2 + b"\x20\0\0\0", BALANCER),
    ]:
        plain = own(wire.connect(proxy.port, source=BALANCER))
        for byte in header:
            plain.send(bytes([byte]))
        secured = own(wire.Wire(ca.trust.wrap_socket(plain.socket, server_hostname=wire.HOST)))
        assert secured.call().status == 200
        assert seen(backend) == (address, address)

    malformed = [b"", v1("192.0.2.256"), v1("::1"), v1(CLAIMED, "UDP4"), b"PROXY " + b"x" * 200,
                 V2 + b"\x31\x11\0\0", V2 + b"\x21\x11\0\x04abcd", V2 + b"\x21\x11\xff\xff"]
    for header in malformed:
        with pytest.raises(OSError):
            proxy.connect(source=BALANCER, preamble=header)
    proxy.wait_metric("handshake_failures_total", len(malformed), cause="proxy_protocol")


def test_forwarded_headers_are_believed_only_from_listed_networks(hookgate, backend):
    proxy = hookgate.serve(forwarded_from=BALANCER)
    fields = {"X-Forwarded-For": f"198.51.100.7, {CLAIMED}", "X-Forwarded-Proto": "http"}

    proxy.connect(source=BALANCER).call(fields=fields)
    assert seen(backend) == (f"198.51.100.7, {CLAIMED}, {BALANCER}", CLAIMED)
    assert backend.calls[-1].get("X-Forwarded-Proto") == "http"

    proxy.connect(source=CALLER).call(fields=fields)
    assert seen(backend) == (CALLER, CALLER)
    assert backend.calls[-1].get("X-Forwarded-Proto") == "https"


def test_a_hop_that_is_no_address_gives_none(hookgate, backend):
    proxy = hookgate.serve(forwarded_from=BALANCER)
    assert proxy.connect(source=BALANCER).call(fields={"X-Forwarded-For": "unknown"}).status == 200
    assert not backend.calls[-1].get("X-Real-IP")


def test_behind_a_forwarder_each_call_is_checked_by_the_hop_that_it_added(hookgate):
    proxy = hookgate.serve(forwarded_from=BALANCER, allow_from="192.0.2.0/24")
    for hops, status in [
        ([CLAIMED], 200), ([f"{CLAIMED}:4000"], 200), ([f"{STRANGER}, {CLAIMED}, {BALANCER}"], 200),
        ([f"{CLAIMED}, {STRANGER}"], 403), ([CLAIMED, STRANGER], 403), ([f"{CLAIMED}, unknown"], 403),
        ([], 403),
    ]:
        fields = [("X-Forwarded-For", hop) for hop in hops]
        assert proxy.connect(source=BALANCER).call(fields=fields).status == status, hops
    with pytest.raises(OSError):
        proxy.connect(source=STRANGER)


def test_the_probe_port_takes_a_proxy_header_only_from_the_balancers(hookgate):
    proxy = hookgate.serve(proxy_protocol_from=BALANCER)
    for source, header, status in [
        (BALANCER, v1(CLAIMED), 200), (BALANCER, v2(CLAIMED), 200), (BALANCER, b"", 200),
        (BALANCER, V2 + b"\x20\0\0\0", 200), (STRANGER, v1(CLAIMED), 400),
    ]:
        with wire.connect(proxy.probe_port, source=source, preamble=header) as connection:
            assert connection.call("GET", "/servingz").status == status, header


def test_servingz_passes_while_any_site_serves(hookgate, ca, own, tmp_path):
    sites = [Site(f"{label}.example.com", tmp_path, ca, own) for label in ["one", "two"]]
    config = SettingsFile(tmp_path).write(site=[{**each.options, "hold": "0s"} for each in sites])
    proxy = hookgate.serve(config=config)
    sites[0].backend.stop()
    proxy.wait_unready()
    assert proxy.probe("/servingz").status == 200
    sites[1].backend.stop()
    proxy.wait_unready("closed", path="/servingz")


def test_with_the_manual_s_check_a_rolling_restart_fails_no_call(hookgate, ca, own, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/ingress.md").read_text()
    options = {"proxy_protocol_from": "127.0.0.1", "drain_delay": "3s"}
    proxies = [hookgate.serve(**options) for _ in range(2)]
    section = re.search(r"^listen hooks\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)[1]
    for number, proxy in enumerate(proxies):
        section = section.replace(f"10.0.1.{number + 5}:443 port 7080",
                                  f"127.0.0.1:{proxy.port} port {proxy.probe_port}")
    balancer = own(haproxy.Haproxy(tmp_path, section.replace("bind :443", ""))).wait_listening()

    with Load(lambda: wire.connect(balancer.port, ca.trust), pause=0.02) as load:
        for name, proxy in zip(["one", "two"], proxies):
            load.advance()
            assert proxy.stop(signal.SIGTERM) == 0
            load.advance()
            hookgate.serve(port=proxy.port, probe_port=proxy.probe_port, **options)
            balancer.wait_until(lambda: f"hooks/{name} is UP" in balancer.log)
    assert load.failures == []
