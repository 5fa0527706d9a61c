"""A proxy with several sites, run from a settings file that the test rewrites."""

import signal

from . import wire
from .backend import Backend
from .files import CertFolder, replace_file
from .load import Load
from .proxy import toml


class Site:
    """A name with a certificate folder and a running backend of its own."""

    def __init__(self, name, folder, ca, own):
        self.name = name
        self.identity = ca.issue(names=[name])
        self.certs = CertFolder(folder / name)
        self.certs.swap_symlink(self.identity)
        self.backend = own(Backend()).start()
        self.options = {
            "name": name, "cert_dir": self.certs.path, "backend": self.backend.url, "route": "/validate",
            "route_method": "OPTIONS"}

    def call(self, connection, body=b"event", target="/validate", **options):
        return connection.call("POST", target, body, host=self.name, **options)

    def load(self, proxy, callers=2):
        return Load(lambda: wire.connect(proxy.port, proxy.ca.trust, name=self.name), callers, pause=0.01,
                    send=self.call)


class SettingsFile:
    """`write` and `reload` take the options of `proxy.toml`, or the file's text."""

    def __init__(self, folder):
        self.path = folder / "hookgate.toml"

    def write(self, text=None, **options):
        return replace_file(self.path, toml(**options) if text is None else text)

    def reload(self, proxy, text=None, result="applied", **options):
        """Returns once the proxy has come to that result."""
        before = proxy.metric("settings_reloads_total", result=result)
        self.write(text, **options)
        proxy.signal(signal.SIGHUP)
        proxy.wait_metric("settings_reloads_total", before + 1, result=result)
