"""Two hosts that are far apart."""

import contextlib
import json

from .hosts import Host, new_log
from .process import Process

# Reserved for documentation. Neither host has a route to anywhere else.
SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"
# Otherwise a connection would start with what the kernel learnt from earlier ones.
NO_METRICS = "echo 1 >/proc/sys/net/ipv4/tcp_no_metrics_save"
NEEDS_TUN = "true <>/dev/net/tun"


class DelayedLink(contextlib.ExitStack):
    """Joins the Hosts `server` and `client` within the `with` block. Its MTU is 1,500, with no rate limit."""

    def __init__(self, crowd, round_trip):
        super().__init__()
        with contextlib.ExitStack() as started:
            self.server = started.enter_context(Host(crowd.folder, f"{NEEDS_TUN}\n{NO_METRICS}"))
            self.client = started.enter_context(Host(crowd.folder, NO_METRICS, peer=self.server))
            command = [*self.server.wrapper, crowd.binary, "delay", round_trip, "server", "client"]
            delay = started.enter_context(Process(command, new_log(crowd.folder, "delay")))
            delay.wait_until(lambda: "ready" in delay.log)
            self.server.ip(f"link set client netns {self.client.pid}")
            for host, device, address in [(self.server, "server", SERVER_ADDRESS),
                                          (self.client, "client", CLIENT_ADDRESS)]:
                host.ip(f"address add {address}/30 dev {device}")
                host.ip(f"link set {device} txqueuelen 20000 up")
            self._dropped_while_down = self._count_drops()
            self.push(started.pop_all())

    def dropped_packets(self):
        return self._count_drops() - self._dropped_while_down

    def _count_drops(self):
        return sum(device["stats64"][direction]["dropped"] for host in (self.server, self.client)
                   for device in json.loads(host.ip("-json -statistics link")) for direction in ("rx", "tx"))
