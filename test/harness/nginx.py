"""nginx, to compare with."""

import os

from .ports import free_port
from .process import Process, program


class Nginx(Process):
    """A reverse TLS proxy with nginx's default limits and timeouts. `http` and `location` add directives."""

    def __init__(self, folder, certs, backend, http="", location=""):
        self.port = free_port()
        folder.mkdir()
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (folder / "nginx.conf").write_text(f"""
            daemon off;
            {"user root;" if os.geteuid() == 0 else ""}
            pid {folder}/pid;
            error_log stderr;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
                {http}
                server {{
                    listen 127.0.0.1:{self.port} ssl;
                    ssl_certificate {certs.path}/tls.crt;
                    ssl_certificate_key {certs.path}/tls.key;
                    location / {{ {location} proxy_pass {backend}; }}
                }}
            }}\n""")
        super().__init__([program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"], folder / "log")
