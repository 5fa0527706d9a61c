"""Certificate files as people have them, through both serving and `check`."""

import base64
import functools
import gzip
import json
import os
import shutil
import ssl
import subprocess
import textwrap

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from harness import keystores
from harness.files import CertFolder, replace_file
from harness.openssl import certify, openssl, pkcs12
from harness.pki import DAY, NAME, Authority, new_key
from harness.proxy import run, toml

DOMAIN = "hooks.test"
NAMES = [f"*.{DOMAIN}"]


def der(pem):
    return ssl.PEM_cert_to_DER_cert(pem.decode())


def armoured(label, data):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(data).decode()}-----END {label}-----\n".encode()


def pair(cert, key=None, passphrase=None):
    """The contents of the file that each option names."""
    files = {"cert": cert, "key": key, "key_passphrase_file": passphrase}
    return {option: data for option, data in files.items() if data is not None}


@pytest.fixture(scope="module")
def middle(ca):
    return Authority("middle", ca)


@pytest.fixture(scope="module")
def leaf(middle):
    return middle.issue(NAMES)


@pytest.fixture
def configure(tmp_path, backend):
    """Writes settings with a site for each case, so that one process validates them all."""
    def write(cases):
        for label, files in cases.items():
            CertFolder(tmp_path / label).rename(files)
        return replace_file(tmp_path / "hookgate.toml", toml(site=[
            {"name": f"{label}.{DOMAIN}", "backend": backend.url, "route": "/validate",
             "route_method": "OPTIONS",
             **{option: f"{label}/{option}" for option in files}} for label, files in cases.items()]))
    return write


def problems(report):
    return {site["name"].partition(".")[0]: site["certificate"]["problem"] for site in report["sites"]}


def check(config, exit_code):
    result = run("check", config=config, json=True)
    assert result.returncode == exit_code, result.stdout + result.stderr
    return problems(json.loads(result.stdout))


def test_every_ordinary_form_is_served(hookgate, configure, ca, middle, leaf):
    chain, key = leaf.chain_pem, leaf.key_pem
    rsa, ed25519 = (middle.issue(NAMES, key=new_key(kind)) for kind in ("rsa", "ed25519"))
    convert = functools.partial(openssl, key=key)
    bags = openssl("pkcs12 -in file -passin pass:secret -nodes", file=pkcs12(leaf, "secret"))
    version_2 = keystores.pkcs8_version_2(ed25519.key)
    edits = {
        "clean": lambda pem: pem,
        "crlf": lambda pem: pem.replace(b"\n", b"\r\n"),
        "byte-order-mark": lambda pem: b"\xef\xbb\xbf" + pem,
        "indented": lambda pem: textwrap.indent(pem.decode(), "    ").encode(),
        "markers-joined": lambda pem: pem.replace(b"-----\n-----", b"----------").rstrip(),
    }
    cases = {
        **{label: pair(edit(chain), edit(key)) for label, edit in edits.items()},
        "bag-attributes": pair(bags, bags),
        "parameters-first": pair(chain, openssl("ecparam -name prime256v1") + convert("ec -in key")),
        "issuer-first": pair(middle.pem + leaf.pem, key),
        "key-first": pair(key + chain),
        "key-amid-strangers": pair(ca.pem + rsa.pem + middle.pem + key + leaf.pem + middle.pem),
        "der": pair(der(leaf.pem) + der(middle.pem), convert("pkey -in key -outform der")),
        "encrypted": pair(chain, convert("pkey -in key -aes256 -passout pass:secret"), b"secret\n"),
        "encrypted-sec1": pair(chain, convert("ec -in key -aes128 -passout pass:secret"), b"secret\r\n"),
        "encrypted-der": pair(chain, convert("pkcs8 -topk8 -in key -outform der -passout pass:x"), b"x"),
        "pkcs12": pair(pkcs12(leaf, "secret"), passphrase=b"secret\n"),
        "pkcs12-unlocked": pair(pkcs12(leaf, "")),
        "pkcs12-rc2": pair(pkcs12(leaf, "secret", "-legacy"), passphrase=b"secret\n"),
        "rsa": pair(rsa.chain_pem, openssl("rsa -in key -traditional", key=rsa.key_pem)),
        "ed25519": pair(ed25519.chain_pem, ed25519.key_pem),
        "ed25519-version-2": pair(ed25519.chain_pem, armoured("PRIVATE KEY", version_2)),
        "ed25519-version-2-der": pair(ed25519.chain_pem, version_2),
        "ed25519-version-2-encrypted": pair(ed25519.chain_pem, keystores.encrypted(version_2, b"x"), b"x"),
        "pkcs12-no-mac": pair(pkcs12(leaf, "", "-nomac -keypbe NONE -certpbe NONE")),
    }
    config = configure(cases)
    assert check(config, 0) == dict.fromkeys(cases)

    proxy = hookgate.serve(config=config)
    for label in cases:
        caller = proxy.connect(name=f"{label}.{DOMAIN}")
        kind = label.partition("-")[0]
        assert caller.fingerprint == {"rsa": rsa, "ed25519": ed25519}.get(kind, leaf).fingerprint, label
        assert caller.call().status == 200, label


