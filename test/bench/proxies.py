"""Each proxy, set up to do the same job as hookgate, and as fast as it knows how."""

import dataclasses
import json
import os
import signal
import subprocess
from pathlib import Path

from harness import wire
from harness.ports import free_port
from harness.process import program
from harness.proxy import flags

MAX_CONNECTIONS = 4096
BACKEND_CONNECTIONS = 256


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a workload asks of the proxy and of the backend."""

    key: str = "ecdsa"
    transport: str = "http"  # Or https, or unix.
    backend_manner: str = "keep"  # Or close, or stall.
    workers: int = 1
    access_log: bool = False
    client_certificates: bool = False
    full_handshakes: bool = False
    backends: int = 1
    rate_limit: bool = False  # So high that no call meets it.
    admission: bool = False  # hookgate reads each review.
    passthrough: bool = False
    spool: bool = False  # hookgate keeps what the backend cannot take.
    operated: bool = False  # Able to reload and to serve metrics, which costs some peers a process.

    @property
    def tunnelled(self):
        """h2load has no client certificate, and resumes its session whenever it dials again."""
        return self.client_certificates or self.full_handshakes


@dataclasses.dataclass
class Place:
    """Where one proxy finds things."""

    folder: Path
    pair: Path  # The chain and its key.
    ca: Path
    backend: str  # A port, or a socket's path.
    more_backends: tuple = ()
    port: int = dataclasses.field(default_factory=free_port)
    probe_port: int = dataclasses.field(default_factory=free_port)
    host: str = "127.0.0.1"  # Where hookgate and nginx listen. The others only run on loopback.

    @property
    def backends(self):
        return [self.backend, *self.more_backends]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name


def only(wanted, text):
    return text if wanted else ""


def forwarded_fields(address, host):
    """The fields that hookgate adds, given a peer's words for the caller's address and the Host."""
    return {"X-Forwarded-For": address, "X-Forwarded-Proto": "https", "X-Forwarded-Host": host,
            "X-Real-IP": address, "Forwarded": f'for={address};host="{host}";proto=https'}


class Contender:
    role = "peer"
    serves_tls = True
    serves_metrics = True
    version_flag = "-v"
    reload_signal = signal.SIGHUP

    def __init__(self, name, path=None):
        self.name, self.path = name, path or program(name)

    def can(self, setup):
        return setup.backends == 1 and not setup.rate_limit and not setup.passthrough

    def environment(self, setup, place):
        return {}

    def reload(self, process, place):
        process.signal(self.reload_signal)

    def version(self):
        said = subprocess.run([self.path, self.version_flag], capture_output=True, text=True, check=True)
        return (said.stdout + said.stderr).splitlines()[0]


class Hookgate(Contender):
    role = "hookgate"
    version_flag = "--version"

    def can(self, setup):
        return True

    def command(self, setup, place):
        host = "" if setup.transport == "unix" else "//127.0.0.1:"
        check = ({"no_route_check": True, "spool": place.folder / "spool"} if setup.spool
                 else {"route": "/validate", "route_method": "OPTIONS"})
        tls = ({"passthrough": True, "name": wire.HOST, "ca": place.ca} if setup.passthrough
               else {"cert": place.pair, "backend_ca": place.ca if setup.transport == "https" else None})
        return [self.path, *flags(
            listen=f"{place.host}:{place.port}", probe_listen=f"127.0.0.1:{place.probe_port}", **check, **tls,
            backend=[f"{setup.transport}:{host}{each}" for each in place.backends], workers=setup.workers,
            access_log=setup.access_log or None, admission=setup.admission or None,
            rate_limit="1000000/s" if setup.rate_limit else None,
            client_ca=place.ca if setup.client_certificates else None)]


class Floor(Contender):
    """It gets the same calls in plain HTTP/1.1, with a connection for each stream."""

    role = "floor"
    serves_tls = False

    def can(self, setup):
        return not setup.operated and setup.transport != "https"

    def command(self, setup, place):
        return [self.path, place.port, place.backend]

    def version(self):
        return "test/bench/relay.cpp"


class Haproxy(Contender):
    reload_signal = signal.SIGUSR2

    def can(self, setup):
        return True

    def command(self, setup, place):
        if setup.passthrough:
            return self._relay_command(place, "")
        fields = forwarded_fields("%[src]", "%[req.hdr(host)]")
        if setup.client_certificates:
            fields["X-Client-Identity"] = "%[ssl_c_s_dn(cn)]"
        set_fields = "\n".join(f"http-request set-header {name} '{value}'" for name, value in fields.items())
        server = {"http": f"127.0.0.1:{place.backend}", "unix": f"unix@{place.backend}",
                  "https": f"127.0.0.1:{place.backend} ssl ca-file {place.ca} verifyhost localhost"}
        clients = only(setup.client_certificates, f"ca-file {place.ca} verify required")
        more = "\n".join(f"server at{port} 127.0.0.1:{port}" for port in place.more_backends)
        limit = """
            stick-table type ip size 64k expire 10s store http_req_rate(1s)
            http-request track-sc0 src
            http-request deny deny_status 429 if { sc_http_req_rate(0) gt 1000000 }"""
        metrics = f"""
            frontend metrics
                bind 127.0.0.1:{place.probe_port}
                http-request use-service prometheus-exporter"""
        return [self.path, "-W" if setup.operated else "-db", "-f", place.write("haproxy.cfg", f"""
            global
                nbthread {setup.workers}
                maxconn {MAX_CONNECTIONS}
                # The default of 64 KiB holds up HTTP/2 uploads.
                tune.h2.initial-window-size 1048576
            defaults
                mode http
                timeout connect 10s
                timeout client 2m
                timeout server 1m
                http-reuse always
            listen hook
                bind 127.0.0.1:{place.port} ssl crt {place.pair} alpn h2,http/1.1 {clients}
                {only(setup.access_log, "log stderr format raw daemon")}
                {only(setup.access_log, "option httplog")}
                {only(setup.rate_limit, limit)}
                {set_fields}
                {only(more, "balance leastconn")}
                server hook {server[setup.transport]}
                {more}
            {only(setup.operated, metrics)}\n""")]

    def tunnel_command(self, place):
        """Takes plain calls to `place.backend`, with a client certificate if asked, and never resumes."""
        return self._relay_command(place, f"ssl crt {place.pair} verify none no-ssl-reuse")

    def _relay_command(self, place, tls):
        return [self.path, "-db", "-f", place.write("haproxy.cfg", f"""
            global
                nbthread 1
                maxconn {MAX_CONNECTIONS}
                ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
            listen tunnel
                timeout connect 10s
                timeout client 2m
                timeout server 2m
                bind 127.0.0.1:{place.port}
                server hook 127.0.0.1:{place.backend} {tls}\n""")]


class Nginx(Contender):
    serves_metrics = False

    def can(self, setup):
        return not setup.passthrough

    def command(self, setup, place):
        fields = forwarded_fields("$remote_addr", "$http_host") | {"Host": "$http_host", "Connection": ""}
        if setup.client_certificates:
            fields["X-Client-Identity"] = "$ssl_client_s_dn"
        set_fields = "\n".join(f"proxy_set_header {name} '{value}';" for name, value in fields.items())
        folders = "\n".join(f"{kind}_temp_path {place.folder}/{kind};"
                            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        trust = f"proxy_ssl_verify on; proxy_ssl_trusted_certificate {place.ca}; proxy_ssl_name localhost;"
        zone = "limit_req_zone $binary_remote_addr zone=callers:1m rate=1000000r/s;"
        host = "unix" if setup.transport == "unix" else "127.0.0.1"
        clients = f"ssl_client_certificate {place.ca}; ssl_verify_client on;"
        return [self.path, "-e", "stderr", "-p", place.folder, "-c", place.write("nginx.conf", f"""
            daemon off;
            {only(os.geteuid() == 0, "user root;")}
            pid {place.folder}/pid;
            error_log stderr;
            worker_processes {setup.workers};
            events {{ worker_connections {MAX_CONNECTIONS + BACKEND_CONNECTIONS}; }}
            http {{
                access_log {f"{place.folder}/access.log" if setup.access_log else "off"};
                {folders}
                {only(setup.rate_limit, zone)}
                upstream hook {{
                    {only(place.more_backends, "least_conn;")}
                    {" ".join(f"server {host}:{each};" for each in place.backends)}
                    keepalive {MAX_CONNECTIONS // 2};
                    keepalive_requests 1000000000;
                }}
                server {{
                    listen {place.host}:{place.port} ssl backlog={MAX_CONNECTIONS};
                    http2 on;
                    ssl_certificate {place.pair};
                    ssl_certificate_key {place.pair};
                    {only(setup.client_certificates, clients)}
                    keepalive_requests 1000000000;
                    client_max_body_size 256m;
                    # Bodies stream through memory, in pieces large enough to spare system calls.
                    client_body_buffer_size 256k;
                    proxy_request_buffering off;
                    proxy_max_temp_file_size 0;
                    proxy_buffers 8 64k;
                    location / {{
                        proxy_pass {"https" if setup.transport == "https" else "http"}://hook;
                        proxy_http_version 1.1;
                        {only(setup.rate_limit, "limit_req zone=callers burst=1000000 nodelay;")}
                        {only(setup.transport == "https", trust)}
                        {set_fields}
                    }}
                }}
            }}""")]


class H2o(Contender):
    def can(self, setup):
        # It has no client certificates or Prometheus metrics, and only reloads under a supervisor in Perl.
        return super().can(setup) and not setup.client_certificates and not setup.operated

    def command(self, setup, place):
        url = {"http": f"http://127.0.0.1:{place.backend}/", "unix": f"http://[unix:{place.backend}]/",
               "https": f"https://localhost:{place.backend}/"}
        tls = {"certificate-file": place.pair, "key-file": place.pair, "ocsp-update-interval": 0,
               "neverbleed": "OFF"}
        # It adds X-Forwarded-For, X-Forwarded-Proto and Via, and cannot be made to add hookgate's others.
        path = {"proxy.reverse.url": url[setup.transport], "proxy.preserve-host": "ON",
                **({"proxy.ssl.cafile": place.ca} if setup.transport == "https" else {})}
        return [self.path, "-c", place.write("h2o.conf", json.dumps({
            **({"user": "root"} if os.geteuid() == 0 else {}),
            **({"access-log": place.folder / "access.log"} if setup.access_log else {}),
            "num-threads": setup.workers, "max-connections": MAX_CONNECTIONS, "crash-handler": "",
            "http1-request-timeout": 120, "http2-idle-timeout": 120,
            "listen": {"host": "127.0.0.1", "port": place.port, "ssl": tls},
            "hosts": {"default": {"paths": {"/": path}}}}, default=str, indent=1))]


class Caddy(Contender):
    version_flag = "version"

    def environment(self, setup, place):
        return {"GOMAXPROCS": str(setup.workers),
                **dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(place.folder))}

    def command(self, setup, place):
        def trust():
            return {"provider": "file", "pem_files": [place.ca]}

        # It adds the X-Forwarded fields unasked.
        fields = forwarded_fields("{http.request.remote.host}", "{http.request.hostport}")
        fields = {name: [value] for name, value in fields.items() if not name.startswith("X-Forwarded")}
        policy = {}
        if setup.client_certificates:
            fields["X-Client-Identity"] = ["{http.request.tls.client.subject}"]
            policy["client_authentication"] = {"ca": trust(), "mode": "require_and_verify"}
        transport = {"protocol": "http", "compression": False,
                     "keep_alive": {"max_idle_conns_per_host": MAX_CONNECTIONS},
                     **({"tls": {"ca": trust()}} if setup.transport == "https" else {})}
        dial = ("unix/" if setup.transport == "unix" else "127.0.0.1:") + place.backend
        server = {
            "listen": [f"127.0.0.1:{place.port}"], "protocols": ["h1", "h2"], "strict_sni_host": False,
            "automatic_https": {"disable": True}, "tls_connection_policies": [policy],
            **({"logs": {}} if setup.access_log else {}),
            "routes": [{"handle": [{"handler": "reverse_proxy", "upstreams": [{"dial": dial}],
                                    "transport": transport, "headers": {"request": {"set": fields}}}]}]}
        return [self.path, "run", "--config", place.write("caddy.json", json.dumps({
            "admin": {"listen": f"127.0.0.1:{place.probe_port}", "disabled": not setup.operated},
            "apps": {"http": {"servers": {"hook": server}},
                     "tls": {"certificates": {"load_files": [{"certificate": place.pair, "key": place.pair}]},
                             "disable_ocsp_stapling": True}}}, default=str))]

    def reload(self, process, place):
        with wire.connect(place.probe_port) as admin:
            fields = {"Content-Type": "application/json", "Cache-Control": "must-revalidate"}
            answer = admin.call("POST", "/load", (place.folder / "caddy.json").read_bytes(), fields,
                                host=f"127.0.0.1:{place.probe_port}")
        assert answer.status == 200, answer.text


class Traefik(Contender):
    version_flag = "version"

    def can(self, setup):
        # It has no Unix backends, and takes 2 s over a change of its files.
        return super().can(setup) and setup.transport != "unix" and not setup.operated

    def environment(self, setup, place):
        return {"GOMAXPROCS": str(setup.workers)}

    def command(self, setup, place):
        # It adds the X-Forwarded fields and X-Real-IP unasked.
        clients = {"clientAuth": {"caFiles": [place.ca], "clientAuthType": "RequireAndVerifyClientCert"}}
        routes = place.write("routes.yml", json.dumps({
            "http": {
                "routers": {"hook": {"rule": "PathPrefix(`/`)", "service": "hook", "tls": {}}},
                "services": {"hook": {"loadBalancer": {
                    "serversTransport": "hook",
                    "servers": [{"url": f"{setup.transport}://127.0.0.1:{place.backend}"}]}}},
                "serversTransports": {
                    "hook": {"maxIdleConnsPerHost": MAX_CONNECTIONS, "rootCAs": [place.ca]}}},
            "tls": {"stores": {"default": {"defaultCertificate": {"certFile": place.pair,
                                                                  "keyFile": place.pair}}},
                    **({"options": {"default": clients}} if setup.client_certificates else {})}},
                                                      default=str))
        return [self.path, f"--entryPoints.hook.address=127.0.0.1:{place.port}",
                f"--providers.file.filename={routes}", "--global.checkNewVersion=false",
                "--global.sendAnonymousUsage=false",
                *([f"--accessLog.filePath={place.folder}/access.log"] if setup.access_log else [])]


def others():
    return [Floor("floor", program("relay")), Haproxy("haproxy-2.6"), Haproxy("haproxy-3.0"), H2o("h2o"),
            Nginx("nginx"), Caddy("caddy"), Traefik("traefik")]
