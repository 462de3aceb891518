"""The service's secret, which is kept apart from the store.

Whoever has the store alone can neither read a card number, nor add a key, nor rewrite the log.
"""

import hmac
import os
import secrets
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from ringfence.errors import RingfenceError
from ringfence.files import replacing

VARIABLE = "RINGFENCE_SECRET"

_SHORTEST_SECRET = 32
_NONCE_BYTES = 12


class Vault:
    def __init__(self, secret: str) -> None:
        if len(secret) < _SHORTEST_SECRET:
            raise RingfenceError(
                f"The secret needs {_SHORTEST_SECRET} characters or more. Set {VARIABLE} to the "
                "output of `openssl rand -hex 32`, or restore the store's .secret file."
            )
        keys = {
            purpose: hmac.digest(os.fsencode(secret), purpose.encode(), "sha256")
            for purpose in ("log", "card", "key", "fingerprint", "encryption")
        }
        self.fingerprint = keys["fingerprint"].hex()
        self._macs = {purpose: hmac.new(key, digestmod="sha256") for purpose, key in keys.items()}
        # Unlike plain GCM, this stays safe with random nonces over billions of messages.
        self._cipher = AESGCMSIV(keys["encryption"])

    @classmethod
    def load(cls, path: Path, *, create: bool) -> "Vault":
        """From the environment, or else from the file."""
        if secret := os.environ.get(VARIABLE):
            return cls(secret)
        if not path.exists() and not create:
            raise RingfenceError(
                f"This store's secret is missing. Put its file back at {path}, or set {VARIABLE}."
            )
        if not path.exists():
            with replacing(path) as scratch:
                scratch.touch(mode=0o600)
                scratch.write_text(secrets.token_hex(32))
        return cls(path.read_text(errors="replace").strip())

    def mac(self, purpose: str, data: bytes) -> bytes:
        mac = self._macs[purpose].copy()
        mac.update(data)
        return mac.digest()

    def encrypt(self, data: bytes | memoryview, context: bytes = b"") -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, context)

    def decrypt(self, data: bytes, context: bytes = b"") -> bytes:
        try:
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], context)
        except (InvalidTag, ValueError):
            raise RingfenceError(
                "Encrypted data in the store is damaged. Restore the store from a backup."
            ) from None
