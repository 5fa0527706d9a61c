"""Key files that Java and Rust libraries write, and that neither openssl nor cryptography will."""

import hashlib
import os

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

INTEGER, OCTETS, OBJECT, SEQUENCE, EXPLICIT_0, IMPLICIT_1 = 0x02, 0x04, 0x06, 0x30, 0xa0, 0x81
OBJECTS = {
    "ed25519": "2b6570", "aes256-cbc": "60864801650304012a",
    "pbes2": "2a864886f70d01050d", "pbkdf2": "2a864886f70d01050c", "data": "2a864886f70d010701",
    "shrouded key bag": "2a864886f70d010c0a0102", "certificate bag": "2a864886f70d010c0a0103",
    "x509 certificate": "2a864886f70d01091601",
}


def pkcs8_version_2(key):
    """An Ed25519 key that has its public half appended, as in RFC 8410."""
    private = key.private_bytes(Encoding.Raw, PrivateFormat.Raw, NoEncryption())
    public = key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    return _der(SEQUENCE, _der(INTEGER, b"\1"), _typed("ed25519"), _der(OCTETS, _der(OCTETS, private)),
                _der(IMPLICIT_1, b"\0", public))


def encrypted(pkcs8, passphrase):
    salt, iv, rounds = os.urandom(8), os.urandom(16), 100
    padder = padding.PKCS7(128).padder()
    key = hashlib.pbkdf2_hmac("sha1", passphrase, salt, rounds, 32)
    encryptor = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    derivation = _typed("pbkdf2", _der(SEQUENCE, _der(OCTETS, salt), _der(INTEGER, bytes([rounds]))))
    return _der(SEQUENCE, _typed("pbes2", _der(SEQUENCE, derivation, _typed("aes256-cbc", _der(OCTETS, iv)))),
                _der(OCTETS, encryptor.update(padder.update(pkcs8) + padder.finalize())))


def pkcs12_of(identities, passphrase):
    """One archive, with no MAC, that holds the key and chain of each identity."""
    bags = []
    for identity in identities:
        key = identity.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
        bags.append(_typed("shrouded key bag", _der(EXPLICIT_0, encrypted(key, passphrase))))
        for member in identity, *identity.intermediates:
            certificate = _wrapped("x509 certificate", member.cert.public_bytes(Encoding.DER))
            bags.append(_typed("certificate bag", _der(EXPLICIT_0, certificate)))
    safes = _der(SEQUENCE, _wrapped("data", _der(SEQUENCE, *bags)))
    return _der(SEQUENCE, _der(INTEGER, b"\3"), _wrapped("data", safes))


def _der(tag, *parts):
    content = b"".join(parts)
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8, "big")
    return bytes([tag]) + (size if len(content) < 0x80 else bytes([0x80 + len(size)]) + size) + content


def _typed(name, *parts):
    return _der(SEQUENCE, _der(OBJECT, bytes.fromhex(OBJECTS[name])), *parts)


def _wrapped(name, data):
    return _typed(name, _der(EXPLICIT_0, _der(OCTETS, data)))
