"""The first question of a run: how many rows, and how many of them are positive."""

import math
from dataclasses import dataclass

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Shares
from ringfence.learn.training import Training

_SPEND = 0.01


class LabelCounts(PrivateQuery, frozen=True, kw_only=True):
    """How many rows there are of each label."""

    @property
    def size(self) -> int:
        return 2

    def shares(self, part: Partition) -> Shares:
        return counting(part.labels, 2)


class PositiveAccounts(PrivateQuery, frozen=True, kw_only=True):
    """How many accounts have a positive row."""

    @property
    def size(self) -> int:
        return 1

    def shares(self, part: Partition) -> Shares:
        # Clipping is what makes an account's positive rows count as one.
        return Shares(ones(len(part)) * part.labels, 1.0, lambda weights: weights.sum(axis=1))


def counting(cells: np.ndarray, n_cells: int) -> Shares:
    """Each row counts once, in its cell."""
    return Shares(ones(len(cells)), 1.0, lambda weights: tally(cells, weights[0], n_cells))


def ones(n_rows: int) -> np.ndarray:
    return np.full((1, n_rows), float(ONE))


def tally(cells: np.ndarray, weights: np.ndarray, n_cells: int) -> np.ndarray:
    """Each cell's sum of int64 weights, which float64 holds exactly up to 2**33 rows."""
    return np.bincount(cells, weights, n_cells).astype(np.int64)


@dataclass(frozen=True)
class Census:
    """Counts of rows. Where ε protects accounts, an account's rows count as one between them."""

    negatives: float
    positives: float
    rarer: float  # the rows, or accounts, that have the rarer label

    @property
    def rows(self) -> float:
        return self.negatives + self.positives

    @property
    def log_odds(self) -> float:
        return math.log(max(self.positives, 0.5) / max(self.negatives, 0.5))


def take_census(training: Training) -> Census:
    counts, noise = training.ask(LabelCounts(spend=_SPEND))
    # A count below the noise is as likely to be about that large, and later steps divide by it.
    negatives, positives = np.maximum(counts, noise).tolist()
    rarer = min(negatives, positives)
    if training.private and training.federation.terms.unit == "account":
        (accounts,), _ = training.ask(PositiveAccounts(spend=_SPEND))
        rarer = min(negatives, max(positives, float(accounts)))
    return Census(negatives, positives, rarer)
