"""Writes each fuzzer's first inputs into the given folder. Keys are made here, so that none is kept."""

import base64
import json
import shutil
import sys
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat, pkcs12)

from harness.pki import Authority, new_key

ROOT = Authority("root")


def certificates():
    leaf = Authority("middle", ROOT).issue()
    direct = ROOT.issue(["*.default.svc", "spiffe://a/b"], key=new_key("ed25519"), extensions=[
        (x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), False)])
    alone = Authority("alone", extensions=[(x509.SubjectAlternativeName([x509.DNSName("a.b")]), False)])
    locked = BestAvailableEncryption(b"secret")

    def der(identity):
        key = identity.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
        return [identity.cert.public_bytes(Encoding.DER), key, b"", ROOT.cert.public_bytes(Encoding.DER)]

    return map(b"\n~~\n".join, [
        [leaf.chain_pem, leaf.key_pem, b"", ROOT.pem],
        [b"Bag Attributes\n" + direct.key_pem + direct.pem],
        [leaf.pem, leaf.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, locked), b"secret"],
        [direct.pem, direct.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked), b"secret\r\n"],
        [pkcs12.serialize_key_and_certificates(b"hook", leaf.key, leaf.cert, None, NoEncryption())],
        der(direct), der(alone), der(ROOT.issue()),
    ])


def settings():
    for path in sorted(Path(__file__).parents[2].glob("conf/*.toml")):
        yield "".join(line for line in path.read_text().splitlines(True) if not line.startswith("#"))
    yield ('cert-dir = "tls"\nbackend = "https://[::1]:1"\nbackend-insecure = true\nworkers = "auto"\n'
           'webhook-config = ["crd/a.b"]\nkube-api = "https://a:1"\nmax-body-size = "1MiB"\nmax-fields = 9\n')


def proxy_header():
    binary = b"\r\n\r\n\0\r\nQUIT\n"
    return ["PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\nrest", "PROXY TCP6 2001:db8::1 ::1 1 443\r\n",
            "PROXY UNKNOWN\r\n", binary + b"\x20\0\0\0", binary + b"\x21\x11\0\x0c" + bytes(range(12)),
            binary + b"\x21\x21\0\x28" + bytes(range(44))]


def cluster():
    metadata = {"metadata": {"resourceVersion": "7"}}
    service = {"clientConfig": {"service": {"name": "hook", "namespace": "default", "path": "/validate"},
                                "caBundle": base64.b64encode(ROOT.pem).decode()}}
    url = {"clientConfig": {"url": "https://[::1]:7443/a b?c", "caBundle": "AA=="}}
    crd = {**metadata, "spec": {"conversion": {"strategy": "Webhook", "webhook": url}}}
    events = [("ADDED", crd), ("BOOKMARK", metadata), ("DELETED", crd), ("ERROR", {"code": 410})]
    managed = [{"manager": "helm", "fieldsV1": {"f:data": {"f:tls.crt": {}}}}]
    secret = {"metadata": {"annotations": {"hookgate/renew": "ca"}, "managedFields": managed},
              "data": {"tls.crt": "AA==", "empty": None}}
    return [json.dumps({**metadata, "webhooks": [service, url]}), json.dumps(crd), '{"message": "no"}',
            json.dumps(secret),
            "\n".join(json.dumps({"type": kind, "object": content}) for kind, content in events)]


def reviews():
    request = {"uid": "1", "kind": {"kind": "Pod"}, "name": "a\"é", "namespace": "b", "operation": "CREATE",
               "userInfo": {"username": "c"}, "object": {"name": ["}"]}}
    both = {"request": request, "response": {"uid": "1", "allowed": False, "status": {"code": 403}}}
    conversion = {"request": {"uid": "1", "objects": [{}]}, "response": {"result": {"status": "Success"}}}
    return [json.dumps(both), json.dumps(both, sort_keys=True), json.dumps(conversion)]


# The rest are scripts. scene.h and calls.cpp say what each step does.

