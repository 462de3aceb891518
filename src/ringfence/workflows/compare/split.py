"""Which rows are for training, validation and testing. A row's part follows from the row alone."""

import math
from dataclasses import dataclass

import numpy as np

from ringfence.data.rows import Rows
from ringfence.learn.sampling import uniform


@dataclass(frozen=True, kw_only=True)
class Split:
    """Rows lie along a line, by time or by a hash, and are cut into parts. The last is the test."""

    by_time: bool
    seed: int
    cuts: tuple[tuple[float, ...], tuple[float, ...]]  # rising, for negative and for positive rows

    def positions(self, rows: Rows) -> np.ndarray:
        if self.by_time and rows.times is not None:
            return rows.times
        return uniform(rows.units, self.seed, "compare")

    def parts(self, rows: Rows) -> np.ndarray:
        positions = self.positions(rows)
        negative, positive = (np.searchsorted(cuts, positions, "right") for cuts in self.cuts)
        return np.where(rows.labels, positive, negative)


@dataclass(frozen=True)
class Selection:
    split: Split
    parts: tuple[int, ...]
    before: float = math.inf  # later rows are left out, as their labels would not be known yet

    def mask(self, rows: Rows) -> np.ndarray:
        within = np.isin(self.split.parts(rows), self.parts)
        return within if rows.times is None else within & (rows.times < self.before)

    def of(self, rows: Rows) -> Rows:
        return rows.take(np.flatnonzero(self.mask(rows)))
