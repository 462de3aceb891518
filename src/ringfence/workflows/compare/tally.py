"""A model's scores on held-out rows, as counts that add up over partitions and over folds."""

from typing import Self

import msgspec
import numpy as np

from ringfence.data.rows import Rows
from ringfence.learn.sampling import uniform
from ringfence.models.blend import Blend
from ringfence.workflows.compare.split import Selection

STEP = 1 / 128  # of log-odds. Thresholds are multiples of it, so counts at a threshold are exact
GROUPS = 64
_REACH = 64 / STEP


class Tally(msgspec.Struct, frozen=True, eq=False):
    """Rows and money by score bin, group and label. Only the slots that hold a row are kept.

    A row's group follows from its hash, or its account's, and is the same for every model.
    Drawing groups with replacement is thus a paired bootstrap that needs no row.
    """

    slots: np.ndarray  # int64, rising
    rows: np.ndarray  # float64
    money: np.ndarray  # float64

    @classmethod
    def of(cls, blend: Blend, selection: Selection, rows: Rows) -> Self:
        held_out = selection.of(rows)
        return cls.of_margins(blend.margins(held_out.features), held_out)

    @classmethod
    def of_margins(cls, margins: np.ndarray, rows: Rows) -> Self:
        bins = np.floor(margins / STEP).clip(-_REACH, _REACH).astype(np.int64)
        groups = (uniform(rows.units, 0, "bootstrap") * GROUPS).astype(np.int64)
        money = np.zeros(len(rows)) if rows.amounts is None else np.abs(np.nan_to_num(rows.amounts))
        return cls._summed((bins * GROUPS + groups) * 2 + rows.labels, np.ones(len(rows)), money)

    def __add__(self, other: Self) -> Self:
        fields = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return self._summed(*map(np.concatenate, fields))

    @property
    def rarer(self) -> int:
        """The rows of the rarer label."""
        return int(np.bincount(self.slots % 2, self.rows, minlength=2).min())

    @property
    def fewest_groups(self) -> int:
        """The groups that hold a label, for the label that is in fewer."""
        return int(np.bincount(np.unique(self.slots % (2 * GROUPS)) % 2, minlength=2).min())

    def dense(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each used bin starts, rising, and the (2, GROUPS, n_bins) rows and money."""
        bins, at = np.unique(self.slots // (2 * GROUPS), return_inverse=True)
        rows, money = np.zeros((2, 2, GROUPS, len(bins)))
        place = self.slots % 2, self.slots // 2 % GROUPS, at
        rows[place], money[place] = self.rows, self.money
        return bins * STEP, rows, money

    @classmethod
    def _summed(cls, slots: np.ndarray, rows: np.ndarray, money: np.ndarray) -> Self:
        used, at = np.unique(slots, return_inverse=True)
        return cls(used, np.bincount(at, rows), np.bincount(at, money))


def on_grid(margin: float) -> float:
    return round(margin / STEP) * STEP
