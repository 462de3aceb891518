"""The tree form: symmetric trees, in which all nodes of a level share one split.

A row's leaf is then just its answers to the levels' questions, read as a binary number. That needs
no branches, so a block of rows is scored with vector instructions.
"""

from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.kernels import kernel
from ringfence.models.additive import BLOCK, FEW_ROWS, Arrays
from ringfence.models.shapley import shapley_values

DEEPEST = 8


class Forest(msgspec.Struct, frozen=True, kw_only=True, tag="forest", eq=False, dict=True):
    """A row goes right at a split if its value is at least the threshold.

    A split on a category reads the rank of the row's bucket, from one of `rankings`.
    """

    features: np.ndarray  # (n_trees, depth) int32
    thresholds: np.ndarray  # (n_trees, depth) float32
    gaps_go_right: np.ndarray  # (n_trees, depth) bool
    ranked_by: np.ndarray  # (n_trees, depth) int32: a row of `rankings`, or -1 for a number
    rankings: np.ndarray  # (n_rankings, CATEGORY_BUCKETS) uint8
    leaves: np.ndarray  # (n_trees, 2 ** depth) float64 log-odds; the first split is the top bit
    covers: np.ndarray  # (n_trees, 2 ** depth) float32: the weight of the training rows in each

    def check(self, n_features: int) -> None:
        require_array(self.features, np.int32, None, None, below=n_features)
        n_trees, depth = self.features.shape
        if not 1 <= depth <= DEEPEST:
            raise ValueError(f"expected trees of depth 1 to {DEEPEST}")
        require_array(self.thresholds, np.float32, n_trees, depth)
        require_array(self.gaps_go_right, np.bool_, n_trees, depth)
        require_array(self.rankings, np.uint8, None, CATEGORY_BUCKETS)
        require_array(self.ranked_by + 1, np.int32, n_trees, depth, below=len(self.rankings) + 1)
        require_array(self.leaves, np.float64, n_trees, 2**depth)
        require_array(self.covers, np.float32, n_trees, 2**depth)
        if not (self.covers > 0).all():
            raise ValueError("expected positive covers")

    def scaled(self, factor: float) -> Self:
        return msgspec.structs.replace(self, leaves=self.leaves * factor)

    def add_margins(self, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
        add = _add_rows if last - first < FEW_ROWS else _add_blocks
        add(self._splits, self.leaves, x, first, last, out)

    def add_effects(self, x: np.ndarray, out: np.ndarray) -> None:
        _add_effects(self._splits, self._effects, x, out)

    @cached_property
    def _splits(self) -> Arrays:
        return self.features, self.thresholds, self.gaps_go_right, self.ranked_by, self.rankings

    @cached_property
    def _effects(self) -> np.ndarray:
        return shapley_values(self.features, self.leaves, self.covers)


@kernel
def _goes_right(value: float, threshold: float, gap_goes_right: bool) -> bool:
    return not value < threshold if gap_goes_right else value >= threshold


@kernel
def _rank(rankings: np.ndarray, ranking: int, bucket: float) -> np.float32:
    known = 0 <= bucket < CATEGORY_BUCKETS
    return np.float32(rankings[ranking, int(bucket)] if known else np.nan)


@kernel
def _leaves_of_row(splits: Arrays, x: np.ndarray, row: int) -> np.ndarray:
    features, thresholds, gaps_go_right, ranked_by, rankings = splits
    found = np.empty(len(features), np.uint8)
    for tree in range(len(features)):
        leaf = 0
        for level in range(features.shape[1]):
            value = x[np.uint32(features[tree, level]), np.uint64(row)]
            if ranked_by[tree, level] >= 0:
                value = _rank(rankings, ranked_by[tree, level], value)
            right = _goes_right(value, thresholds[tree, level], gaps_go_right[tree, level])
            leaf += leaf + right
        found[tree] = leaf
    return found


@kernel
def _add_rows(
    splits: Arrays, leaves: np.ndarray, x: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for row in range(first, last):
        found = _leaves_of_row(splits, x, row)
        margin = out[row]
        for tree in range(len(found)):
            margin += leaves[tree, found[tree]]
        out[row] = margin


@kernel
def _add_effects(splits: Arrays, effects: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    features = splits[0]
    for row in range(x.shape[1]):
        found = _leaves_of_row(splits, x, row)
        for tree in range(len(found)):
            for level in range(features.shape[1]):
                out[row, np.uint32(features[tree, level])] += effects[tree, found[tree], level]


@kernel
def _add_blocks(
    splits: Arrays, leaves: np.ndarray, x: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """The same sums as `_add_rows`, in the same order, so that a row scores alike in both."""
    features, thresholds, gaps_go_right, ranked_by, rankings = splits
    found = np.zeros(BLOCK, np.uint32)
    ranks = np.empty(BLOCK, np.float32)
    for start in range(first, last, BLOCK):
        end = min(start + BLOCK, last)
        margins = out[start:end]
        for tree in range(len(features)):
            found[:] = 0
            for level in range(features.shape[1]):
                values, ranking = x[features[tree, level]][start:end], ranked_by[tree, level]
                if ranking >= 0:
                    for row in range(end - start):
                        ranks[row] = _rank(rankings, ranking, values[row])
                compared = ranks[: end - start] if ranking >= 0 else values
                _descend(found, compared, thresholds[tree, level], gaps_go_right[tree, level])
            for row in range(end - start):
                margins[row] += leaves[tree, found[row]]


@kernel
def _descend(nodes: np.ndarray, values: np.ndarray, threshold: float, gap_goes_right: bool) -> None:
    for row in range(len(values)):
        nodes[row] += nodes[row] + np.uint32(_goes_right(values[row], threshold, gap_goes_right))
