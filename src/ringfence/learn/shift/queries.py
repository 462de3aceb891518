"""What the shift test asks. Each answer is about one bank, so each leaves sealed and by itself."""

import math
from typing import ClassVar

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Query, Shares, to_integers
from ringfence.kernels import kernel
from ringfence.learn.bins import BINS, Binned, add_by_bin
from ringfence.learn.census import ones, tally
from ringfence.learn.sampling import uniform

FITTING, HELD_OUT = range(2)
SCORE_ONE = 16  # a bin's score is a whole number, so that sums of products are exact
_BLOCK = 4096


class Pick(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which rows count where. Each row decides by its own hash, or by its account's."""

    seed: int
    sample: float = 1.0
    halved: bool = False  # into two groups, to set a bank against itself

    @property
    def n_groups(self) -> int:
        return 1 + self.halved

    def halves(self, units: np.ndarray) -> np.ndarray:
        return (uniform(units, self.seed, "shift halves") * 2).astype(np.uint8)

    def groups(self, units: np.ndarray) -> np.ndarray:
        return (uniform(units, self.seed, "shift control") * self.n_groups).astype(np.uint8)

    def rows(self, units: np.ndarray, half: int) -> np.ndarray:
        sampled = uniform(units, self.seed, "shift sample") < self.sample
        return np.flatnonzero(sampled & (self.halves(units) == half))


class Scorers(msgspec.Struct, frozen=True, kw_only=True, eq=False, forbid_unknown_fields=True):
    """Models whose log-odds add up one height for each term: a column, or a pair of columns."""

    widths: tuple[int, ...]  # each column's bins
    pairs: tuple[tuple[int, int], ...]
    heights: np.ndarray  # (n_models, n_cells) float64: each term's cells, end to end

    @property
    def starts(self) -> np.ndarray:
        joint = [self.widths[first] * self.widths[second] for first, second in self.pairs]
        if max(joint, default=0) > 256:
            raise ValueError("expected at most 256 cells in a pair")
        return np.cumsum([0, *self.widths, *joint])

    def cells(self, bins: np.ndarray) -> np.ndarray:
        """(n_terms, n_rows) uint8, from the columns' bins."""
        joint = (bins[first] * self.widths[second] + bins[second] for first, second in self.pairs)
        return np.vstack([bins, *joint]) if self.pairs else bins

    def margins(self, cells: np.ndarray) -> np.ndarray:
        starts = self.starts
        require_array(self.heights, np.float64, None, int(starts[-1]))
        return np.array([_add_heights(cells, starts, heights) for heights in self.heights])


class _AboutOneBank(PrivateQuery, frozen=True, kw_only=True):
    singles_out: ClassVar[bool] = True


class BankRows(_AboutOneBank, frozen=True, kw_only=True):
    """How many rows this bank has."""

    @property
    def size(self) -> int:
        return 1

    def shares(self, part: Partition) -> Shares:
        return Shares(ones(len(part)), 1.0, lambda weights: weights.sum(axis=1))


class BankBins(_AboutOneBank, frozen=True, kw_only=True):
    """How many of this bank's rows fall in each bin of each column.

    The answer is (half, group, bin), and counts all rows whatever the sample.
    """

    pick: Pick
    widths: tuple[int, ...]

    @property
    def size(self) -> int:
        return 2 * self.pick.n_groups * sum(self.widths)

    @property
    def bound(self) -> float:
        return math.sqrt(len(self.widths))

    def shares(self, part: Partition) -> Shares:
        def add_up(weights: np.ndarray) -> np.ndarray:
            n_groups = self.pick.n_groups
            groups = self.pick.halves(part.units) * n_groups + self.pick.groups(part.units)
            bins, starts = _bins(part, self.widths), np.cumsum([0, *self.widths])
            return _add_by_cell(bins, starts, groups, 2 * n_groups, weights[0]).ravel()

        return Shares(ones(len(part)), self.bound, add_up)


class BankProducts(_AboutOneBank, frozen=True, kw_only=True):
    """How each two number columns vary together at this bank.

    The answer is the upper triangle of Σ zzᵀ over the fitting rows, z being 1 and then the scores.
    """

    pick: Pick
    columns: tuple[int, ...]
    scores: np.ndarray  # (len(columns), BINS) int32, in steps of 1 / SCORE_ONE
    length: float

    @property
    def size(self) -> int:
        return math.comb(len(self.columns) + 2, 2)

    @property
    def bound(self) -> float:
        return self.length

    @property
    def never_negative(self) -> slice:
        return slice(1)

    def shares(self, part: Partition) -> Shares:
        require_array(np.abs(self.scores), np.int32, len(self.columns), BINS, below=8 * SCORE_ONE)
        rows, bins = self.pick.rows(part.units, FITTING), part.kept(Binned).bins
        z = np.full((len(self.columns) + 1, len(rows)), SCORE_ONE, np.int8)
        squares, fourths = np.ones((2, len(rows)))
        for out, column, scores in zip(z[1:], self.columns, self.scores, strict=True):
            out[:] = scores[bins[column, rows]]
            squares += (square := np.square(out / SCORE_ONE))
            fourths += square * square
        weights, lengths = np.zeros((1, len(part))), np.zeros(len(part))
        weights[0, rows], lengths[rows] = ONE, np.sqrt((squares**2 + fourths) / 2)
        return Shares(weights, lengths, lambda clipped: _products(z, clipped[0, rows]))


class HeldOutScores(_AboutOneBank, frozen=True, kw_only=True):
    """How a model that tells banks apart scores this bank's held-out rows.

    The answer is (model, group, cell). A row counts `emphasis[model]` times.
    """

    pick: Pick
    scorers: Scorers
    edges: np.ndarray  # (n_models, n_cells - 1) float64
    emphasis: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.emphasis) * self.pick.n_groups * (self.edges.shape[1] + 1)

    @property
    def bound(self) -> float:
        return math.hypot(*self.emphasis)

    def shares(self, part: Partition) -> Shares:
        require_array(self.edges, np.float64, len(self.emphasis), None)
        if (np.diff(self.edges) < 0).any():  # or one row's search could start from another's
            raise ValueError("expected edges in order")
        rows, width = self.pick.rows(part.units, HELD_OUT), self.edges.shape[1] + 1
        margins = self.scorers.margins(self.scorers.cells(_bins(part, self.scorers.widths, rows)))
        firsts = self.pick.groups(part.units[rows]).astype(np.intp) * width

        def add_up(weights: np.ndarray) -> np.ndarray:
            models = zip(self.edges, margins, strict=True)
            cells = (firsts + np.searchsorted(edges, scores) for edges, scores in models)
            counts = [tally(c, weights[0, rows], self.pick.n_groups * width) for c in cells]
            return (np.array(self.emphasis)[:, None] * counts).ravel()

        return Shares(ones(len(part)), self.bound, add_up)


