"""The form of ordinary trees, in which each node has a split of its own.

Other libraries' boosted trees and random forests are converted to it. Each tree is stored breadth
first, so its k-th split has the children 2k + 1 and 2k + 2. A file thus holds no pointer that
could leave the tree or make a cycle.
"""

from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.models.additive import FEW_ROWS
from ringfence.models.trees.shapley import Paths, add_shapley_values, subtree_sums
from ringfence.models.trees.walk import Steps, sum_blocks, sum_rows, worth_sweeping

LEAF = -1
DEEPEST = 128
SUREST = 1e-7  # how near a forest's probability comes to 0 and 1, so that it has log-odds
_LARGEST = 1e9


class Trees(msgspec.Struct, frozen=True, kw_only=True, tag="trees", eq=False, dict=True):
    """A row goes right if its value is at least the threshold, or its bucket is in the set."""

    starts: np.ndarray  # (n_trees + 1,) int32: each tree's root
    features: np.ndarray  # (n_nodes,) int32, or LEAF
    thresholds: np.ndarray  # (n_nodes,) float32
    gaps_go_right: np.ndarray  # (n_nodes,) bool
    chosen_by: np.ndarray  # (n_nodes,) int32: a row of `sets`, or -1 for a number
    sets: np.ndarray  # (n_sets, CATEGORY_BUCKETS // 8) uint8: a bit a bucket, the lowest first
    leaves: np.ndarray  # (n_leaves,) float64, in the order of the nodes
    covers: np.ndarray  # (n_leaves,) float32: the weight of the training rows in each
    averaged: bool  # a random forest: leaves are probabilities, and their mean gives the log-odds
    scale: float = 1.0

    def check(self, n_features: int) -> None:
        require_array(self.features, np.int32, None)
        require_array(self.features + 1, np.int32, None, below=n_features + 1)
        n_nodes, n_leaves = len(self.features), int((self.features == LEAF).sum())
        require_array(self.starts, np.int32, None, below=n_nodes + 1)
        require_array(self.thresholds, np.float32, n_nodes)
        require_array(self.gaps_go_right, np.bool_, n_nodes)
        require_array(self.sets, np.uint8, None, CATEGORY_BUCKETS // 8)
        require_array(self.chosen_by, np.int32, n_nodes)
        require_array(self.chosen_by + 1, np.int32, n_nodes, below=len(self.sets) + 1)
        require_array(self.leaves, np.float64, n_leaves)
        require_array(self.covers, np.float32, n_leaves)
        self._check_shapes()
        moderate = abs(self.scale) < _LARGEST and abs(self.leaves).max() < _LARGEST
        if not (moderate and (self.covers > 0).all()):
            raise ValueError("expected moderate leaves and positive covers")

    def _check_shapes(self) -> None:
        starts, is_split = self.starts, self.features != LEAF
        if len(starts) < 2 or starts[0] or starts[-1] != len(is_split) or min(np.diff(starts)) < 1:
            raise ValueError("expected trees that lie end to end")
        whole = np.diff(starts) == 2 * np.add.reduceat(is_split, starts[:-1], dtype=np.int64) + 1
        if not (whole.all() and (self.lefts[is_split] > np.flatnonzero(is_split)).all()):
            raise ValueError("expected two children after each split")
        level = starts[:-1]
        for _ in range(DEEPEST + 1):
            lefts = self.lefts[level[is_split[level]]]
            level = np.r_[lefts, lefts + 1]
        if len(level):
            raise ValueError(f"expected trees of depth {DEEPEST} or less")

    def scaled(self, factor: float) -> Self:
        return msgspec.structs.replace(self, scale=float(self.scale * factor))

    def add_margins(self, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
        out[first:last] += self._log_odds(self._totals(x, first, last))

    def add_effects(self, x: np.ndarray, out: np.ndarray) -> None:
        """A forest's are exact in probability, and stretched so that they add up in log-odds."""
        stretch = np.full(x.shape[1], self.scale)
        if self.averaged:
            totals, typical = self._totals(x, 0, x.shape[1]), self._paths.typical
            totals[abs(totals - typical) < 1e-9] = typical + 1e-9
            stretch = (self._log_odds(totals) - self._log_odds(typical)) / (totals - typical)
        add_shapley_values(self._steps, self._paths, x, stretch, out)

    @cached_property
    def lefts(self) -> np.ndarray:
        """Each node's left child, which the right one follows. A leaf leads to itself."""
        is_split, sizes = self.features != LEAF, np.diff(self.starts)
        # Every node before a left child is a root so far, or the child of an earlier split.
        children = np.repeat(np.arange(len(sizes)), sizes) + 2 * np.cumsum(is_split) - 1
        return np.where(is_split, children, np.arange(len(is_split)))

    @cached_property
    def node_covers(self) -> np.ndarray:
        return subtree_sums(self.lefts, self.by_node(self.covers))

    def by_node(self, of_leaves: np.ndarray) -> np.ndarray:
        """One float64 for each node, and 0 at the splits."""
        values = np.zeros(len(self.features))
        values[self.features == LEAF] = of_leaves
        return values

    def _totals(self, x: np.ndarray, first: int, last: int) -> np.ndarray:
        add_up = sum_rows if last - first < FEW_ROWS else sum_blocks
        return add_up(self._steps, x, first, last)

    def _log_odds(self, totals: np.ndarray | float) -> np.ndarray:
        if not self.averaged:
            return np.multiply(totals, self.scale)
        mean = np.minimum(np.maximum(totals / (len(self.starts) - 1), SUREST), 1 - SUREST)
        return self.scale * np.log(mean / (1 - mean))

    @cached_property
    def _steps(self) -> Steps:
        is_leaf = self.features == LEAF
        readings = 2 * self.features.astype(np.int64) + self.gaps_go_right
        read, columns = np.unique(readings.clip(0), return_inverse=True)
        swept = worth_sweeping(self.starts, ~is_leaf, self.node_covers)
        return Steps(
            self.starts.astype(np.uint32),
            self.lefts.astype(np.uint32),
            columns.astype(np.uint32),
            np.where(is_leaf, np.float32(np.nan), self.thresholds),
            np.where(is_leaf, np.int32(-1), self.chosen_by),
            self.sets,
            self.by_node(self.leaves),
            (read // 2).astype(np.uint32),
            np.where(read % 2, np.inf, -np.inf).astype(np.float32),
            swept.astype(np.uint32),
            np.searchsorted(swept, self.starts),
        )

    @cached_property
    def _paths(self) -> Paths:
        return Paths.of(self._steps, self.features, self.node_covers)
