"""Pairwise masks: each bank's message looks random, and only the sum of them all means anything.

After Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving Machine Learning",
without its recovery step: a sum that lacks a bank is thrown away, never unmasked.
"""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

# Each key makes one stream only, so the counter may always start at zero.
_COUNTER = modes.CTR(bytes(16))


def could_overflow(answer: np.ndarray, n_banks: int) -> bool:
    """Whether `n_banks` answers as large as this one might wrap around."""
    largest = max(-int(answer.min(initial=0)), int(answer.max(initial=0)))
    return largest * n_banks >= 2**63


def mask(answer: np.ndarray, bank: str, secrets: Mapping[str, bytes], context: bytes) -> np.ndarray:
    """Hide an int64 answer, in place, under one stream for each other bank in `secrets`.

    Of each pair, one adds the stream and the other subtracts it. The streams cancel only where
    both give the same `context`, which must never be used twice.
    """
    zeros = np.zeros(answer.nbytes, np.uint8)
    buffer = np.empty(len(answer) + 2, np.int64)  # `update_into` asks for a block to spare
    stream = buffer[: len(answer)]
    for other, secret in secrets.items():
        key = hashlib.blake2s(context, key=secret).digest()
        encryptor = Cipher(algorithms.AES256(key), _COUNTER).encryptor()
        encryptor.update_into(zeros.data, buffer.view(np.uint8).data)
        (np.add if bank < other else np.subtract)(answer, stream, out=answer)
    return answer


def add_up(messages: Iterable[np.ndarray]) -> np.ndarray:
    """The sum with 64-bit wrap-around, in which the masks cancel."""
    first, *others = messages
    total = first.copy()
    for message in others:
        total += message
    return total
