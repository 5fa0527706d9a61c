"""Hosts that are short of something, or have far too much of it."""

import contextlib
import ctypes
import errno
import platform
import resource
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import wire
from harness.backend import Backend
from harness.isolation import namespace, ran_in_own_network
from harness.load import Load
from harness.process import program
from harness.proxy import run, sanitized

DEFAULT_ADDRESSES = {"listen": None, "port": 7443, "probe_listen": None, "probe_port": 7080}
NEEDS_IPV6 = pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="this kernel has no IPv6")


def test_without_inotify_it_polls_and_names_the_sysctl_once(hookgate, certs, ca):
    proxy = hookgate.serve(wrapper=namespace("echo 0 >/proc/sys/user/max_inotify_instances"))
    for _ in range(2):
        certs.swap_symlink(identity := ca.issue())
        proxy.wait_served(identity)
    assert len(proxy.wait_log("fs.inotify.max_user_instances")) == 1


def assert_both_ports_work(proxy, backend, host):
    def ready():
        try:
            with wire.connect(proxy.probe_port, host=host) as connection:
                return connection.call("GET", "/readyz").status == 200
        except ConnectionRefusedError:
            return False

    proxy.wait_until(ready)
    assert proxy.connect(host=host).call().status == 200
    assert backend.calls[-1].get("X-Forwarded-For") == host
    assert run("status").returncode == 0


@NEEDS_IPV6
def test_default_addresses_serve_both_families_whatever_the_sysctl_says(request, tmp_path, hookgate, backend):
    if ran_in_own_network(request, tmp_path, "echo 1 >/proc/sys/net/ipv6/bindv6only"):
        return
    proxy = hookgate.spawn(**DEFAULT_ADDRESSES)
    for host in ("127.0.0.1", "::1"):
        assert_both_ports_work(proxy, backend, host)


@NEEDS_IPV6
def test_host_with_only_ipv6(request, tmp_path, hookgate, own):
    if ran_in_own_network(request, tmp_path):
        return
    backend = own(Backend(host="::1")).start()
    subprocess.run([program("ip"), "address", "del", "127.0.0.1/8", "dev", "lo"], check=True)
    assert_both_ports_work(hookgate.spawn(backend=backend.url, **DEFAULT_ADDRESSES), backend, "::1")


def test_a_host_that_limits_unsent_bytes_does_not_slow_bodies(request, tmp_path, hookgate):
    if ran_in_own_network(request, tmp_path, "echo 16384 >/proc/sys/net/ipv4/tcp_notsent_lowat"):
        return
    proxy, body = hookgate.serve(), bytes(7 << 20)
    assert (proxy.call(body=body).body == body) is True
    assert proxy.stop() == 0
    assert "socket memory" not in proxy.log


