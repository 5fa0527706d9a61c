"""Roots are slow to make and to build in, so each serves every test that it can."""

import os
import shutil

import pytest

from harness.process import program
from harness.roots import REPOSITORY, Root, checked


class Checkout:
    """A fresh clone in a fresh root. On Debian 12 the user is root; on Debian 13, one who has sudo."""

    def __init__(self, path, suite):
        self.suite, self.user = suite, "root" if suite == "bookworm" else "newcomer"
        # ccache lets the second build reuse the first.
        self.root = Root(path, suite, ["git", "ccache"] + (["sudo"] if self.user != "root" else []))
        # All that the README asks of a machine that has no GCC 16.
        shutil.copy(program("micromamba"), path / "usr/local/bin")
        checked(["git", "clone", "--bare", "--no-local", REPOSITORY, path / "srv/hookgate.git"])
        if self.user != "root":
            self.root.run(f"""useradd --create-home {self.user}
                echo '{self.user} ALL=NOPASSWD: ALL' >/etc/sudoers.d/{self.user}
                chown -R {self.user} /srv""")
        self.root.run("git clone file:///srv/hookgate.git /srv/hookgate", user=self.user)
        self.path = path / "srv/hookgate"

    def shell(self, script):
        return self.root.shell(f"cd /srv/hookgate; {script}", user=self.user)

    def run(self, script):
        return checked(self.shell(script))


@pytest.fixture(scope="session", params=["bookworm", "trixie"])
def checkout(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield Checkout(folder / "build", request.param)
    if not request.session.testsfailed and "KEEP_ROOTS" not in os.environ:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def installed(checkout):
    """A second fresh root, which has seen no compiler, with the package installed."""
    checkout.run("packaging/deb")
    [package] = checkout.path.glob("build-deb/*.deb")
    print(package.name, package.stat().st_size, "bytes")
    root = Root(checkout.root.path.with_name("host"), checkout.suite,
                ["systemd-sysv", "dbus", "man-db", "curl", "openssl", "python3", "iproute2"])
    shutil.copy(package, root.path / "srv/hookgate.deb")
    root.run("apt-get -qq update; apt-get -qq install -y --no-install-recommends /srv/hookgate.deb")
    return root
