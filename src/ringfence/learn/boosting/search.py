"""The coordinator's search of the summed histograms for a level's best split."""

import numpy as np

from ringfence.kernels import kernel
from ringfence.learn.bins import BINS


@kernel
def both_children(parents: np.ndarray, counted: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(2 * n_parents, n_cells) histograms, given each parent's and one of its children's."""
    children = np.empty((2 * len(parents), parents.shape[1]), np.int64)
    for parent in range(len(parents)):
        given, other = (
            children[2 * parent + sides[parent]],
            children[2 * parent + 1 - sides[parent]],
        )
        for cell in range(parents.shape[1]):
            given[cell] = counted[parent, cell]
            other[cell] = parents[parent, cell] - counted[parent, cell]
    return children


@kernel
def best_split(histograms: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The split that gains most over all nodes, and its children's (2 * n_nodes, 2) sums.

    `histograms` is (n_nodes, n_columns, BINS, 2). Ties go to the first split.
    """
    n_nodes, n_columns = histograms.shape[:2]
    split, best = np.zeros(3, np.int32), -1.0
    gains, below = np.empty((2, BINS)), np.empty((2, BINS))
    for column in range(n_columns):
        gains[:] = 0.0
        for node in range(n_nodes):
            gradient, hessian = _running_sums(histograms[node, column], below)
            if hessian == 0:
                continue
            gap_gradient, gap_hessian = below[0, 0], below[1, 0]
            _add_gains(gains[0], below, 0.0, 0.0, gradient, hessian, penalty)
            _add_gains(gains[1], below, gap_gradient, gap_hessian, gradient, hessian, penalty)
        for gaps_go_right in range(2):
            for cut in range(gaps_go_right, BINS - 1):
                if gains[gaps_go_right, cut] > best:
                    best = gains[gaps_go_right, cut]
                    split[0], split[1], split[2] = column, cut, gaps_go_right
    return split, _children(histograms, split)


@kernel
def _running_sums(histogram: np.ndarray, below: np.ndarray) -> tuple[float, float]:
    gradient = hessian = 0
    for cut in range(BINS):
        gradient += histogram[cut, 0]
        hessian += histogram[cut, 1]
        below[0, cut], below[1, cut] = gradient, hessian
    return float(gradient), float(hessian)


@kernel
def _add_gains(
    gains: np.ndarray,
    below: np.ndarray,
    moved_gradient: float,
    moved_hessian: float,
    gradient: float,
    hessian: float,
    penalty: float,
) -> None:
    """One node's gain at every cut, with the `moved` sums taken from the left to the right."""
    for cut in range(BINS):
        left, left_weight = below[0, cut] - moved_gradient, below[1, cut] - moved_hessian
        right, right_weight = gradient - left, hessian - left_weight + penalty
        left_weight += penalty
        # Over a common denominator, as division is what takes the time.
        gains[cut] += (left * left * right_weight + right * right * left_weight) / (
            left_weight * right_weight
        )


@kernel
def _children(histograms: np.ndarray, split: np.ndarray) -> np.ndarray:
    column, cut, gaps_go_right = split[0], split[1], split[2]
    sums = np.zeros((2 * len(histograms), 2), np.int64)
    for node in range(len(histograms)):
        for cell in range(BINS):
            child = 2 * node + (gaps_go_right if cell == 0 else cell > cut)
            sums[child, 0] += histograms[node, column, cell, 0]
            sums[child, 1] += histograms[node, column, cell, 1]
    return sums
