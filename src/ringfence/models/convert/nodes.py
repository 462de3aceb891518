"""From any library's nodes to the form of ordinary trees."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.models.convert.columns import Columns
from ringfence.models.neural.inputs import GAP
from ringfence.models.trees import LEAF, Trees

_HIGHEST = np.finfo(np.float32).max
_LEAST_COVER = 1e-12


class Nodes(NamedTuple):
    """One tree, whose root is node 0. Each array has an entry for each node."""

    lefts: np.ndarray  # negative at a leaf
    rights: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray  # float32: a row goes right if its value is at least this
    gaps_go_right: np.ndarray
    values: np.ndarray  # read at the leaves, as are the covers
    covers: np.ndarray
    buckets: Mapping[int, Sequence[int]] = {}  # those that go right, at each split on a category


def just_above(limits: np.ndarray) -> np.ndarray:
    """The least float32 above each float64 limit, so that `x > limit` is `x >= threshold`."""
    nearest = limits.clip(-_HIGHEST, _HIGHEST).astype(np.float32)
    return np.where(nearest > limits, nearest, np.nextafter(nearest, _HIGHEST))


def as_trees(trees: Sequence[Nodes], columns: Columns, *, averaged: bool = False) -> Trees:
    orders = [_breadth_first(tree) for tree in trees]

    def joined(field: str) -> np.ndarray:
        pairs = zip(trees, orders, strict=True)
        return np.concatenate([getattr(tree, field)[order] for tree, order in pairs])

    is_leaf = joined("lefts") < 0
    read = np.where(is_leaf, 0, joined("columns"))
    thresholds = np.where(is_leaf, 0, joined("thresholds")).clip(-_HIGHEST, _HIGHEST)
    gaps_go_right = joined("gaps_go_right") if np.isnan(columns.gap) else thresholds <= columns.gap
    buckets = [
        tree.buckets.get(node)
        for tree, order in zip(trees, orders, strict=True)
        for node in order.tolist()
    ]
    for node in np.flatnonzero(~is_leaf & (read >= len(columns.numbers))):
        flagged = columns.flags[read[node] - len(columns.numbers), 1]
        buckets[node], gaps_go_right[node] = _flag_split(flagged, thresholds[node])
    features = np.r_[columns.numbers, columns.flags[:, 0]][read]
    chosen_by, sets = _distinct_sets(buckets)
    return Trees(
        starts=np.cumsum([0, *map(len, orders)], dtype=np.int32),
        features=np.where(is_leaf, LEAF, features).astype(np.int32),
        thresholds=thresholds.astype(np.float32),
        gaps_go_right=gaps_go_right.astype(np.bool_),
        chosen_by=chosen_by,
        sets=sets,
        leaves=joined("values")[is_leaf].astype(np.float64),
        covers=joined("covers")[is_leaf].clip(_LEAST_COVER).astype(np.float32),
        averaged=averaged,
    )


def _breadth_first(tree: Nodes) -> np.ndarray:
    levels = [np.zeros(1, np.int64)]
    while len(splits := levels[-1][tree.lefts[levels[-1]] >= 0]):
        levels.append(np.c_[tree.lefts[splits], tree.rights[splits]].ravel())
    return np.concatenate(levels)


def _flag_split(flagged: int, threshold: float) -> tuple[Sequence[int], bool]:
    """The buckets that go right, and whether gaps do. XGBoost may send all rows one way."""
    if not 0 < threshold <= 1:
        return range(CATEGORY_BUCKETS if threshold <= 0 else 0), threshold <= 0
    return ((), True) if flagged == GAP else ((flagged,), False)


def _distinct_sets(buckets: list[Sequence[int] | None]) -> tuple[np.ndarray, np.ndarray]:
    numbers: dict[tuple[int, ...], int] = {}
    chosen_by = [-1 if b is None else numbers.setdefault(tuple(b), len(numbers)) for b in buckets]
    members = np.zeros((len(numbers), CATEGORY_BUCKETS), np.bool_)
    for row, chosen in zip(members, numbers, strict=True):
        row[list(chosen)] = True
    return np.array(chosen_by, np.int32), np.packbits(members, axis=1, bitorder="little")
