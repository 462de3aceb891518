"""The shared model's calibration and threshold, from a count of scores by label."""

import numpy as np

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Shares
from ringfence.learn.census import Census, counting
from ringfence.learn.mixing import fit_mix
from ringfence.learn.thresholds import Scored, Tuning, tune_threshold
from ringfence.learn.training import Training
from ringfence.models.blend import Blend, probabilities

SPEND = 0.04


class ScoreCounts(PrivateQuery, frozen=True, kw_only=True):
    """How many rows of each label fall in each range of scores."""

    cuts: np.ndarray

    @property
    def size(self) -> int:
        return 2 * (len(self.cuts) + 1)

    def shares(self, part: Partition) -> Shares:
        require_array(self.cuts, np.float64, None)
        # Sorted here, or NumPy's search would let one row's cell depend on the row before it.
        cells = np.searchsorted(np.sort(self.cuts), part.margins, "right")
        return counting(2 * cells + part.labels, self.size)


class PositiveAmounts(PrivateQuery, frozen=True, kw_only=True):
    """The sum of the positive rows' amounts, each held to a cap."""

    cap: float

    @property
    def size(self) -> int:
        return 1

    def shares(self, part: Partition) -> Shares:
        if part.amounts is None:
            raise ValueError("expected rows with amounts")
        capped = np.minimum(np.abs(np.nan_to_num(part.amounts) / self.cap), 1).astype(np.float64)
        return Shares((capped * part.labels * ONE)[None], 1.0, lambda weights: weights.sum(axis=1))


def calibrate(
    training: Training, census: Census, model: Blend, tuning: Tuning, *, adjust: bool
) -> tuple[Blend, float, tuple[float, float]]:
    """The calibrated model, its threshold, and the (slope, shift) that were applied."""
    spend = SPEND / 2 if tuning.goal == "money" else SPEND
    width = 0.5 if training.private else 1 / 32
    reach = (6.0, 2.0) if training.private else (10.0, 10.0)
    cuts = np.arange(min(census.log_odds, 0) - reach[0], max(census.log_odds, 0) + reach[1], width)
    counts, noise = training.ask(ScoreCounts(cuts=cuts, spend=spend))
    centres = np.r_[cuts[0] - width / 2, cuts + width / 2]
    positives, rows = counts[1::2], counts[::2] + counts[1::2]

    slope, shift = _platt_scaling(centres, positives, rows, noise) if adjust else (1.0, 0.0)

    amounts = None
    if tuning.goal == "money":
        amounts = np.full(len(rows), _mean_positive_amount(training, census, tuning, spend))
    believed = _steadied(rows) if tuning.goal == "alerts" else np.where(rows > 3 * noise, rows, 0)
    # A trace in every range, so that none is taken for the end of the scores.
    scored = Scored(slope * centres + shift, believed + 1e-9, None if noise else positives, amounts)
    return model.scaled(slope, shift), tune_threshold(scored, tuning), (slope, shift)


def _platt_scaling(
    margins: np.ndarray, positives: np.ndarray, rows: np.ndarray, noise: float
) -> tuple[float, float]:
    p = probabilities(margins)
    # A range counts by the share of its variance that comes from its rows and not from the noise.
    of_rows = np.maximum(rows - 2 * noise, 0) * p * (1 - p)
    trust = of_rows / np.maximum(of_rows + noise**2 * (p**2 + (1 - p) ** 2), 1e-300)
    (slope,), shift = fit_mix(
        margins[None], trust * positives, trust * rows, prior=[1.0], doubt=0.25
    )
    return max(float(slope), 0.05), shift  # never flat, or the ranking would be lost


def _steadied(rows: np.ndarray) -> np.ndarray:
    """Counts that are never negative, and whose totals from the top down stay about the same."""
    from_top = np.cumsum(rows[::-1])
    rising = (np.maximum.accumulate(from_top) + np.minimum.accumulate(from_top[::-1])[::-1]) / 2
    return np.diff(rising.clip(0), prepend=0)[::-1]


def _mean_positive_amount(
    training: Training, census: Census, tuning: Tuning, spend: float
) -> float:
    cap = tuning.review_cost * (100 if training.private else 10_000)
    (total,), noise = training.ask(PositiveAmounts(cap=cap, spend=spend))
    return cap * max(total, noise) / max(census.positives, census.rarer, 1)
