"""Choosing the probability at which to block."""

import math
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np

from ringfence.errors import RingfenceError
from ringfence.models.blend import log_odds, probabilities
from ringfence.models.record import Goal

_POSITIVES_TO_TRUST = 40
_MOST_ALERTS_A_POSITIVE = 3


@dataclass(frozen=True, kw_only=True)
class Tuning:
    goal: Goal = "f1"
    alert_budget: float = 0.01  # the share of rows that can be looked at
    review_cost: float = 5.0  # of one alert, in the amount's currency

    def __post_init__(self) -> None:
        if self.goal not in get_args(Goal):
            raise RingfenceError(f"--tune must be f1, alerts or money, got {self.goal!r}.")
        if not 0 < self.alert_budget < 1:
            raise RingfenceError(
                f"--alert-budget is a share of the rows, such as 0.01. Got {self.alert_budget}."
            )
        if not 0 < self.review_cost < math.inf:
            raise RingfenceError(f"--review-cost must be above 0, got {self.review_cost}.")


class Scored(NamedTuple):
    """Groups of rows with like scores, in rising order of calibrated margin."""

    margins: np.ndarray
    rows: np.ndarray
    positives: np.ndarray | None  # None where noise has made them useless
    amounts: np.ndarray | None  # the mean in each group

    @classmethod
    def of_rows(
        cls, margins: np.ndarray, labels: np.ndarray, amounts: np.ndarray | None
    ) -> "Scored":
        distinct, group, rows = np.unique(margins, return_inverse=True, return_counts=True)
        if amounts is not None:
            amounts = np.bincount(group, np.abs(np.nan_to_num(amounts))) / rows
        return cls(distinct, rows, np.bincount(group, labels), amounts)


def tune_threshold(scored: Scored, tuning: Tuning) -> float:
    margins, rows = scored.margins[::-1], scored.rows[::-1]
    # Cut c flags the first c + 1 groups, and lies half-way to the next.
    cuts = np.r_[(margins[:-1] + margins[1:]) / 2, margins[-1] - 0.5]
    flagged, hits = np.cumsum(rows), _expected_hits(scored)[::-1]
    if tuning.goal == "alerts":
        allowed = tuning.alert_budget * flagged[-1]
        cut = np.interp(allowed, np.r_[0, flagged], np.r_[margins[0] + 0.5, cuts])
    elif tuning.goal == "money" and scored.amounts is not None:
        saved = np.cumsum(hits * scored.amounts[::-1]) - tuning.review_cost * flagged
        cut = cuts[saved.argmax()] if saved.max() > 0 else margins[0] + 0.5
    else:
        cut = _best_f1_cut(cuts, flagged, np.cumsum(hits), noisy=scored.positives is None)
    return float(probabilities(np.clip(cut, -30, 30)))


def _best_f1_cut(cuts: np.ndarray, flagged: np.ndarray, hits: np.ndarray, *, noisy: bool) -> float:
    """For a weak model F1 is highest when half of all rows are blocked, so that is not allowed."""
    f1 = 2 * hits / (flagged + hits[-1])
    n_allowed = max(int((flagged <= _MOST_ALERTS_A_POSITIVE * hits[-1]).sum()), 1)
    if not noisy:
        return cuts[f1[:n_allowed].argmax()]
    # Calibrated scores do best at half the best F1, and that figure moves little with noise. The
    # floor is for rows in groups too small for the noisy counts to show.
    floor = min(10 * hits[-1] / flagged[-1], 0.2)
    return max(log_odds(min(max(f1.max() / 2, floor), 0.5)), cuts[n_allowed - 1])


def _expected_hits(scored: Scored) -> np.ndarray:
    """Labels, smoothed by the probabilities: the best cut among 40 frauds is mostly luck."""
    expected = scored.rows * probabilities(scored.margins)
    if scored.positives is None:
        return expected
    trust = scored.positives.sum() / (scored.positives.sum() + _POSITIVES_TO_TRUST)
    return trust * scored.positives + (1 - trust) * expected