def http1():
    get = "GET /hook?a=b HTTP/1.1\r\nHost: a\r\n"
    post = "POST /hook HTTP/1.1\r\nHost: a\r\n"
    sized = post + "Content-Length: 5\r\n\r\nhello"
    chunked = post + "Transfer-Encoding: chunked\r\n\r\n"
    large = post + "Content-Length: 102400\r\n"
    return [
        sized + get + "\r\nHEAD / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
        chunked + "2;x=y\r\nhe~s\r\n3\r\nllo\r\n0\r\nTrailer: t\r\n\r\n" + sized,
        "~a1~1" + sized + "~a2~sGET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
        get + "X-Forwarded-For: 10.0.0.1\r\nX_Real_IP: b\r\nConnection: upgrade, c\r\nUpgrade: d\r\n\r\n",
        "OPTIONS http://a/b/%2e%2e HTTP/1.1\r\nHost: a\r\n\r\nGET /b/c HTTP/1.1\r\nHost: a\r\n\r\n",
        "~B~s" + large + "Expect: 100-continue\r\n\r\n~bd~t1~B",
        "~l~s" + chunked + "19000\r\n~bd~s\r\n0\r\n\r\n",
        "~a3~s" + sized + "~k1~a0~k0~a3~s" + sized + "~k0",
        "~k2~s" + sized + "~t1~k0~d~s" + sized + "~d",
        "~C~a4~s" + sized * 3 + "~t3~C~e",
        "~s" + sized + "~+~s" + sized + "~X~k0~B~s" + sized + "~x",
        "~f~s" + post + "X-Forwarded-For: 10.0.0.1:5, b\r\nContent-Length: 2\r\n\r\nh~t3",
    ]


def http2():
    def headers(stream, flags, method="POST", more=""):
        return f"~h{stream}{flags}:method {method}\n:scheme https\n:authority a\n:path /hook\n{more}"

    def frame(stream, flags, kind, payload=""):
        return f"~F{stream}{flags}{kind}{payload}"

    sized = headers(1, 4, more="content-length 5\n")
    hello = frame(1, 1, 0, "hello")
    return [
        sized + hello + headers(3, 5, "GET", "cookie a=b\ncookie c=d\nhost a\n") + headers(5, 5, "HEAD"),
        "~a1" + headers(1, 4, more="expect 100-continue\n") + frame(1, 8, 0, "\2he\0\0") + "~h15trailer t\n",
        headers(1, 0) + frame(1, 4, 9, "\0\1a\1b") + hello + frame(0, 0, 6, "12345678"),
        sized + frame(1, 0, 0, "hello") + frame(1, 0, 3, "\0\0\0\10") + headers(3, 5),
        "~a4" + sized + hello + "~t2" + frame(0, 0, 8, "\0\1\0\0") + frame(1, 0, 8, "\0\1\0\0"),
        "~B" + headers(1, 4) + "~s\0\xc8\0\0\1\0\0\0\1~b2~B",
        "~l~B" + "".join(headers(stream, 5) for stream in (1, 3, 5, 7)) + "~B~t3",
        "~a3" + sized + hello + "~k1~a2~k0~d" + frame(0, 1, 6, "\0" * 8) + headers(3, 5),
        "~k2" + sized + hello + "~k3" + frame(0, 0, 7, "\0" * 8) + "~e",
        "~C~a4" + frame(0, 0, 4, "\0\4\0\0\0\1") + headers(1, 5) + headers(3, 5) + "~X~t3~x",
        "~1\0\0\6\1\5\0\0\0\1\x82\x87\x84\x41\1a",
    ]


def replies():
    ok = "HTTP/1.1 200 OK\r\n"
    sized = ok + "Content-Length: 5\r\n\r\nhello"
    scripts = [
        f"~cX0~s{sized}~cX1~1{sized}~cX2~s{ok}Content-Length: 5\r\n\r\n",
        f"~cX1~sHTTP/1.1 103 Early\r\nLink: a\r\n\r\n{ok}Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n"
        "~s0\r\nTrailer: t\r\n\r\n",
        "~cX1~sHTTP/1.0 200 OK\r\nKeep-Alive: a\r\n\r\nhello~X~cX0~sHTTP/1.1 204 \r\n\r\n",
        f"~cX1~sHTTP/1.1 404 No\r\nContent-Length: 2\r\n\r\nno~k1~k0~s{sized}",
        f"~l~cX0~c10~c00~s{sized}\r\n~s{sized}~s{sized}{sized}",
        f"~C~cX0~s{ok}Content-Length: 102400\r\n\r\n~bd~t1~C~cX0~+~cX0~X~k0",
        "~B~cX3~sHTTP/1.1 413 Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n~B",
        f"~cX4~s{ok}Content-Length: 9\r\n\r\nhello~t3",
        f"~cX0~s{ok}Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n~X",
    ]
    return [script.replace("~cX", "~c" + caller) for script in scripts for caller in "02"]


if __name__ == "__main__":
    for target in http1, http2, replies, certificates, settings, proxy_header, cluster, reviews:
        folder = Path(sys.argv[1], target.__name__)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for number, seed in enumerate(target()):
            (folder / str(number)).write_bytes(seed.encode("latin-1") if isinstance(seed, str) else seed)
