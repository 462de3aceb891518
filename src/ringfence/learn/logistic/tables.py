"""Terms that are looked up by a row's bins, such as weights of evidence."""

from collections.abc import Iterator

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.kernels import kernel
from ringfence.learn.bins import BINS, Binned
from ringfence.learn.logistic.block import Block, row_blocks
from ringfence.learn.sampling import FOLDS, folds

_EXPECTED = 0.5  # independent columns' evidence would count in full, but columns overlap


class Tables(msgspec.Struct, frozen=True, eq=False, tag=True, forbid_unknown_fields=True):
    """A row's terms: a constant, then its bin's height in each column, from its fold's table."""

    columns: np.ndarray  # (n_tables,) int32 places among the binned columns
    heights: np.ndarray  # (n_tables, FOLDS, BINS) float64
    seed: int

    def __len__(self) -> int:
        return 1 + len(self.columns)

    @property
    def lowest(self) -> np.ndarray:
        """No table may be turned upside down."""
        return np.r_[-np.inf, np.zeros(len(self.columns))]

    @property
    def expected(self) -> np.ndarray:
        return np.r_[0, np.full(len(self.columns), _EXPECTED)]

    def blocks(self, part: Partition) -> Iterator[Block]:
        bins, fold = part.kept(Binned).bins, folds(part.units, self.seed)
        require_array(self.columns, np.int32, None, below=len(bins))
        require_array(self.heights, np.float64, len(self.columns), FOLDS, BINS)
        for rows in row_blocks(len(part), len(self)):
            terms = _look_up(bins, self.columns, self.heights, fold[rows], rows.start)
            yield Block(rows, terms, np.empty((0, terms.shape[1]), np.int32))


@kernel
def _look_up(
    bins: np.ndarray, columns: np.ndarray, heights: np.ndarray, fold: np.ndarray, first: int
) -> np.ndarray:
    terms = np.ones((1 + len(columns), len(fold)))
    for table, column in enumerate(columns):
        own, out = bins[column, first:], terms[1 + table]
        for row in range(len(fold)):
            out[row] = heights[table, fold[row], own[row]]
    return terms
