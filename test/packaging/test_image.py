"""The image, unpacked and run as an engine would: as its own user, as process 1, on a read-only root."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

from harness.backend import Backend
from harness.files import CertFolder
from harness.ports import free_port, refuses
from harness.process import program
from harness.proxy import Proxy, flags
from harness.roots import REPOSITORY, checked, children

NAME_SERVER = "127.53.0.1"


class Image:
    def __init__(self, archive, folder):
        self.size, self.folder = archive.stat().st_size, folder
        with tarfile.open(archive) as outer:
            [manifest] = json.load(outer.extractfile("manifest.json"))
            self.config = json.load(outer.extractfile(manifest["Config"]))["config"]
            for layer in manifest["Layers"]:
                tarfile.open(fileobj=outer.extractfile(layer)).extractall(folder)
        self.programs = [p.name for p in folder.rglob("*") if p.is_file() and os.access(p, os.X_OK)]
        folder.chmod(0o755)
        (folder / "proc").mkdir()
        (folder / "etc/resolv.conf").write_text(f"nameserver {NAME_SERVER}\n")
        (folder / "etc/hosts").write_text("127.0.0.1 localhost\n")

    def command(self, *words):
        enter = ('mount --bind -o ro "$0" "$0"; mount -t proc proc "$0/proc"; '
                 f'exec env -i {" ".join(self.config["Env"])} {program("chroot")} '
                 f'--userspec={self.config["User"]} --groups= "$0" "$@"')
        return [program("unshare"), "--mount", "--pid", "--fork", "sh", "-ec", enter, self.folder, *words]

    def start(self, ca, log_path, **options):
        port, probe_port = free_port(), free_port()
        arguments = flags(listen=f"127.0.0.1:{port}", probe_listen=f"127.0.0.1:{probe_port}", **options)
        command = self.command(*self.config["Entrypoint"], *arguments)
        proxy = Contained(command, log_path, ca, port, probe_port)
        proxy.wait_until(lambda: not refuses(probe_port))
        return proxy

    def healthy(self, proxy):
        kind, *check = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return subprocess.run(self.command(*check, "--probe-listen", proxy.probe_address)).returncode == 0


class Contained(Proxy):
    def signal(self, number):
        os.kill(children(self.pid)[0], number)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    checked([REPOSITORY / "packaging/image/build"])
    return Image(REPOSITORY / "build-image/hookgate.tar", tmp_path_factory.mktemp("image"))


@pytest.fixture
def name_server():
    """Answers every question for an IPv4 address with 127.0.0.1."""
    def serve():
        while (received := server.recvfrom(512))[0]:
            query, asker = received
            question = query[12:query.index(b"\0", 12) + 5]
            wanted = question.endswith(b"\0\1\0\1")
            answer = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1) if wanted else b""
            server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, wanted, 0, 0) + question + answer, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((NAME_SERVER, 53))
        thread = threading.Thread(target=serve)
        thread.start()
        yield
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RD)  # Wakes the thread, though it reports that nothing is connected.
        thread.join()


def test_image_is_small_and_holds_one_program(image):
    print(f"the archive has {image.size} bytes, uncompressed")
    assert image.size < 15_000_000
    assert image.programs == ["hookgate"]
    linkage = checked(["readelf", "--dynamic", image.folder / "usr/bin/hookgate"])
    assert "NEEDED" not in linkage and "PATH" not in linkage


def test_image_does_the_main_job(image, name_server, ca, own, tmp_path):
    certs, backend = CertFolder(image.folder / "etc/tls"), own(Backend())
    proxy = own(image.start(ca, tmp_path / "log", cert_dir="/etc/tls", route="/validate",
                            route_method="OPTIONS", drain_delay="0s",
                            backend=f"http://webhook.test:{backend.port}"))
    status = Path(f"/proc/{children(proxy.pid)[0]}/status").read_text()
    assert "Uid:\t65532\t" in status and f"NSpid:\t{children(proxy.pid)[0]}\t1\n" in status
    proxy.wait_unready("/etc/tls/tls.crt")
    assert proxy.refuses() and not image.healthy(proxy)

    certs.swap_symlink(ca.issue())
    backend.start()
    assert proxy.wait_ready().call(body=b"review").body == b"review"
    assert image.healthy(proxy)
    certs.swap_symlink(renewed := ca.issue())
    proxy.wait_served(renewed)

    client = Path(__file__).with_name("pq_client.go")
    agreed = checked([program("go"), "run", client, f"127.0.0.1:{proxy.port}"],
                     env={**os.environ, "SSL_CERT_FILE": str(ca.save(tmp_path / "ca.crt"))})
    assert agreed == "X25519MLKEM768\n"
    assert proxy.stop(signal.SIGTERM) == 0


def test_image_trusts_its_system_roots(image, ca, own, tmp_path):
    roots = image.folder / "etc/ssl/certs/ca-certificates.crt"
    assert roots.read_text().count("BEGIN CERTIFICATE") > 100
    roots.write_bytes(roots.read_bytes() + ca.pem)
    CertFolder(image.folder / "etc/other").swap_symlink(ca.issue())
    backend = own(Backend(tls=ca.issue().server_context())).start()
    proxy = own(image.start(ca, tmp_path / "log", cert_dir="/etc/other", route="/validate",
                            route_method="OPTIONS",
                            backend=backend.url))
    assert proxy.wait_ready().call(body=b"review").body == b"review"
