"""The logistic regression whose label is the bank, and its AUC on rows that it has not seen.

Its terms are each bin of each column, which see any change in a column's spread, gaps or values,
a slope for each number, and the products and squares of pairs whose correlation differs. A column's
bins are held towards zero by as much as its counts look like chance.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from ringfence.learn.shift.correlation import Pair, standard_scores
from ringfence.learn.shift.panel import Panel
from ringfence.learn.shift.queries import (
    FITTING,
    HELD_OUT,
    HeldOutScores,
    Scorers,
    WhichBankGradient,
)
from ringfence.learn.shift.statistics import Contrast, area_under_curve
from ringfence.learn.shift.tables import Tables

_MOST_PAIRS = 16
_BENEFIT_OF_DOUBT = 0.1  # the prior variance of a column that looks like chance, over chance's
_MOST_STEPS = 60
_SETTLED = 0.01  # standard errors, by which no weight would still move
_EXACT_CELLS = 512
_DRAWS = 1024


class Area(NamedTuple):
    auc: float
    error: float


class _Term(NamedTuple):
    shapes: np.ndarray  # (n_shapes, n_cells)
    priors: np.ndarray  # (contest, n_shapes): the variance of each shape's weight
    guesses: np.ndarray  # the same shape: the weights, if no other term told the same story
    shares: np.ndarray  # (n_cells,) of all rows


@dataclass(frozen=True)
class Design:
    """What the regressions may learn from. Weights are (contest, shape)."""

    widths: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...]
    shapes: sparse.csr_array  # (n_shapes, n_cells); the first is the intercept
    priors: np.ndarray
    guesses: np.ndarray
    squares: np.ndarray  # each shape's mean square over the rows

    def scorers(self, weights: np.ndarray) -> Scorers:
        heights = np.ascontiguousarray(weights @ self.shapes)
        return Scorers(widths=self.widths, pairs=self.pairs, heights=heights)


class Adversary:
    def __init__(self, panel: Panel, tables: Tables, pairs: Sequence[Pair] = ()) -> None:
        self._panel, self._tables, self._contests = panel, tables, tables.contests
        self._picks = panel.picks(halved=self._contests.halved)
        self._contrasts = tables.contrasts(slice(FITTING, FITTING + 1))
        # A column that has shifted by itself also changes its correlations, which say no more.
        alone = [found.excess.max() for found in self._contrasts]
        self._pairs = [p for p in pairs if p.excess.max() > max(alone[c] for c in p.columns)]

    def test(self, dropped: Collection[int], *, spend: float) -> list[Area]:
        """Fit without these columns, and judge each contest."""
        design = self.design(dropped)
        # Under noise, steps from the guesses would cost more in budget than they win in AUC.
        weights = design.guesses if self._panel.training.private else self.fit(design)
        return self.judge(design.scorers(weights), spend=spend)

    def design(self, dropped: Collection[int]) -> Design:
        tables, columns = self._tables, range(len(self._contrasts))
        kept = [column for column in columns if column not in dropped]
        pairs = [p for p in self._pairs if set(p.columns).isdisjoint(dropped)][:_MOST_PAIRS]
        # A number that is alike at all banks can still sharpen one that is not.
        slope = np.max([_prior(self._contrasts[column]) for column in kept], axis=0)
        terms = [self._column_term(column, slope, kept=column in kept) for column in columns]
        terms += [_pair_term(tables, pair) for pair in pairs]
        # Centred shapes leave the level to the intercept, so that the fit takes fewer steps.
        centred = (term.shapes - (term.shapes @ term.shares)[:, None] for term in terms)
        shapes = sparse.block_diag(list(map(sparse.csr_array, centred)))
        intercept = np.arange(shapes.shape[1]) < tables.widths[0]
        shapes = sparse.csr_array(sparse.vstack([sparse.csr_array(intercept[None] * 1.0), shapes]))
        level = np.ones((len(self._contests), 1))
        return Design(
            tables.widths,
            tuple(pair.columns for pair in pairs),
            shapes,
            np.hstack([level * np.inf, *(term.priors for term in terms)]),
            np.hstack([level * 0, *(term.guesses for term in terms)]),
            shapes.power(2) @ np.hstack([term.shares for term in terms]),
        )

    def _column_term(self, column: int, slope: np.ndarray, *, kept: bool) -> _Term:
        found, shares = self._contrasts[column], self._tables.shares[column]
        priors = np.repeat(_prior(found)[:, None], len(shares), axis=1)
        shrunk = found.gaps * priors / (priors + found.variances)
        shapes, guesses = np.eye(len(shares)), 2 * np.arctanh((shrunk / 2).clip(-0.98, 0.98))
        if (scores := self._tables.scores.get(column)) is not None:
            shapes, priors = np.vstack([shapes, scores]), np.c_[priors, slope]
            guesses = np.c_[guesses, np.zeros(len(slope))]
        n_shapes = len(shapes) * kept
        return _Term(shapes[:n_shapes], priors[:, :n_shapes], guesses[:, :n_shapes], shares)

    def fit(self, design: Design) -> np.ndarray:
        """L-BFGS on the banks' gradients. Both sides weigh the same, however few rows one has."""
        rows = self._rows(FITTING, self._panel.samples)
        each_side = 2 / (1 / rows).sum(axis=1, keepdims=True)
        errors = 1 / np.sqrt(each_side * design.squares / 2 + 1 / design.priors)

        def loss_and_gradient(steps: np.ndarray) -> tuple[float, np.ndarray]:
            weights = steps.reshape(errors.shape) * errors
            sums = self._gradient(design.scorers(weights))
            weighted = each_side * (sums[..., 1:] / sums[..., :1].clip(1)).sum(axis=1)
            loss = weighted[:, 0].sum() + (weights**2 / design.priors).sum() / 2
            gradient = weighted[:, 1:] @ design.shapes.T + weights / design.priors
            return loss, (gradient * errors).ravel()

        options = {"maxfun": _MOST_STEPS, "gtol": _SETTLED, "ftol": 0, "maxcor": 30}
        start = np.zeros(errors.size)
        found = optimize.minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
        return found.x.reshape(errors.shape) * errors

    def _gradient(self, scorers: Scorers) -> np.ndarray:
        contests = self._contests
        answers, _ = self._panel.ask(
            [
                WhichBankGradient(pick=pick, scorers=_only(scorers, entered), sides=tuple(sides))
                for pick, entered, sides in zip(
                    self._picks, contests.entered, contests.sides.tolist(), strict=True
                )
            ]
        )
        return contests.by_side((answers / self._panel.samples[:, None]).reshape(contests.shape))

    def judge(self, scorers: Scorers, *, spend: float) -> list[Area]:
        contests, samples = self._contests, self._panel.samples
        rows = self._rows(HELD_OUT, samples)
        edges = self._edges(scorers, self._n_cells(rows, spend))
        # A bank is one of many among the others, so its own contest gets half of the budget.
        own = max(round(math.sqrt(contests.entered.shape[1] - 1)), 1)
        emphasis = np.where(contests.sides == 0, own, 1)
        answers, noises = self._panel.ask(
            [
                HeldOutScores(
                    pick=pick,
                    scorers=_only(scorers, entered),
                    edges=edges[entered],
                    emphasis=tuple(times.tolist()),
                    spend=spend,
                )
                for pick, entered, times in zip(
                    self._picks, contests.entered, emphasis, strict=True
                )
            ]
        )
        scales = 1 / (emphasis * samples[:, None])
        counts = contests.by_side(answers.reshape(contests.shape) * scales[..., None, None])
        variances = contests.total((noises[:, None] * scales) ** 2)
        # The tables know each side's rows better than the sum of these noisy cells does.
        totals = (self._rows(HELD_OUT, 1.0) if noises.any() else counts.sum(axis=2)).clip(1)
        counts += (totals - counts.sum(axis=2))[..., None] / counts.shape[2]
        shares, independent = counts / totals[..., None], rows / max(self._tables.clumping)
        sides = zip(shares, independent, variances / totals**2, strict=True)
        return [Area(*area_under_curve(*contest)) for contest in sides]

    def _rows(self, half: int, samples: np.ndarray | float) -> np.ndarray:
        """(contest, side)"""
        sampled = self._tables.rows[:, half] * (samples * self._panel.answering)[:, None]
        return self._contests.by_side(sampled[:, None, :, None])[..., 0].clip(1)

    def _n_cells(self, rows: np.ndarray, spend: float) -> int:
        """Fewer cells blur the ranking, and more add up more noise."""
        if not (noise := self._panel.noise(spend)):
            return _EXACT_CELLS
        return int(np.clip(1.5 * (np.median(rows.min(axis=1)) / noise) ** 0.5, 4, 32))

    def _edges(self, scorers: Scorers, n_cells: int) -> np.ndarray:
        """Quantiles of the scores of made-up rows, drawn column by column from the two sides."""
        rng, fitting = self._panel.training.random(), slice(FITTING, FITTING + 1)
        bins = np.empty((len(self._contests), len(scorers.widths), _DRAWS), np.uint8)
        for column in range(len(scorers.widths)):
            running = np.cumsum(self._tables.by_side(column, fitting).clip(1e-9), axis=2)
            draws = rng.random((2, _DRAWS // 2, 1)) * running[:, :, None, -1:]
            bins[:, column] = (draws > running[:, :, None]).sum(axis=3).reshape(-1, _DRAWS)
        margins = [_only(scorers, [c]).margins(scorers.cells(own))[0] for c, own in enumerate(bins)]
        edges = np.quantile(margins, np.arange(1, n_cells) / n_cells, axis=1).T
        return np.sort(edges)


def _prior(found: Contrast) -> np.ndarray:
    return found.excess + _BENEFIT_OF_DOUBT * found.chance


def _pair_term(tables: Tables, pair: Pair) -> _Term:
    """The guesses are the log ratio of two normal densities with the sides' correlations."""
    x, y = np.meshgrid(*(standard_scores(tables, c) for c in pair.columns), indexing="ij")
    r = pair.correlations
    by_side = np.array([r, -(r**2) / 2]) / (1 - r**2)
    return _Term(
        np.array([(x * y).ravel(), (x**2 + y**2).ravel()]),
        np.ones((len(r), 2)),
        ((by_side[..., 0] - by_side[..., 1]) * (pair.excess > 0)).T,
        np.outer(*(tables.shares[column] for column in pair.columns)).ravel(),
    )


def _only(scorers: Scorers, contests: Sequence[int] | np.ndarray) -> Scorers:
    return Scorers(widths=scorers.widths, pairs=scorers.pairs, heights=scorers.heights[contests])
