"""Every figure of a comparison, from a tally: thresholds, metrics, their resamples and curves."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ringfence.learn.mixing import fit_mix
from ringfence.learn.thresholds import Scored, Tuning, tune_threshold
from ringfence.models.blend import log_odds, probabilities
from ringfence.workflows.compare.tally import GROUPS, STEP, Tally

Figures = dict[str, np.ndarray]  # each is the value, and then its resampled values

RESAMPLES = 400
_CURVE_POINTS = 60


class Tuned(NamedTuple):
    """A calibration of the log-odds, and the uncalibrated log-odds from which to block."""

    slope: float
    shift: float
    cut: float

    @property
    def threshold(self) -> float:
        return float(probabilities(np.clip(self.slope * self.cut + self.shift, -30, 30)))


def tune(validation: Tally, tuning: Tuning) -> Tuned:
    starts, by_group, money = validation.dense()
    margins, rows, positives = starts + STEP / 2, by_group.sum((0, 1)), by_group[1].sum(0)
    (slope,), shift = fit_mix(margins[None], positives, rows, prior=[1.0], doubt=0.25)
    slope = max(float(slope), 0.05)  # never flat, or the ranking would be lost
    scored = Scored(slope * margins + shift, rows, positives, _at_stake(rows, positives, money))
    cut = (log_odds(tune_threshold(scored, tuning)) - shift) / slope
    return Tuned(slope, shift, math.floor(cut / STEP + 0.5) * STEP)


def _at_stake(rows: np.ndarray, positives: np.ndarray, money: np.ndarray) -> np.ndarray:
    """The mean amount of each bin's positives, or of all its rows where it has none."""
    of_positives = money[1].sum(0) / np.maximum(positives, 1)
    return np.where(positives > 0, of_positives, money.sum((0, 1)) / rows)


class Measured:
    """A tally's counts from the highest score down, as they are and in each resample."""

    def __init__(self, tally: Tally, n_resamples: int = 0) -> None:
        starts, rows, money = tally.dense()
        draws = np.random.default_rng(0).multinomial(GROUPS, [1 / GROUPS] * GROUPS, n_resamples)
        weights = np.vstack((np.ones(GROUPS), draws))
        self._starts = starts[::-1]
        # Column c counts the first c bins, so the last holds the totals.
        self._false_alarms, self._caught, self._money = (
            weights @ np.pad(counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
            for counts in (rows[0], rows[1], money[1])
        )

    @cached_property
    def areas(self) -> Figures:
        """Average precision, and the area under the ROC curve. Rows in one bin count as tied."""
        caught, false_alarms = self._caught, self._false_alarms
        hits = np.diff(caught)
        precision = _ratio(caught, caught + false_alarms)[:, 1:]
        passed = false_alarms[:, -1:] - (false_alarms[:, 1:] + false_alarms[:, :-1]) / 2
        positives = np.where(caught[:, -1] * false_alarms[:, -1] > 0, caught[:, -1], np.nan)
        return {
            "auc_pr": (hits * precision).sum(axis=1) / positives,
            "auc_roc": (hits * passed).sum(axis=1) / (positives * false_alarms[:, -1]),
        }

    def at(self, cut: float, review_cost: float) -> Figures:
        """The result of blocking from these log-odds up. With no alerts, precision counts as 0."""
        n_bins = np.count_nonzero(self._starts >= cut)
        caught, false_alarms = self._caught[:, n_bins], self._false_alarms[:, n_bins]
        positives, negatives = self._caught[:, -1], self._false_alarms[:, -1]
        alerts, false_positive_rate = caught + false_alarms, _ratio(false_alarms, negatives)
        f1 = _ratio(2 * caught, alerts + positives)
        return {
            "caught": caught,
            "false_alarms": false_alarms,
            "missed": positives - caught,
            "cleared": negatives - false_alarms,
            "accuracy": _ratio(caught + negatives - false_alarms, positives + negatives),
            "precision": _ratio(caught, alerts),
            "recall": _ratio(caught, positives),
            "f1": f1,
            "specificity": 1 - false_positive_rate,
            "false_positive_rate": false_positive_rate,
            "score": f1 * (1 - false_positive_rate),
            "cost": self._money[:, -1] - self._money[:, n_bins] + review_cost * alerts,
        }

    @property
    def money_at_stake(self) -> float:
        return float(self._money[0, -1])

    def curve(self) -> list[tuple[float, float]]:
        """(recall, precision) at about even steps of recall."""
        caught, alerts = self._caught[0], self._caught[0] + self._false_alarms[0]
        at = np.unique(np.searchsorted(caught, np.linspace(1, caught[-1], _CURVE_POINTS)))
        points = np.column_stack((caught[at] / caught[-1], caught[at] / alerts[at])).round(4)
        return [(recall, precision) for recall, precision in points.tolist()]


def figures(tally: Tally, cut: float, tuning: Tuning, n_resamples: int = 0) -> Figures:
    measured = Measured(tally, n_resamples)
    return measured.areas | measured.at(cut, tuning.review_cost)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
