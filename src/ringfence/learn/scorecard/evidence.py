"""Weights of evidence from counts: each bin's log-odds of a bad row, less those of all rows.

Counts may be noisy. A weight is shrunk, and a bin must earn its place, by how much chance and
noise together could have made of it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ringfence.learn.bins import BINS
from ringfence.learn.scorecard.cells import Cells
from ringfence.learn.scorecard.joining import grouped, joined, span_sums
from ringfence.learn.scorecard.settings import ScorecardSettings, Trend

_BIN_COST = 0.25  # in log-likelihood
_NOISE_COST = 1.0  # more, for each time that the noise's variance holds that of chance
_GROUP_COST = 0.15
_TURN_COST = 3.0
_PRIOR_VARIANCE = 0.25  # of a weight
_LARGEST = 4.0


@dataclass(frozen=True)
class _Tally:
    """The counts of some bins, in arrays of any one shape."""

    rows: np.ndarray
    positives: np.ndarray
    noise: np.ndarray  # the variance that was added to each count
    rate: float  # of all rows

    @property
    def information(self) -> np.ndarray:
        return np.maximum(self.rows, 1e-9) * self.rate * (1 - self.rate)

    @property
    def doubt(self) -> np.ndarray:
        """How many times the variance of the bin's rate is what chance alone would give it."""
        return 1 + self.noise * (self.rate**2 + (1 - self.rate) ** 2) / self.information

    def take(self, cells: np.ndarray) -> "_Tally":
        return _Tally(self.rows[cells], self.positives[cells], self.noise[cells], self.rate)

    def spans(self) -> "_Tally":
        rows, positives, noise = map(span_sums, (self.rows, self.positives, self.noise))
        return _Tally(rows, positives, noise.clip(0), self.rate)

    def weights(self, prior_variance: float) -> np.ndarray:
        prior_rows = self.doubt / (prior_variance * self.rate * (1 - self.rate))
        rows, positives = self._possible()
        shrunk = (positives + prior_rows * self.rate) / (rows + prior_rows)
        return (logit(shrunk) - logit(self.rate)).clip(-_LARGEST, _LARGEST)

    def gains(self, weights: np.ndarray) -> np.ndarray:
        """The log-likelihood that these weights add."""
        rows, positives = self._possible()
        return positives * weights - rows * np.log1p(self.rate * np.expm1(weights))

    def _possible(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows.clip(0)
        return rows, self.positives.clip(0, rows)


def weigh(
    cells: Cells, counts: np.ndarray, noise: float, settings: ScorecardSettings, trend: Trend
) -> np.ndarray:
    """(BINS,) the weight of each cell's bin, from (n_cells, 2) counts by label."""
    negatives, positives = np.maximum(counts.sum(axis=0), max(noise, 0.5))
    rate = positives / (negatives + positives)
    tally = _Tally(counts.sum(axis=1), counts[:, 1], np.full(len(counts), noise**2), rate)
    # A cell that could hold nothing but noise is neutral, as is one that training never saw.
    weights = np.where(tally.rows > 4 * noise, tally.weights(_PRIOR_VARIANCE), 0.0)
    if len(joinable := cells.joinable):
        own = tally.take(joinable)
        by_group = cells.is_category
        weights[joinable] = _groups(own, settings) if by_group else _ranges(own, settings, trend)
    return np.pad(weights, (0, BINS - len(weights)))


def _ranges(tally: _Tally, settings: ScorecardSettings, trend: Trend) -> np.ndarray:
    spans = tally.spans()
    weights, whole = spans.weights(_PRIOR_VARIANCE), (0, -1)
    large = spans.rows >= max(settings.smallest_bin * spans.rows[whole], 1)
    costs = _BIN_COST + _NOISE_COST * (spans.doubt - 1)
    merits = np.where(large, spans.gains(weights) - costs, -math.inf)
    return joined(merits, weights, settings.bins, trend, _TURN_COST * spans.doubt[whole])


def _groups(tally: _Tally, settings: ScorecardSettings) -> np.ndarray:
    """Categories are shrunk by how alike they are, so that a column of ids comes to little."""
    precisions = tally.information / tally.doubt
    excesses = (tally.positives - tally.rows * tally.rate) / tally.information
    spread = ((precisions * excesses**2).sum() - len(precisions) + 1) / precisions.sum()
    # A few categories are too few to tell their spread by, and they cannot overfit much.
    spread = max(spread, 1 / len(precisions) ** 1.5)
    return grouped(tally.weights(spread), precisions, settings.bins, cost=_GROUP_COST)
