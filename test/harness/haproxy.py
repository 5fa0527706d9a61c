"""HAProxy as a load balancer on loopback."""

from .ports import free_port, refuses
from .process import Process, program

ADDRESS = "127.0.0.9"


class Haproxy(Process):
    """Listens on `port`. `section` holds the other lines of its `listen` section."""

    def __init__(self, folder, section):
        self.port = free_port()
        settings = folder / f"haproxy-{self.port}.cfg"
        settings.write_text(f"""
            global
                nbthread 1
                maxconn 100
            listen hooks
                timeout connect 20s
                timeout client 60s
                timeout server 60s
                bind 127.0.0.1:{self.port}
                {section}\n""")
        super().__init__([program("haproxy"), "-db", "-f", settings], settings.with_suffix(".log"))

    def wait_listening(self):
        self.wait_until(lambda: not refuses(self.port))
        return self


class Balancer(Haproxy):
    """Passes TCP to the proxy, dialling from ADDRESS. `server` holds HAProxy's options for it."""

    def __init__(self, folder, proxy, server):
        super().__init__(folder,
                         f"mode tcp\nserver hookgate 127.0.0.1:{proxy.port} source {ADDRESS} {server}")
