"""Bounding what one row, or one account, can add to an answer."""

import math

import numpy as np

from ringfence.errors import RingfenceError
from ringfence.kernels import kernel


def require_bound(bound: float) -> None:
    if not 0 < bound < math.inf:  # NaN fails too
        raise RingfenceError(f"A clipping bound must be positive and finite, got {bound}.")


def clip(
    weights: np.ndarray, lengths: np.ndarray | float, accounts: np.ndarray | None, bound: float
) -> np.ndarray:
    """Shrink (n_channels, n_rows) `weights` to integers, so that no unit adds more than `bound`.

    Row i adds a vector of length `|weights[:, i]| * lengths[i]`. `accounts` numbers the rows'
    accounts; None makes each row a unit. An account's rows shrink together until their lengths
    add up to the bound, which by the triangle inequality bounds their sum.
    """
    norms = _column_norms(weights)
    norms *= lengths
    if accounts is not None:
        norms = np.bincount(accounts, norms)[accounts]
    return _shrink(weights, norms, bound)


@kernel
def _column_norms(weights: np.ndarray) -> np.ndarray:
    squares = np.zeros(weights.shape[1])
    for channel in range(weights.shape[0]):
        for row in range(weights.shape[1]):
            squares[row] += np.float64(weights[channel, row]) ** 2
    return np.sqrt(squares)


@kernel
def _shrink(weights: np.ndarray, norms: np.ndarray, bound: float) -> np.ndarray:
    shrunk = np.empty(weights.shape, np.int64)
    for channel in range(weights.shape[0]):
        for row in range(weights.shape[1]):
            weight = weights[channel, row] * (bound / max(norms[row], bound))
            # Truncation only shortens. A NaN or an infinity fails the test, and adds nothing.
            shrunk[channel, row] = np.int64(weight) if norms[row] < np.inf else 0
    return shrunk
