"""Bins that all banks share, and each bank's counts in them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import fdtrc, ndtri

from ringfence.learn.bins import BINS, Bin, Column
from ringfence.learn.categories import commonest, count_buckets, own_bins
from ringfence.learn.shift.panel import Contests, Panel
from ringfence.learn.shift.queries import BankBins, Pick
from ringfence.learn.shift.statistics import Contrast, contrast, independence
from ringfence.learn.sketch import PRIVATE_ROUNDS, Sketch, sketch_numbers

_FEWEST_BINS, _MOST_BINS = 4, 10  # of a number, gaps aside
_ROWS_PER_NOISE = 100  # of all banks, in the counts from which bins are chosen
_ROWS_PER_BUCKET_NOISE = 300  # so that a value with one row in eighty is seen
_BIN_PER_NOISE = 8  # a small bank's rows in one bin
_SKETCHED_ROWS = 100_000


def agree_on_bins(panel: Panel, *, share: float) -> tuple[Column, ...]:
    """From masked sums. Few rows need more of the budget for it, and get fewer bins."""
    training, n_rows = panel.training, panel.rows.sum()
    numbers, categories = (len(training.features(categories=c)) for c in (False, True))
    unit = (training.federation.noise(1.0) / n_rows) ** 2 / share
    for_numbers = np.clip(PRIVATE_ROUNDS * numbers * unit * _ROWS_PER_NOISE**2, 0.04, 0.2)
    for_categories = np.clip(categories * unit * _ROWS_PER_BUCKET_NOISE**2, 0.01, 0.1)
    sample = 1.0 if training.private else min(_SKETCHED_ROWS / float(n_rows), 1.0)
    sketches = sketch_numbers(training, spend=share * float(for_numbers), sample=sample)
    buckets = count_buckets(training, spend=share * float(for_categories))

    noise = panel.noise(share / 2) * math.sqrt(numbers + categories)
    affordable = np.quantile(panel.rows, 0.25, method="lower") / (_BIN_PER_NOISE * noise or 1e-9)
    n_bins = int(np.clip(affordable, _FEWEST_BINS, _MOST_BINS))
    n_values = int(np.clip(affordable, 3 * _FEWEST_BINS, BINS - 2))
    columns = [_number_column(sketch, n_bins) for sketch in sketches]
    columns += [_category_column(f, counts, n_values) for f, counts in buckets.items()]
    agreed = tuple(sorted(columns, key=lambda column: column.feature))
    training.federation.tell(Bin(columns=agreed))
    return agreed


def _number_column(sketch: Sketch, n_bins: int) -> Column:
    # A sketch cuts its tails as finely as its noise allows. Ten bins should be about the deciles,
    # and fewer need narrower tails than that to see a change of spread.
    bluntness = sketch.total if n_bins == _MOST_BINS else max(sketch.total / 100, sketch.noise)
    even = replace(sketch, noise=bluntness).merged(n_bins - 1, drop_empty=True)
    believed = replace(even, counts=even.counts * (even.counts > 2 * sketch.noise))
    return Column(feature=sketch.feature, edges=believed.merged(n_bins - 1, drop_empty=True).edges)


def _category_column(feature: int, counts: np.ndarray, n_values: int) -> Column:
    """Bin 1 holds all but the commonest."""
    seen = commonest(counts, n_values, fewest_rows=1)
    return Column(feature=feature, ranking=own_bins(seen))


def _width(column: Column) -> int:
    if column.ranking is not None:
        return int(column.ranking.max()) + 1
    return 1 if column.edges is None else len(column.edges) + 2


@dataclass(frozen=True)
class Tables:
    columns: tuple[Column, ...]
    contests: Contests
    counts: list[np.ndarray]  # for each column: (bank, half, group, bin)
    noise: float  # the deviation in each
    clumped: bool  # whether an account's rows each count in full, though they are alike

    @classmethod
    def count(
        cls, panel: Panel, columns: tuple[Column, ...], contests: Contests, *, spend: float
    ) -> "Tables":
        widths, n_banks = tuple(map(_width, columns)), len(panel.banks)
        pick = Pick(seed=panel.training.seed, halved=contests.halved)
        counts, noises = panel.ask([BankBins(pick=pick, widths=widths, spend=spend)] * n_banks)
        by_column = np.split(counts.reshape(n_banks, 2, pick.n_groups, -1), np.cumsum(widths), 3)
        clumped = panel.by_account and not panel.training.private
        return cls(columns, contests, by_column[:-1], float(noises[0]), clumped)

    @cached_property
    def widths(self) -> tuple[int, ...]:
        return tuple(counts.shape[-1] for counts in self.counts)

    @cached_property
    def rows(self) -> np.ndarray:
        """(bank, half, group). Every column counts each row, so their noise averages out."""
        totals = [counts.sum(axis=-1) for counts in self.counts]
        return np.average(totals, axis=0, weights=1 / np.array(self.widths))

    def whole(self, column: int) -> tuple[np.ndarray, float]:
        """The (bank, bin) table of all rows, and the noise in it."""
        counts = self.counts[column]
        return counts.sum(axis=(1, 2)), self.noise * math.sqrt(2 * counts.shape[2])

    @cached_property
    def shares(self) -> list[np.ndarray]:
        """Of all banks' rows, in each bin of each column."""
        totals = (counts.sum(axis=(0, 1, 2)).clip(1e-9) for counts in self.counts)
        return [total / total.sum() for total in totals]

    @cached_property
    def scores(self) -> dict[int, np.ndarray]:
        """Where each bin of a number lies, as if it were normal. A gap lies in the middle."""
        scores = {}
        for index, column in enumerate(self.columns):
            if column.edges is not None and len(column.edges):
                filled = self.shares[index][1:] / self.shares[index][1:].sum()
                places = ndtri((np.cumsum(filled) - filled / 2).clip(0.02, 0.98))
                scores[index] = np.r_[0, places - places @ filled]
        return scores

    def by_side(self, column: int, halves: slice) -> np.ndarray:
        return self.contests.by_side(self.counts[column][:, halves].sum(axis=1, keepdims=True))

    def contrasts(self, halves: slice) -> list[Contrast]:
        variance = self.noise**2 * len(range(2)[halves])
        noises = self.contests.total(np.full(len(self.rows), variance))
        return [
            contrast(self.by_side(column, halves), noises, clumping)
            for column, clumping in enumerate(self.clumping)
        ]

    @cached_property
    def clumping(self) -> list[float]:
        """How many times more each column's counts vary than those of independent rows would."""
        return [max(square / df, 1.0) if df else 1.0 for square, df in self._between_halves]

    def p_value(self, column: int, *, least_noise: float = 0.0) -> float:
        """Of all banks being alike. Clumped rows are held against their halves, by an F test."""
        table, noise = self.whole(column)
        found = independence(table, max(noise, least_noise))
        df = self._between_halves[column][1]
        if not (df and found.df):
            return found.p
        return float(fdtrc(found.df, df, found.chi_square / found.df / self.clumping[column]))

    @cached_property
    def _between_halves(self) -> list[tuple[float, int]]:
        """Chi-square and its freedom. Accounts are dealt to the halves whole, and at random."""
        if not self.clumped:
            return [(0.0, 0)] * len(self.counts)
        tests = ([independence(bank.sum(axis=1)) for bank in counts] for counts in self.counts)
        return [(sum(t.chi_square for t in own), sum(t.df for t in own)) for own in tests]