def test_of_several_keys_in_pkcs12_the_one_that_covers_the_name_is_served(hookgate, configure, middle):
    leaves = {label: middle.issue([f"{label}.{DOMAIN}"]) for label in ("first", "second", "third")}
    archive = keystores.pkcs12_of(leaves.values(), b"secret")
    proxy = hookgate.serve(config=configure(dict.fromkeys(leaves, pair(archive, passphrase=b"secret"))))
    for label, leaf in leaves.items():
        assert proxy.served(name=f"{label}.{DOMAIN}") == leaf.fingerprint


def java_keystore(kind):
    def write(leaf, folder):
        (folder / "source").write_bytes(pkcs12(leaf, "secret"))
        subprocess.run(["keytool", "-importkeystore", "-srckeystore", "source", "-srcstorepass", "secret",
                        "-destkeystore", "store", "-deststoretype", kind, "-deststorepass", "secret"],
                       cwd=folder, check=True)
        return (folder / "store").read_bytes()
    return write


def pkcs7(leaf, options=""):
    return openssl(f"crl2pkcs7 -nocrl -certfile chain {options}", chain=leaf.chain_pem)


# The option that names the file, the cause, the converting program, and how to make the file.
CONVERTIBLE = {
    "jks": ("cert", "a Java keystore (JKS)", "keytool", java_keystore("JKS")),
    "jceks": ("cert", "a Java keystore (JCEKS)", "keytool", java_keystore("JCEKS")),
    "openssh": ("key", "OpenSSH", "ssh-keygen",
                lambda leaf, _: leaf.key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())),
    "pkcs7": ("cert", "PKCS#7", "openssl", lambda leaf, _: pkcs7(leaf)),
    "pkcs7-der": ("cert", "PKCS#7", "openssl", lambda leaf, _: pkcs7(leaf, "-outform der")),
    "pkcs7-mislabelled": ("cert", "PKCS#7", "openssl",
                          lambda leaf, _: pkcs7(leaf).replace(b"PKCS7-", b"CERTIFICATE-")),
    "utf-16": ("cert", "UTF-16", "iconv", lambda leaf, _: leaf.chain_pem.decode().encode("utf-16")),
    "base64": ("cert", "still in base64", "base64", lambda leaf, _: base64.b64encode(leaf.chain_pem)),
    "no-markers": ("cert", "no BEGIN", "base64", lambda leaf, _: base64.encodebytes(der(leaf.pem))),
    "json": ("key", "as in JSON", "sed", lambda leaf, _: json.dumps(leaf.key_pem.decode()).encode()),
    "gzip": ("cert", "gzip", "gzip", lambda leaf, _: gzip.compress(leaf.chain_pem)),
}


@pytest.mark.parametrize("form", CONVERTIBLE)
def test_the_converting_command_gives_a_file_that_is_served(leaf, tmp_path, form):
    option, cause, program, make = CONVERTIBLE[form]
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    CertFolder(tmp_path).rename({**leaf.files(), "passphrase": b"secret", "Bob's file": make(leaf, tmp_path)})

    def problem_with(file):
        files = {"cert": "tls.crt", "key": "tls.key", option: file}
        if program == "keytool":
            files["key"] = file
        report = run("check", cwd=tmp_path, json=True, key_passphrase_file="passphrase", **files).stdout
        return json.loads(report)["sites"][0]["certificate"]["problem"]

    problem = problem_with("Bob's file")
    assert cause in problem["why"]
    # With no terminal, keytool reads the new password twice, and then the old one, from its input.
    subprocess.run(problem["fix"].removeprefix("convert it: "), shell=True, cwd=tmp_path, check=True,
                   input=b"secret\n" * 3)
    [converted] = tmp_path.glob("converted*")
    assert problem_with(converted) is None


