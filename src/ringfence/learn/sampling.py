"""Folds and samples that follow from a row's own hash, so that one row never moves another."""

import hashlib

import numpy as np

FOLDS = 4


def multiplier(seed: int, purpose: str) -> np.uint64:
    """A different odd number for each purpose. Multiplying by it reshuffles a hash's top bits."""
    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest) | 1)


def uniform(hashes: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """A number in [0, 1) for each uint64 hash."""
    return (hashes * multiplier(seed, purpose) >> np.uint64(32)) / 2**32


def folds(units: np.ndarray, seed: int, purpose: str = "folds") -> np.ndarray:
    """Each row's fold. An account's rows stay together, or they would vouch for each other."""
    return (uniform(units, seed, purpose) * FOLDS).astype(np.uint8)
