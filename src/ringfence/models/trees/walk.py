"""Kernels that take rows down ordinary trees."""

from typing import NamedTuple

import numpy as np

from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.kernels import kernel

_BLOCK = 256  # rows whose columns stay in the cache while every tree reads them
_FEW_SPLITS = 40  # sweeping this many costs less than finding the rows that need them
_BUSY = 0.03  # the share of rows from which vectors over all rows beat a step for each


class Steps(NamedTuple):
    """Trees laid out so that a step needs no branch.

    A column is a feature whose gaps are filled with an infinity, which sends them the split's way.
    A leaf leads to itself, as no value reaches its threshold of NaN.
    """

    starts: np.ndarray  # (n_trees + 1,) uint32
    lefts: np.ndarray  # (n_nodes,) uint32
    columns: np.ndarray  # (n_nodes,) uint32
    thresholds: np.ndarray  # (n_nodes,) float32
    chosen_by: np.ndarray  # (n_nodes,) int32
    sets: np.ndarray
    values: np.ndarray  # (n_nodes,) float64
    sources: np.ndarray  # (n_columns,) uint32 features
    fills: np.ndarray  # (n_columns,) float32
    swept: np.ndarray  # uint32: the splits that are put to all rows at once, in rising order
    swept_starts: np.ndarray  # (n_trees + 1,) each tree's first


def worth_sweeping(starts: np.ndarray, is_split: np.ndarray, covers: np.ndarray) -> np.ndarray:
    """The splits of small trees, and the busy ones of the others."""
    sizes = np.diff(starts)
    fewest_rows = np.where(sizes // 2 > _FEW_SPLITS, _BUSY * covers[starts[:-1]], 0)
    return np.flatnonzero(is_split & (covers >= np.repeat(fewest_rows, sizes)))


@kernel
def _in_set(sets: np.ndarray, chosen: int, bucket: float) -> bool:
    known = (bucket >= 0) & (bucket < CATEGORY_BUCKETS)
    bit = np.uint32(bucket if known else np.float32(0))
    member = sets[np.uint32(chosen), np.uint32(bit >> 3)] >> (bit & 7) & 1 == 1
    return member if known else bucket > 0


@kernel
def columns_of_row(steps: Steps, x: np.ndarray, row: int) -> np.ndarray:
    cells = steps.fills.copy()
    for column in range(len(cells)):
        if not np.isnan(x[steps.sources[column], row]):
            cells[column] = x[steps.sources[column], row]
    return cells


@kernel
def next_node(steps: Steps, node: int | np.uint32, value: float) -> np.uint32:
    if steps.chosen_by[node] >= 0:
        return np.uint32(steps.lefts[node] + _in_set(steps.sets, steps.chosen_by[node], value))
    return np.uint32(steps.lefts[node] + (value >= steps.thresholds[node]))


@kernel
def sum_rows(steps: Steps, x: np.ndarray, first: int, last: int) -> np.ndarray:
    totals = np.zeros(last - first)
    for row in range(first, last):
        cells = columns_of_row(steps, x, row)
        for node in steps.starts[:-1]:
            while steps.lefts[node] != node:
                node = next_node(steps, node, cells[steps.columns[node]])
            totals[row - first] += steps.values[node]
    return totals


@kernel
def sum_blocks(steps: Steps, x: np.ndarray, first: int, last: int) -> np.ndarray:
    """The same sums as `sum_rows`, in the same order, so that a row scores alike in both."""
    totals, starts, values = np.zeros(last - first), steps.starts, steps.values
    tile = np.zeros((len(steps.sources), _BLOCK), np.float32)
    nodes, moving = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for start in range(first, last, _BLOCK):
        sums = totals[start - first : start - first + _BLOCK]
        for column in range(len(tile)):
            cells, fill = x[steps.sources[column]][start : start + len(sums)], steps.fills[column]
            for row in range(len(sums)):
                tile[column, row] = fill if np.isnan(cells[row]) else cells[row]
        for tree in range(len(starts) - 1):
            swept = steps.swept[steps.swept_starts[tree] : steps.swept_starts[tree + 1]]
            nodes[:] = starts[tree]
            _sweep(steps, tile, swept, nodes)
            if 2 * len(swept) + 1 < starts[tree + 1] - starts[tree]:
                _walk(steps, tile, nodes, moving)
            for row in range(len(sums)):
                sums[row] += values[nodes[row]]
    return totals


@kernel
def _sweep(steps: Steps, tile: np.ndarray, swept: np.ndarray, nodes: np.ndarray) -> None:
    """Put each of the splits to all rows, and move those that have come to it."""
    lefts, columns, thresholds, chosen_by, sets = steps[1:6]
    for node in swept:
        left, column = lefts[node], columns[node]
        # Products, as a choice would compile to masked stores, which are four times as slow.
        way, threshold, chosen = np.uint32(left - node), thresholds[node], chosen_by[node]
        if chosen >= 0:
            for row in range(len(nodes)):
                right = np.uint32(_in_set(sets, chosen, tile[column, row]))
                nodes[row] += np.uint32(nodes[row] == node) * np.uint32(way + right)
        else:
            for row in range(len(nodes)):
                right = np.uint32(tile[column, row] >= threshold)
                nodes[row] += np.uint32(nodes[row] == node) * np.uint32(way + right)


@kernel
def _walk(steps: Steps, tile: np.ndarray, nodes: np.ndarray, moving: np.ndarray) -> None:
    """Take rows to their leaves a level at a time, so that no step waits for the one before."""
    lefts, columns, thresholds, chosen_by, sets = steps[1:6]
    n_moving = 0
    for at in range(len(nodes)):
        moving[np.uint32(n_moving)] = at
        n_moving += lefts[nodes[at]] != nodes[at]
    while n_moving:
        n_before, n_moving = n_moving, 0
        for at in range(n_before):
            row = moving[np.uint32(n_moving)] = moving[at]
            node = nodes[row]
            value = tile[columns[node], row]
            right = value >= thresholds[node]
            if chosen_by[node] >= 0:
                right = _in_set(sets, chosen_by[node], value)
            node = nodes[row] = np.uint32(lefts[node] + right)
            n_moving += lefts[node] != node