def test_each_refusal_names_its_file_its_cause_and_a_fix(hookgate, configure, ca, leaf, tmp_path):
    chain, key = leaf.chain_pem, leaf.key_pem
    expired = ca.issue(NAMES, starts=-2 * DAY, ends=-DAY)
    locked = openssl("pkey -in key -aes256 -passout pass:secret", key=key)
    ssh_public = leaf.key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    cases = {
        "common-name-only": (pair(ca.issue((), NAME, leaf.key).pem, key), "no subject alternative name"),
        "other-name": (pair(ca.issue(key=leaf.key).pem, key), f"it covers {NAME}, localhost"),
        "expired": (pair(expired.pem, expired.key_pem), f"expired on {expired.cert.not_valid_after:%F}"),
        "sha1": (pair(certify(key, ca, "-sha1", extension=f"subjectAltName=DNS:{NAMES[0]}"), key), "SHA-1"),
        "other-key": (pair(chain, expired.key_pem), "the key does not match the certificate"),
        "swapped": (pair(key, chain), "holds a key and no certificate"),
        "keyless": (pair(chain), "no private key"),
        "request": (pair(openssl("req -new -key key -subj /CN=hook", key=key), key), "a signing request"),
        "cut-short": (pair(chain[:200], key), "the file is incomplete"),
        "still-base64": (pair(base64.b64encode(chain), key), "not PEM, DER or PKCS#12"),
        "jks": (pair(bytes.fromhex("feedfeed0000000200000000") + bytes(20)), "a Java keystore (JKS)"),
        "putty": (pair(chain, b"PuTTY-User-Key-File-3: ssh-rsa\nEncryption: none\n"), "a PuTTY key"),
        "ssh-public": (pair(chain, ssh_public), "an SSH public key"),
        "tpm": (pair(chain, armoured("TSS2 PRIVATE KEY", bytes(9))), "sealed to a TPM"),
        "locked": (pair(chain, locked), "passphrase"),
        "wrong-passphrase": (pair(chain, locked, b"guess"), "passphrase"),
        "locked-pkcs12": (pair(pkcs12(leaf, "secret")), "passphrase"),
    }
    config = configure({label: files for label, (files, _) in cases.items()})
    found = check(config, 1)

    proxy = hookgate.start(config=config)
    for label, (_, cause) in cases.items():
        problem = found[label]
        assert cause in problem["why"] and problem["fix"], problem
        assert problem["where"].startswith(f"{tmp_path}/{label}/")
        proxy.wait_unready(problem["why"], problem["fix"], path=f"/readyz/{label}.{DOMAIN}")
    assert proxy.refuses()


def test_a_file_cut_within_any_object_is_incomplete(configure, middle, leaf):
    forms = {"pem": [leaf.key_pem, leaf.pem, middle.pem.rstrip()], "der": [der(leaf.pem), der(middle.pem)],
             "pkcs12": [pkcs12(leaf, "")]}
    cases = {}
    for form, objects in forms.items():
        for index, last in enumerate(objects):
            for kept in 1, 5, 12, 40, len(last) // 2, len(last) - 20, len(last) - 2:
                cut = b"".join(objects[:index]) + last[:kept]
                cases[f"{form}-{index}-{kept}"] = pair(cut, leaf.key_pem if form == "der" else None)
    found = check(configure(cases), 1)
    assert {label: problem and problem["code"] for label, problem in found.items()} == dict.fromkeys(
        cases, "file_incomplete")


def test_a_renewal_cut_between_certificates_is_not_a_shorter_chain(hookgate, certs, middle):
    certs.swap_symlink(served := middle.issue())
    proxy, renewed = hookgate.serve(), middle.issue()
    certs.swap_symlink({"tls.crt": renewed.pem, "tls.key": renewed.key_pem})
    assert proxy.wait_until(lambda: proxy.site()["certificate"]["problem"])["code"] == "chain_incomplete"
    assert proxy.served() == served.fingerprint

    certs.swap_symlink(renewed)
    proxy.wait_served(renewed)


def make_huge(path):
    with open(path, "wb") as file:
        file.truncate(1 << 36)


IMPOSTORS = {"fifo": (os.mkfifo, "file_not_regular"), "folder": (os.mkdir, "file_not_regular"),
             "huge": (make_huge, "file_too_large")}


@pytest.mark.parametrize("impostor", IMPOSTORS)
def test_what_is_not_a_small_file_is_refused_in_every_place(ca, tmp_path, backend, impostor):
    make, code = IMPOSTORS[impostor]
    make(tmp_path / "impostor")
    CertFolder(tmp_path).rename(ca.issue(NAMES))
    places = ["cert", "key", "key_passphrase_file", "ca", "client_ca", "backend_ca"]
    config = replace_file(tmp_path / "hookgate.toml", toml(site=[
        {"name": f"{index}.{DOMAIN}", "cert": "tls.crt", "key": "tls.key", "route": "/validate",
         "route_method": "OPTIONS",
         "backend": backend.url.replace("http", "https") if place == "backend_ca" else backend.url,
         place: "impostor"} for index, place in enumerate(places)]))

    findings = json.loads(run("check", config=config, json=True).stdout)["findings"]
    failed = [finding["problem"] for finding in findings if finding["result"] == "failed"]
    assert [(one["code"], one["where"]) for one in failed] == [(code, f"{tmp_path}/impostor")] * len(places)


def test_what_is_not_a_small_file_stalls_neither_calls_nor_the_next_renewal(proxy, certs, ca):
    served = proxy.served()
    path = (certs.path / "tls.crt").resolve()
    for make, code in IMPOSTORS["fifo"], IMPOSTORS["huge"], IMPOSTORS["folder"]:
        path.unlink()
        make(path)
        proxy.wait_until(lambda: (proxy.site()["certificate"]["problem"] or {}).get("code") == code)
        assert (proxy.served(), proxy.call().status) == (served, 200)

    certs.swap_symlink(renewed := ca.issue())
    proxy.wait_served(renewed)