def forbid_ipv6_sockets():
    """Makes socket(AF_INET6) fail in this process, as it does on a kernel booted with ipv6.disable=1."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    socket_call = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    steps = [(load, 0, 0, 0), (jump_if_equal, 0, 3, socket_call),
             (load, 0, 0, 16), (jump_if_equal, 0, 1, socket.AF_INET6),
             (give, 0, 0, 0x00050000 | errno.EAFNOSUPPORT), (give, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    pr_set_seccomp, mode_filter = 22, ctypes.c_ulong(2)
    description = struct.pack("HP", len(steps), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(pr_set_seccomp, mode_filter, description) == 0


@NEEDS_IPV6
def test_host_with_ipv6_disabled(request, tmp_path, hookgate, backend):
    if ran_in_own_network(request, tmp_path, "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6"):
        return
    proxy = hookgate.spawn(**DEFAULT_ADDRESSES)
    assert_both_ports_work(proxy, backend, "127.0.0.1")
    assert proxy.stop() == 0

    forbid_ipv6_sockets()
    with pytest.raises(OSError):
        socket.socket(socket.AF_INET6)
    assert_both_ports_work(hookgate.spawn(**DEFAULT_ADDRESSES), backend, "127.0.0.1")


def test_backend_name_is_resolved_again_and_every_address_is_tried(request, tmp_path, hookgate, backend, own):
    if ran_in_own_network(request, tmp_path):
        return
    hosts, lookups = tmp_path / "hosts", tmp_path / "nsswitch.conf"
    hosts.write_text("127.0.0.1 localhost\n")
    lookups.write_text("hosts: files\n")
    (tmp_path / "host.conf").write_text("multi on\n")
    wrapper = namespace(f"mount -B {hosts} /etc/hosts; mount -B {lookups} /etc/nsswitch.conf", "--mount")
    proxy = hookgate.start(backend=f"http://hook.test:{backend.port}", hold="60s", wrapper=wrapper,
                           popen={"env": {"RESOLV_HOST_CONF": str(tmp_path / "host.conf")}})
    proxy.wait_unready("backend: ", "hook.test")
    hosts.write_text("127.0.0.1 hook.test\n")
    assert proxy.wait_ready().call().status == 200

    moved = own(Backend(host="127.0.0.3", port=backend.port)).start()
    backend.stop_gracefully()
    hosts.write_text("::1 hook.test\n127.0.0.2 hook.test\n127.0.0.3 hook.test\n127.0.0.4 hook.test\n")
    assert proxy.call().status == 200
    assert len(moved.calls) == 1


def test_memory_and_threads_follow_neither_the_descriptor_limit_nor_the_node(hookgate, tmp_path):
    (tmp_path / "online").write_text("0-127\n")
    large_node = namespace(f"mount -B {tmp_path}/online /sys/devices/system/cpu/online", "--mount")
    most = Path("/proc/sys/fs/nr_open").read_text().strip()
    highest_limit = ["sh", "-c", f'ulimit -n {most} || ulimit -n "$(ulimit -Hn)"; exec "$@"', "sh"]
    small = hookgate.serve(wrapper=[program("prlimit"), "--nofile=256"])
    large = hookgate.serve(wrapper=highest_limit + large_node)
    assert small.call().status == large.call().status == 200
    assert large.usage("Threads") == small.usage("Threads")
    assert large.usage("VmRSS") < small.usage("VmRSS") + 2048


def test_fits_in_30_mib_under_load(proxy):
    if sanitized():
        pytest.skip("a sanitizer's own memory hides the answer")
    pool = [proxy.connect() for _ in range(100)]
    with Load.on(proxy, callers=8) as load:
        load.advance(200)
        assert {connection.call(body=bytes(100_000)).status for connection in pool} == {200}
    assert load.failures == []
    assert proxy.usage("VmHWM") < 30 * 1024


def test_running_out_of_descriptors_costs_no_cpu_and_passes(proxy):
    limits = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (proxy.descriptors() + 4, limits[1]))
    crowd = []
    for port in [proxy.port] * 20 + [proxy.probe_port] * 3:
        with contextlib.suppress(ConnectionResetError):
            crowd.append(socket.create_connection(("127.0.0.1", port), 20))
    before = proxy.cpu_seconds()
    time.sleep(1.2)  # Long enough for a poll of the files and a check of the backend to fail too.
    assert proxy.cpu_seconds() - before < 0.25
    for sock in crowd:
        sock.close()

    def serves():
        with contextlib.suppress(OSError, EOFError):
            return proxy.ready() and proxy.call().status == 200

    proxy.wait_until(serves)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, limits)
    assert len(proxy.lines("port open")) == 1


def test_max_connections_above_the_descriptor_limit_leaves_the_probes_their_share(hookgate, own):
    proxy = hookgate.serve(wrapper=["prlimit", "--nofile=256:256"], max_connections=10_000)
    proxy.wait_log("max-connections", "descriptor")
    for _ in range(400):
        own(wire.connect(proxy.port))
    proxy.wait_metric("connections", proxy.metric("max_connections"))
    assert proxy.probe("/livez").status == proxy.call().status == 200
