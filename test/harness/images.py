"""Container images as archives, made with no engine and no registry."""

import hashlib
import io
import json
import platform
import tarfile

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def image_of(name, binary, *arguments):
    """The bytes of a Docker archive that holds one static program, run as a user other than root."""
    layer = _tar({"program": binary.read_bytes()})
    config = {"architecture": ARCHITECTURE, "os": "linux",
              "config": {"User": "65532", "Entrypoint": ["/program", *arguments]},
              "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    return _tar({"layer.tar": layer, "config.json": json.dumps(config).encode(),
                 "manifest.json": json.dumps(manifest).encode()})


def _tar(files):
    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return result.getvalue()
