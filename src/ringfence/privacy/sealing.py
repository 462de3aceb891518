"""AES-256-GCM for a single answer, which only the coordinator of this run can open."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def seal(answer: bytes, secret: bytes, context: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(secret).encrypt(nonce, answer, context)


def unseal(message: bytes, secret: bytes, context: bytes) -> bytes | None:
    """None if the message was changed, or was made for another request."""
    try:
        return AESGCM(secret).decrypt(message[:_NONCE_BYTES], message[_NONCE_BYTES:], context)
    except (InvalidTag, ValueError):
        return None
