"""Special codes left in the data, such as -999, found from counts at a fixed list of suspects."""

import numpy as np

from ringfence.learn.sketch import GridCounts
from ringfence.learn.training import Training
from ringfence.models.scorecard.steps import edges_around

# Each family is judged against the other values in its window. That of a positive one is wide,
# since a price may well be 99 or 999.
_NINES = 10.0 ** np.arange(2, 8) - 1
_FAMILIES = (
    *((-nines + np.arange(4), (-1.1 * nines, -0.9 * nines)) for nines in _NINES[:3]),
    *((np.array([-nines]), (-1.1 * nines, -0.9 * nines)) for nines in _NINES[3:]),
    *((nines - np.arange(4), (nines / 2, 2 * nines)) for nines in _NINES[:3]),
    *((np.array([nines]), (nines / 2, 2 * nines)) for nines in _NINES[3:]),
)
_SUSPECTS = np.concatenate([codes for codes, _ in _FAMILIES]).astype(np.float32)
_GRID = edges_around(_SUSPECTS, np.array([ends for _, ends in _FAMILIES], np.float32).ravel())
_FEWEST_ROWS = 5
_STANDS_OUT = 3  # times the other rows in the window
_MOST_FOUND = 6  # in one column


def find_codes(training: Training, features: list[int], *, spend: float) -> dict[int, np.ndarray]:
    """For each column, the suspects that many rows have exactly, and few rows nearly."""
    if not features:
        return {}
    query = GridCounts(features=tuple(features), grids=(_GRID,) * len(features), spend=spend)
    counts, noise = training.ask(query)
    by_start = counts.reshape(len(features), -1)[:, 2:]  # of the cell that starts at each edge
    believed = np.where(by_start > 2 * noise, by_start, 0.0)
    found = np.zeros(believed.shape)
    for codes, (low, high) in _FAMILIES:
        exactly, window = np.isin(_GRID, codes), (low <= _GRID) & (np.float32(high) > _GRID)
        nearly = believed[:, window & ~exactly].sum(axis=1, keepdims=True)
        least = np.maximum(_STANDS_OUT * nearly, max(_FEWEST_ROWS, 4.5 * noise))
        found[:, exactly] = believed[:, exactly] * (believed[:, exactly] >= least)
    commonest = np.argsort(-found, axis=1, kind="stable")[:, :_MOST_FOUND]
    return {
        feature: np.sort(_GRID[cells[rows[cells] > 0]])
        for feature, rows, cells in zip(features, found, commonest, strict=True)
    }