class WhichBankGradient(Query, frozen=True, kw_only=True):
    """The errors, bin by bin, of a logistic regression whose label is this bank.

    The answer is (model, group, cell): the fitting rows, their log loss, then the sums of errors.
    """

    singles_out: ClassVar[bool] = True

    pick: Pick
    scorers: Scorers
    sides: tuple[int, ...]  # for each model, 0 if the first group's rows are its positives

    @property
    def size(self) -> int:
        return len(self.sides) * self.pick.n_groups * (2 + self.scorers.heights.shape[1])

    @property
    def never_negative(self) -> slice:
        return slice(2)

    def answer(self, part: Partition) -> np.ndarray:
        rows, n_groups = self.pick.rows(part.units, FITTING), self.pick.n_groups
        cells = self.scorers.cells(_bins(part, self.scorers.widths, rows))
        groups, starts, answers = self.pick.groups(part.units[rows]), self.scorers.starts, []
        for side, margins in zip(self.sides, self.scorers.margins(cells), strict=True):
            signs = np.where(groups == side, -1.0, 1.0)
            losses = np.logaddexp(0, signs * margins)
            errors = to_integers(-np.expm1(-losses) * signs * ONE)
            totals = np.zeros((2, n_groups), np.int64)
            add_by_bin(groups, np.full(len(rows), ONE), totals[0])
            add_by_bin(groups, to_integers(losses * ONE), totals[1])
            answers.append(np.c_[totals.T, _add_by_cell(cells, starts, groups, n_groups, errors)])
        return np.ravel(answers)


def _bins(part: Partition, widths: tuple[int, ...], rows: np.ndarray | None = None) -> np.ndarray:
    """Each is held under its width, whatever the coordinator had the rows binned by."""
    bins, highest = part.kept(Binned).bins, np.array(widths, np.int64) - 1
    require_array(highest, np.int64, len(bins), below=BINS)
    picked = bins if rows is None else bins.take(rows, axis=1)
    return np.minimum(picked, highest.astype(np.uint8)[:, None])


def _products(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A block's sums are whole numbers under 2**53, so no row changes how another is rounded."""
    sums = np.zeros((len(z), len(z)), np.int64)
    for first in range(0, len(weights), _BLOCK):
        block = z[:, first : first + _BLOCK].astype(np.float64)
        sums += ((block * weights[first : first + _BLOCK]) @ block.T).astype(np.int64)
    return sums[np.triu_indices(len(z))] // SCORE_ONE**2


@kernel
def _add_heights(cells: np.ndarray, starts: np.ndarray, heights: np.ndarray) -> np.ndarray:
    margins = np.zeros(cells.shape[1])
    for term in range(len(cells)):
        own, of_rows = heights[starts[term] :], cells[term]
        for row in range(len(margins)):
            margins[row] += own[of_rows[row]]
    return margins


@kernel
def _add_by_cell(
    cells: np.ndarray, starts: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray
) -> np.ndarray:
    sums = np.zeros((n_groups, starts[-1]), np.int64)
    for term in range(len(cells)):
        own, of_rows = sums[:, starts[term] :], cells[term]
        for row in range(len(weights)):
            own[groups[row], of_rows[row]] += weights[row]
    return sums
