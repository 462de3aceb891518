"""Statistics of counts that may carry noise. Without noise, each is the textbook's."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ringfence.metrics import stability_index

_REFITS = 6


class Independence(NamedTuple):
    chi_square: float
    df: int
    expected: np.ndarray

    @property
    def p(self) -> float:
        return float(chdtrc(self.df, self.chi_square)) if self.df else 1.0


def independence(table: np.ndarray, noise: float = 0.0) -> Independence:
    """Pearson's test of a (bank, bin) table, with the noise's variance added to each cell's.

    The expected counts are fitted with those same variances, which keeps the statistic's
    distribution chi-square. With no noise they are the usual products of the margins.
    """
    used = np.ix_(table.any(axis=1), table.any(axis=0))
    counts, expected = table[used], np.zeros(table.shape)
    if min(counts.shape) < 2:
        return Independence(0.0, 0, table)
    rows = counts.sum(axis=1).clip(min(noise, 1))
    shares = counts.sum(axis=0) / rows.sum()
    for _ in range(_REFITS if noise else 0):
        weights = 1 / (np.outer(rows, shares).clip(0) + noise**2)
        shares = rows @ (weights * counts) / (rows**2 @ weights)
        rows = (weights * counts) @ shares / (weights @ shares**2)
    expected[used] = fitted = np.outer(rows, shares)
    statistic = ((counts - fitted) ** 2 / (fitted.clip(0) + noise**2)).sum()
    return Independence(float(statistic), (len(rows) - 1) * (len(shares) - 1), expected)


def denoised(table: np.ndarray, noise: float) -> np.ndarray:
    """The table with its departure from independence shrunk by the part that noise explains."""
    found = independence(table, noise)
    if not (noise and found.chi_square):
        return table.clip(0)
    of_noise = found.df * np.mean(noise**2 / (found.expected.clip(0) + noise**2))
    # One deviation more than the noise's mean, or every other feature would keep some of it.
    kept = 1 - of_noise * (1 + math.sqrt(2 / found.df)) / found.chi_square
    return (found.expected + math.sqrt(max(kept, 0)) * (table - found.expected)).clip(0)


def cramers_v(table: np.ndarray) -> float:
    freedom = min(table.any(axis=1).sum(), table.any(axis=0).sum()) - 1
    return math.sqrt(independence(table).chi_square / (table.sum() * freedom)) if freedom > 0 else 0


def stability_indices(table: np.ndarray, noise: float = 0.0) -> np.ndarray:
    """Each bank's population stability index against the others.

    Under noise, shares too small for the smaller side to see are taken to be equal.
    """
    sides = np.array([table, table.sum(axis=0) - table])
    rows = sides.sum(axis=2, keepdims=True).clip(1)
    sides = np.maximum(sides, noise / 2 * rows / rows.min(axis=0))
    return np.array([stability_index(theirs, ours) for ours, theirs in zip(*sides, strict=True)])


class Contrast(NamedTuple):
    """How two sides differ in one column. Each array's first axis runs over the contests."""

    gaps: np.ndarray  # in each bin, the difference of the sides' shares over their mean
    variances: np.ndarray  # of those, by chance and by noise
    excess: np.ndarray  # the mean square gap beyond that: 4 V² if the sides had equal rows
    chance: np.ndarray  # the mean square gap to expect of sides that are alike


def contrast(counts: np.ndarray, noises: np.ndarray, clumping: float = 1.0) -> Contrast:
    """From (contest, side, bin) counts, and the (contest, side) variance of the noise in each."""
    rows = np.maximum(counts.sum(axis=2), np.sqrt(noises)).clip(1)
    shares = (counts / rows[..., None]).clip(0, 1)
    by_chance, by_noise = (v.sum(axis=1, keepdims=True) for v in (1 / rows, noises / rows**2))
    mean = np.maximum(shares.mean(axis=1), (by_chance + np.sqrt(by_noise)) / 2)
    gaps = (shares[:, 0] - shares[:, 1]) / mean
    variances = clumping * by_chance / mean + by_noise / mean**2
    df = np.maximum(counts.any(axis=1).sum(axis=1) - 1, 1)
    precision = (1 / variances).sum(axis=1)
    excess = ((gaps**2 / variances).sum(axis=1) - df) / precision
    return Contrast(gaps, variances, excess.clip(0), df / precision)


def area_under_curve(
    shares: np.ndarray, rows: np.ndarray, noises: np.ndarray
) -> tuple[float, float]:
    """The AUC of side 0 over side 1, and its standard error: DeLong's, with the noise's added.

    `shares` is (side, cell), from low scores to high, and `noises` is each side's variance in a
    share. Shares that noise made negative stay so, as the AUC is then unbiased.
    """
    below = np.cumsum(shares, axis=1) - shares / 2
    auc = float(shares[0] @ below[1])
    variance = 0.0
    for own, places, n_rows, noise in zip(
        shares, below[::-1].clip(0, 1), rows, noises, strict=True
    ):
        weights = own.clip(0) / own.clip(0).sum()
        variance += weights @ (places - weights @ places) ** 2 / n_rows
        variance += noise * len(places) * places.var()
    return min(max(auc, 0.0), 1.0), math.sqrt(variance)
