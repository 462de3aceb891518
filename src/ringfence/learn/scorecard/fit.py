"""A scorecard's shared fit: bins and their evidence from counts, then one factor for each column.

No factor is negative, so points never run against the evidence, and a monotone column stays so.
"""

import math
from functools import partial

import numpy as np

from ringfence.learn.bins import BINS, Bin
from ringfence.learn.calibration import SPEND as KEPT_FOR_CALIBRATION
from ringfence.learn.census import Census
from ringfence.learn.logistic.newton import MOST_STEPS, finish_folds, newton, tuned
from ringfence.learn.logistic.tables import Tables
from ringfence.learn.private.descent import Basis, SetCurves
from ringfence.learn.private.layout import layout_spend
from ringfence.learn.sampling import FOLDS
from ringfence.learn.scorecard.cells import MOST_EDGES, Cells, agree_on_cells, count_labels
from ringfence.learn.scorecard.descent import ROUNDS, descend, move_to
from ringfence.learn.scorecard.evidence import weigh
from ringfence.learn.scorecard.settings import ScorecardSettings
from ringfence.learn.training import Training
from ringfence.models.blend import Blend
from ringfence.models.scorecard.card import on_a_card
from ringfence.models.scorecard.steps import stepped_blend

_PENALTY = 16.0  # on half the square of a factor's distance from the expected one
_FOR_COUNTS = 0.65  # of the budget that the cells leave
_POSITIVES_PER_NOISE = 7  # in a cell, on average


class _Evidence:
    """Every column's weights, which the factors then turn into a model."""

    def __init__(self, cells: list[Cells], counts: list[np.ndarray], weights: np.ndarray) -> None:
        rows = np.array([np.pad(c.sum(axis=(1, 2)), (0, BINS - len(c))) for c in counts]).clip(0)
        self.cells, self.weights = cells, weights  # (n_columns, BINS)
        self.shares = rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-9)
        self.means = (self.shares * weights).sum(axis=1)
        self.centred = weights - self.means[:, None]
        self.spreads = np.sqrt((self.shares * self.centred**2).sum(axis=1))

    def strongest(self, factors: np.ndarray, most: int) -> np.ndarray:
        """The columns that move the log-odds most, in their own order."""
        strengths = self.spreads * factors
        best = np.argsort(-strengths, kind="stable")[:most]
        return np.sort(best[strengths[best] > 1e-9]).astype(np.int32)

    def model(self, columns: np.ndarray, bias: float, factors: np.ndarray) -> Blend:
        steps = {
            self.cells[column].column.feature: self.cells[column].steps(f * self.centred[column])
            for column, f in zip(columns, factors, strict=True)
            if f > 0
        }
        return stepped_blend(bias, steps)


def fit_scorecard(training: Training, census: Census) -> Blend:
    """The factors are fitted to evidence halfway between that of all rows and of the other folds.

    The first alone would reward a column that overfits, and the second lose the weak ones.
    """
    if not _leave_out_derived(training):
        return _constant(training, census)
    settings = training.settings_as(ScorecardSettings)
    cells = agree_on_cells(training, settings, most_edges=MOST_EDGES, spend=1.0)
    counts, _ = count_labels(training, cells, spend=1.0)
    evidence = _Evidence(cells, counts, _weights(training, cells, [c.sum(axis=1) for c in counts]))
    outside = [[c.sum(axis=1) - c[:, fold] for c in counts] for fold in range(FOLDS)]
    by_fold = np.stack([_weights(training, cells, each) for each in outside], axis=1)
    by_fold -= (by_fold * evidence.shares[:, None]).sum(axis=2, keepdims=True)
    halfway = (by_fold + evidence.centred[:, None]) / 2

    bias, factors = census.log_odds, np.zeros(len(cells))
    columns = evidence.strongest(factors + 1, len(cells))
    while True:
        design = Tables(columns, halfway[columns], training.seed)
        penalties = np.r_[0, np.full(len(columns), _PENALTY)]
        for found, sums in newton(training, design, np.r_[bias, factors[columns]], penalties):
            model = partial(evidence.model, columns, found[0], found[1:])
            training.report("newton", model, of=MOST_STEPS, loss=sums.loss / census.rows)
        found, penalties = tuned(training, design, found, sums, penalties)
        if np.count_nonzero(found[1:]) <= settings.columns:
            break
        bias, factors[columns] = found[0], found[1:]
        columns = evidence.strongest(factors, settings.columns)
    finish_folds(training, Tables(columns, by_fold[columns], training.seed), found, penalties)
    return evidence.model(columns, found[0], found[1:])


def fit_private_scorecard(training: Training, census: Census) -> Blend:
    if not (n_columns := _leave_out_derived(training)):
        return _constant(training, census)
    settings = training.settings_as(ScorecardSettings)
    for_cells = layout_spend(training, census)
    left = 1 - training.spent - for_cells - KEPT_FOR_CALIBRATION
    expected = training.federation.noise(left * _FOR_COUNTS) * math.sqrt(n_columns)
    most_edges = int(np.clip(census.rarer / expected / _POSITIVES_PER_NOISE, 2, MOST_EDGES))
    cells = agree_on_cells(training, settings, most_edges=most_edges, spend=for_cells)
    counts, noise = count_labels(training, cells, spend=left * _FOR_COUNTS)
    evidence = _Evidence(cells, counts, _weights(training, cells, [c[:, 0] for c in counts], noise))

    columns = evidence.strongest(np.ones(len(cells)), 2 * settings.columns)
    basis = Basis(columns, evidence.centred[columns], np.zeros(len(columns)))
    spreads, spend = evidence.spreads[columns], left * (1 - _FOR_COUNTS)
    for fit in descend(training, census, basis, spreads, n_columns=len(cells), spend=spend):
        training.report("factors", partial(evidence.model, columns, *fit), of=ROUNDS)
    weakest = np.argsort(-fit.weights * spreads, kind="stable")[settings.columns :]
    fit.weights[weakest] = 0
    move_to(training, basis, fit, len(cells))
    return evidence.model(columns, *fit)


def _leave_out_derived(training: Training) -> int:
    """Returns how many features are left."""
    features = enumerate(training.federation.terms.schema.features)
    training.left_out += tuple(index for index, each in features if not on_a_card(each))
    return sum(len(training.features(categories=c)) for c in (False, True))


def _constant(training: Training, census: Census) -> Blend:
    training.federation.tell(Bin(columns=()))
    training.federation.tell(SetCurves(bias=census.log_odds, heights=np.zeros((0, BINS))))
    return Blend(census.log_odds)


def _weights(
    training: Training, cells: list[Cells], counts: list[np.ndarray], noise: float = 0.0
) -> np.ndarray:
    settings = training.settings_as(ScorecardSettings)
    trends = settings.trends(training.federation.terms.schema)
    return np.array(
        [
            weigh(each, by_label, noise, settings, trends[each.column.feature])
            for each, by_label in zip(cells, counts, strict=True)
        ]
    )
