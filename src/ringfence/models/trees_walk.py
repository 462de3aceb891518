"""Kernels that take rows down ordinary trees."""

from typing import NamedTuple

import numpy as np

from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.kernels import kernel

_BLOCK = 128  # rows whose columns stay in the first cache while every tree reads them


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


@kernel
def _in_set(sets: np.ndarray, chosen: int, bucket: float) -> bool:
    if not 0 <= bucket < CATEGORY_BUCKETS:
        return bucket > 0
    return sets[chosen, int(bucket) >> 3] >> (int(bucket) & 7) & 1 == 1


@kernel
def columns_of_row(steps: Steps, x: np.ndarray, row: int) -> np.ndarray:
    cells = steps.fills.copy()
    for column in range(len(cells)):
        if not np.isnan(x[steps.sources[column], row]):
            cells[column] = x[steps.sources[column], row]
    return cells


@kernel
def next_node(steps: Steps, node: int, value: float) -> np.uint32:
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
    totals = np.zeros(last - first)
    tile = np.empty((len(steps.sources), _BLOCK), np.float32)
    nodes = np.empty(_BLOCK, np.uint32)
    for start in range(first, last, _BLOCK):
        sums = totals[start - first : start - first + _BLOCK]
        for column in range(len(tile)):
            values, fill = x[steps.sources[column]][start : start + len(sums)], steps.fills[column]
            for row in range(len(sums)):
                tile[column, row] = fill if np.isnan(values[row]) else values[row]
        for root in steps.starts[:-1]:
            nodes[:] = root
            moved = True
            while moved:
                moved = False
                for row in range(len(sums)):
                    node = nodes[row]
                    nodes[row] = next_node(steps, node, tile[steps.columns[node], row])
                    moved |= nodes[row] != node
            for row in range(len(sums)):
                sums[row] += steps.values[nodes[row]]
    return totals
