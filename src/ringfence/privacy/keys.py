"""A bank's lasting identity, and the one-run keys that it signs."""

import os

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF


class Identity:
    """An Ed25519 key pair. The other banks know `public` beforehand."""

    def __init__(self, private: bytes | None = None) -> None:
        self.private = private or os.urandom(32)
        self._key = Ed25519PrivateKey.from_private_bytes(self.private)
        self.public = self._key.public_key().public_bytes_raw()

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


class SignedKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A bank's public key for one run."""

    bank: str
    key: bytes
    signature: bytes

    def is_signed_by(self, identity: bytes, terms: bytes) -> bool:
        try:
            public = Ed25519PublicKey.from_public_bytes(identity)
            public.verify(self.signature, _statement(self.bank, self.key, terms))
        except InvalidSignature:
            return False
        return True


class RunKey:
    """An X25519 key pair for one run. A resumed run gives `private` back."""

    def __init__(self, private: bytes | None = None) -> None:
        self.private = private or os.urandom(32)
        self._key = X25519PrivateKey.from_private_bytes(self.private)
        self.public = self._key.public_key().public_bytes_raw()

    def signed(self, bank: str, identity: Identity, terms: bytes) -> SignedKey:
        """The signature covers the run's terms, so banks that were told different ones find out."""
        return SignedKey(bank, self.public, identity.sign(_statement(bank, self.public, terms)))

    def secret_with(self, other: bytes) -> bytes:
        """32 bytes that only this key's holder and the other's can work out."""
        shared = self._key.exchange(X25519PublicKey.from_public_bytes(other))
        both = b"".join(sorted((self.public, other)))
        return HKDF(SHA256(), 32, salt=None, info=b"ringfence pair" + both).derive(shared)


def _statement(bank: str, key: bytes, terms: bytes) -> bytes:
    return msgspec.msgpack.encode(("ringfence run key", bank, key, terms))
