"""Features as small whole numbers, which is how trees and private learners read them."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.federation.partition import Partition
from ringfence.federation.queries import Step
from ringfence.kernels import kernel
from ringfence.learn.sampling import FOLDS
from ringfence.models.additive import BLOCK, Curve, find_pieces

BINS = 64  # bin 0 is for gaps
MOST_EDGES = BINS - 2


class Column(msgspec.Struct, frozen=True, kw_only=True, eq=False, forbid_unknown_fields=True):
    """How one feature is binned: a number by `edges`, a category by its bucket's `ranking`."""

    feature: int
    edges: np.ndarray | None = None  # float32; bin e + 2 starts at edge e
    ranking: np.ndarray | None = None  # (CATEGORY_BUCKETS,) uint8, from 1
    typical: int = 0  # if training saw no gaps, the bin that trees are to take one for

    def fill(self, part: Partition, bins: np.ndarray) -> None:
        if self.edges is not None:
            require_edges(self.edges, MOST_EDGES)
            find_bins(part.column(self.feature), self.edges, bins)
        elif self.ranking is not None:
            require_array(self.ranking, np.uint8, CATEGORY_BUCKETS, below=BINS)
            bins[:] = np.append(self.ranking, np.uint8(0))[bucket_cells(part, self.feature)]

    def curve(self, heights: np.ndarray) -> Curve:
        """The curve over the raw feature that has these (BINS,) heights in its bins."""
        if self.edges is not None:
            return Curve.steps(self.feature, self.edges, heights[: len(self.edges) + 2])
        return bucket_curve(self.feature, heights[self.ranking], gap=heights[0])


def typical_bin(counts: np.ndarray) -> int:
    """The median's bin, given the rows in each from bin 0 on. Zero if some are gaps."""
    return 0 if counts[0] else int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))


def bucket_cells(part: Partition, feature: int) -> np.ndarray:
    """Each row's bucket, with CATEGORY_BUCKETS for a gap."""
    return np.fmin(np.abs(part.column(feature)), CATEGORY_BUCKETS).astype(np.intp)


def bucket_curve(feature: int, heights: np.ndarray, *, gap: float) -> Curve:
    edges = np.arange(1, CATEGORY_BUCKETS, dtype=np.float32)
    return Curve.steps(feature, edges, np.r_[gap, heights])


def require_edges(edges: np.ndarray, most: int) -> None:
    require_array(edges, np.float32, None)
    if len(edges) > most:
        raise ValueError(f"expected at most {most} edges")


class Binned(NamedTuple):
    bins: np.ndarray  # (n_columns, n_rows) uint8


class Bin(Step, frozen=True, kw_only=True):
    columns: tuple[Column, ...]

    def apply(self, part: Partition) -> None:
        if len(self.columns) > FOLDS * part.n_features:  # each costs a byte for every row
            raise ValueError("expected at most one column for each feature and fold")
        bins = np.zeros((len(self.columns), len(part)), np.uint8)
        for column, out in zip(self.columns, bins, strict=True):
            column.fill(part, out)
        part.keep(Binned(bins))


@kernel
def find_bins(values: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    pieces = np.empty(BLOCK, np.uint32)
    for first in range(0, len(values), BLOCK):
        out = bins[first : first + BLOCK]
        find_pieces(values[first : first + BLOCK], edges, pieces)
        for row in range(len(out)):
            out[row] = pieces[row]


@kernel
def add_by_bin(bins: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(bins)):
        sums[bins[row]] += weights[row]
