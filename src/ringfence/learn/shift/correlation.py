"""Pairs of numbers that vary together in one way at a bank, and in another at the rest."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ringfence.learn.bins import BINS
from ringfence.learn.shift.panel import Panel
from ringfence.learn.shift.queries import SCORE_ONE, BankProducts
from ringfence.learn.shift.tables import Tables

MOST_COLUMNS = 256  # the answer grows with the square
_MOST_NOISE = 0.12  # in a correlation; past this, the budget is better spent on single columns
_STRONGEST = 0.95
_LEAST_VARIANCE = 0.1  # of a score, below which a number is nearly one value


class Pair(NamedTuple):
    columns: tuple[int, int]
    correlations: np.ndarray  # (contest, side)
    excess: np.ndarray  # (contest,) as in `Contrast`, and zero where chance could explain it


def is_affordable(panel: Panel, n_numbers: int, *, spend: float) -> bool:
    """Whether the two largest banks' correlations would stand out of the noise."""
    noise = panel.noise(spend) * min(n_numbers, MOST_COLUMNS) / math.sqrt(2)
    second_largest = float(np.sort(panel.rows * panel.samples)[-2])
    return n_numbers > 1 and bool(noise < _MOST_NOISE * second_largest / 2)


def unlike_pairs(panel: Panel, tables: Tables, *, spend: float, level: float) -> list[Pair]:
    """From the fitting rows, the most unlike first. Like banks show any with chance `level`."""
    columns = list(tables.scores)[:MOST_COLUMNS]
    if len(columns) < 2:
        return []
    sums, noises = _products(panel, tables, columns, spend)
    rows = np.maximum(sums[..., 0, 0], np.sqrt(noises)).clip(1)
    means = sums[..., 0, 1:] / rows[..., None]
    covariances = sums[..., 1:, 1:] / rows[..., None, None] - means[..., None] * means[..., None, :]

    # By Cauchy and Schwarz, a product varies no more than this, however the two are spread.
    peaks = np.sqrt([_moment(tables, column, 4) for column in columns])
    by_chance = (1 / rows).sum(axis=1)[:, None, None] * np.outer(peaks, peaks)
    by_noise = 2 * (noises / rows**2).sum(axis=1)[:, None, None]  # the means have noise too
    errors = np.sqrt(by_chance * max(tables.clumping) + by_noise)
    n_tests = len(rows) * math.comb(len(columns), 2)
    unlike = np.abs(covariances[:, 0] - covariances[:, 1]) > -ndtri(level / 2 / n_tests) * errors

    deviations = np.sqrt(np.einsum("...ii->...i", covariances).clip(_LEAST_VARIANCE))
    correlations = covariances / deviations[..., None] / deviations[..., None, :]
    correlations = correlations.clip(-_STRONGEST, _STRONGEST)
    squares = np.diff(np.arctanh(correlations), axis=1)[:, 0] ** 2 * unlike
    excess = 4 * squares / (4 + squares)
    pairs = [
        Pair((columns[i], columns[j]), correlations[..., i, j], excess[:, i, j])
        for i, j in np.argwhere(np.triu(excess.any(axis=0), 1))
    ]
    return sorted(pairs, key=lambda pair: -pair.excess.max())


def standard_scores(tables: Tables, column: int) -> np.ndarray:
    return tables.scores[column] / math.sqrt(max(_moment(tables, column, 2), _LEAST_VARIANCE))


def _moment(tables: Tables, column: int, power: int) -> float:
    return float(tables.shares[column] @ tables.scores[column] ** power)


def _products(
    panel: Panel, tables: Tables, columns: list[int], spend: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's symmetric matrix of sums, and the variance of the noise in them."""
    padded = [np.pad(tables.scores[c], (0, BINS - tables.widths[c])) for c in columns]
    scores = np.rint(np.array(padded) * SCORE_ONE).astype(np.int32)
    squares, fourths = (1 + sum(_moment(tables, c, power) for c in columns) for power in (2, 4))
    usual = math.sqrt((squares**2 + fourths) / 2)
    answers, noises = panel.ask(
        [
            BankProducts(
                pick=pick, columns=tuple(columns), scores=scores, length=1.2 * usual, spend=spend
            )
            for pick in panel.picks()
        ]
    )
    upper = np.triu_indices(len(columns) + 1)
    sums = np.zeros((len(tables.contests), 2, len(columns) + 1, len(columns) + 1))
    sums[..., *upper] = sums[..., *upper[::-1]] = tables.contests.by_side(answers[:, None, None])
    return sums, tables.contests.total(noises**2)
