"""Gradients as integers, so that their sums do not depend on the order or the dealing of rows.

Rows that the model already gets right are mostly skipped, and the few that are kept count for
more (Ibragimov and Gusev, "Minimal Variance Sampling in Stochastic Gradient Boosting"). A row's
gradient, weight and chance of being kept all follow from its margin, so they come from tables.
"""

from functools import lru_cache

import numpy as np

from ringfence.federation.queries import ONE
from ringfence.kernels import kernel
from ringfence.learn.bins import BINS

MARGIN_ONE = 1 << 16  # margins are int32, and this is their 1.0
LARGEST_MARGIN = 16
_SHIFT = 10  # a table has 64 entries for each unit of margin
_HALF = LARGEST_MARGIN * MARGIN_ONE >> _SHIFT
_CHANCE, _LOSS, _GRADIENT, _HESSIAN = range(4)


@lru_cache(maxsize=32)
def gradient_table(sure_error: float) -> np.ndarray:
    """(2 * 2 * _HALF, 4) entries by label and margin. Errors of `sure_error` are always kept."""
    margins = (np.arange(-_HALF, _HALF) + 0.5) * (LARGEST_MARGIN / _HALF)
    wrongness = np.concatenate((margins, -margins))
    error = 1 / (1 + np.exp(-wrongness))
    chance = np.clip(error / sure_error, 2.0**-9, 1)
    sign = np.repeat([-1, 1], len(margins))
    columns = (
        chance * 2**32,
        np.logaddexp(0, wrongness) * ONE,
        sign * error / chance * ONE,
        error * (1 - error) / chance * ONE,
    )
    return np.rint(np.column_stack(columns)).astype(np.int64)


@kernel
def add_leaves(margins: np.ndarray, found: np.ndarray, leaves: np.ndarray) -> None:
    for row in range(len(margins)):
        margins[row] += leaves[found[row]]


@kernel
def draw_sample(
    margins: np.ndarray,
    labels: np.ndarray,
    keys: np.ndarray,
    folds: np.ndarray,
    fold: int,
    multiplier: np.uint64,
    table: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """The rows kept from outside the fold, their (gradient, Hessian), and the fold's own loss."""
    entries = np.empty(len(margins), np.uint32)
    for row in range(len(margins)):
        level = min(max(margins[row] >> _SHIFT, -_HALF), _HALF - 1)
        entries[row] = level + _HALF + 2 * _HALF * (labels[row] != 0)

    rows, n_kept, loss = np.empty(len(margins) + 1, np.uint32), np.uint64(0), 0
    for row in range(len(margins)):
        held_out = folds[row] == fold
        draw = np.int64(keys[row] * multiplier >> np.uint64(32))
        loss += table[entries[row], _LOSS] * held_out
        rows[n_kept] = row  # overwritten unless kept, which saves a branch
        n_kept += np.uint64((draw < table[entries[row], _CHANCE]) & (not held_out))

    pairs = np.empty((np.int64(n_kept), 2), np.int64)
    for i in range(len(pairs)):
        entry = entries[rows[i]]
        pairs[i, 0], pairs[i, 1] = table[entry, _GRADIENT], table[entry, _HESSIAN]
    return rows[: len(pairs)], pairs, loss


@kernel
def gather(bins: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`bins[columns][:, rows]`, small enough to stay in the cache while a tree grows."""
    sample = np.empty((len(columns), len(rows)), np.uint8)
    for i in range(len(columns)):
        column = bins[columns[i]]
        for j in range(len(rows)):
            sample[i, j] = column[rows[j]]
    return sample


@kernel
def add_histograms(
    sample: np.ndarray, pairs: np.ndarray, nodes: np.ndarray, sides: np.ndarray, sums: np.ndarray
) -> None:
    """Add to (n_parents, n_columns, BINS, 2) sums the rows in each parent's chosen child."""
    counted, n_counted = np.empty(len(nodes) + 1, np.uint32), np.uint64(0)
    for row in range(len(nodes)):
        counted[n_counted] = row
        n_counted += np.uint64(nodes[row] & 1 == sides[nodes[row] >> 1])

    cells, stride = sums.reshape(-1), np.uint64(2 * BINS)
    for row in counted[:n_counted]:
        gradient, hessian = pairs[row, 0], pairs[row, 1]
        start = np.uint64(nodes[row] >> 1) * np.uint64(len(sample)) * stride
        for column in range(len(sample)):
            cell = start + np.uint64(sample[column, row]) * np.uint64(2)
            cells[cell] += gradient
            cells[cell + np.uint64(1)] += hessian
            start += stride
