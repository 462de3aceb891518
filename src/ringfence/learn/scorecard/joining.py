"""The best way to join a row of cells into a few bins, found exactly by dynamic programming.

A *span* (i, j) is the bin of cells i to j - 1. Tables of spans are (n_cells + 1, n_cells + 1).
"""

import math

import numpy as np

from ringfence.kernels import kernel
from ringfence.learn.scorecard.settings import Trend


def span_sums(values: np.ndarray) -> np.ndarray:
    running = np.concatenate(([0.0], np.cumsum(values)))
    return running - running[:, None]


def joined(
    merits: np.ndarray, heights: np.ndarray, most: int, trend: Trend, turn_cost: float = 0.0
) -> np.ndarray:
    """Each cell's height, in the at most `most` spans whose merits add up highest.

    Only a free trend may turn from rising to falling or back, and it pays `turn_cost` each time.
    """
    ways = np.array([trend != "down", trend != "up"])
    ends = _best_ends(merits, heights, most, ways, turn_cost if trend == "free" else math.inf)
    return np.repeat(heights[ends[:-1], ends[1:]], np.diff(ends))


def simplified(
    levels: np.ndarray,
    weights: np.ndarray,
    most: int,
    trend: Trend,
    *,
    cost: float,
    smallest: float = 0.0,
) -> np.ndarray:
    """The nearest levels, by weighted squares, that take few steps. Each step must gain `cost`."""
    sums, totals = span_sums(levels * weights), span_sums(weights)
    means = sums / np.maximum(totals, 1e-300)
    merits = np.where(totals >= smallest * weights.sum(), sums * means - cost, -math.inf)
    return joined(merits, means, most, trend, 2 * cost)


def grouped(levels: np.ndarray, weights: np.ndarray, most: int, *, cost: float) -> np.ndarray:
    """`simplified` for cells that have no order of their own."""
    order, result = np.argsort(levels, kind="stable"), np.empty(len(levels))
    result[order] = simplified(levels[order], weights[order], most, "up", cost=cost)
    return result


@kernel
def _best_ends(
    merits: np.ndarray, heights: np.ndarray, most: int, ways: np.ndarray, turn_cost: float
) -> np.ndarray:
    """`best[k, i, j, way]` is for k + 1 bins that end in span (i, j), rising (0) or falling (1)."""
    n = len(merits) - 1
    best = np.full((most, n + 1, n + 1, 2), -np.inf)
    came_from = np.zeros(best.shape, np.int16)
    for way in range(2):
        best[0, 0, 1:, way] = merits[0, 1:] if ways[way] else -np.inf * np.ones(n)
    top, last = merits[0, n], (0, 0, 0)
    for k in range(1, most):
        for i in range(k, n):
            for before in range(k - 1, i):
                rising, falling = best[k - 1, before, i, 0], best[k - 1, before, i, 1]
                if max(rising, falling) == -np.inf:
                    continue
                for j in range(i + 1, n + 1):
                    way = 0 if heights[i, j] >= heights[before, i] else 1
                    kept, turned = (falling, rising) if way else (rising, falling)
                    total = max(kept, turned - turn_cost) + merits[i, j]
                    if total > best[k, i, j, way]:
                        best[k, i, j, way] = total
                        came_from[k, i, j, way] = 2 * before + (way ^ (turned - turn_cost > kept))
            for way in range(2):
                if best[k, i, n, way] > top:
                    top, last = best[k, i, n, way], (k, i, way)

    k, i, way = last
    ends = np.full(k + 2, n)
    for at in range(k, -1, -1):
        ends[at] = i
        i, way = divmod(came_from[at, i, ends[at + 1], way], 2)
    return ends
