"""Categories, which leave a bank only as counts in hash buckets."""

import math

import numpy as np

from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.federation.partition import Partition
from ringfence.federation.queries import PrivateQuery, Query, Shares
from ringfence.learn.bins import BINS, Column, bucket_cells, typical_bin
from ringfence.learn.census import ones, tally
from ringfence.learn.sampling import FOLDS, folds
from ringfence.learn.training import Training

_CELLS = CATEGORY_BUCKETS + 1  # the last is for gaps
_COMMON = 40  # the most buckets with a bin to themselves
_RATE_STEP = 0.25  # log-odds between two bins of rarer buckets


class BucketCounts(PrivateQuery, frozen=True, kw_only=True):
    """How many rows fall in each hash bucket, for each category column."""

    features: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.features) * _CELLS

    @property
    def bound(self) -> float:
        return math.sqrt(len(self.features))

    def shares(self, part: Partition) -> Shares:
        def add_up(weights: np.ndarray) -> np.ndarray:
            return np.hstack(
                [tally(bucket_cells(part, f), weights[0], _CELLS) for f in self.features]
            )

        return Shares(ones(len(part)), self.bound, add_up)


class BucketLabels(Query, frozen=True, kw_only=True):
    """How many rows of each label and fold fall in each hash bucket."""

    features: tuple[int, ...]
    seed: int

    @property
    def size(self) -> int:
        return len(self.features) * _CELLS * FOLDS * 2

    def answer(self, part: Partition) -> np.ndarray:
        group = folds(part.units, self.seed) * 2 + part.labels
        cells = (bucket_cells(part, f) * (FOLDS * 2) + group for f in self.features)
        return np.hstack([np.bincount(c, minlength=_CELLS * FOLDS * 2) for c in cells])


def count_buckets(training: Training, *, spend: float = 1.0) -> dict[int, np.ndarray]:
    """Each category's counts by bucket, then its gaps. What could be only noise is zero."""
    features = tuple(training.features(categories=True))
    if not features:
        return {}
    counts, noise = training.ask(BucketCounts(features=features, spend=spend))
    believed = np.where(counts > 3.8 * noise, counts, 0.0).reshape(-1, _CELLS)
    return dict(zip(features, believed, strict=True))


def own_bins(buckets: np.ndarray) -> np.ndarray:
    """A column's ranking in which these buckets have bins 2 and up, and all others bin 1."""
    ranking = np.ones(CATEGORY_BUCKETS, np.uint8)
    ranking[buckets] = 2 + np.arange(len(buckets))
    return ranking


def commonest(counts: np.ndarray, most: int, *, fewest_rows: float) -> np.ndarray:
    buckets = np.argsort(-counts[:CATEGORY_BUCKETS], kind="stable")[:most]
    return buckets[counts[buckets] >= fewest_rows]


def ranked_columns(training: Training) -> list[list[Column]]:
    """For each fold, a column for each category, ranked by its rate in the other folds.

    A ranking from all rows would let each row's label leak into its own out-of-fold score.
    """
    features = tuple(training.features(categories=True))
    if not features:
        return [[] for _ in range(FOLDS)]
    total = training.federation.sum(BucketLabels(features=features, seed=training.seed))
    by_fold = total.clip(0).reshape(-1, _CELLS, FOLDS, 2)
    outside_fold = by_fold.sum(axis=2, keepdims=True) - by_fold
    return [
        [
            _ranked_column(feature, counts[:, fold])
            for feature, counts in zip(features, outside_fold, strict=True)
        ]
        for fold in range(FOLDS)
    ]


def _ranked_column(feature: int, counts: np.ndarray) -> Column:
    ranking = _ranking(counts[:CATEGORY_BUCKETS])
    by_bin = np.bincount(np.append(ranking, 0), counts.sum(axis=1))
    return Column(feature=feature, ranking=ranking, typical=typical_bin(by_bin))


def _ranking(counts: np.ndarray) -> np.ndarray:
    """Bins in order of rate. Rare buckets share a bin with those of a like rate."""
    rows, positives = counts.sum(axis=1), counts[:, 1]
    excess = _shrunk_excess(rows, positives)
    reach = (BINS - 2 - _COMMON) // 2
    level = np.clip(np.rint(excess / _RATE_STEP), -reach, reach) * _RATE_STEP
    common = commonest(rows, _COMMON, fewest_rows=max(rows.sum() / 200, 10))
    # The nudge keeps a common bucket apart even if its rate is ordinary: it may still interact.
    level[common] = excess[common] + 1e-9 * np.arange(1, len(common) + 1)
    return (np.unique(level, return_inverse=True)[1] + 1).astype(np.uint8)


def _shrunk_excess(rows: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Each bucket's log-odds above the column's, shrunk by how alike the buckets are.

    The spread between buckets is what the chi-square statistic has beyond chance (as in
    DerSimonian and Laird's estimator), so a column of ids shrinks to nothing.
    """
    n_rows, n_used = max(rows.sum(), 1), np.count_nonzero(rows)
    rate = (positives.sum() + 0.5) / (n_rows + 1)
    expected = np.maximum(rows, 1) * rate * (1 - rate)
    chi_square = ((positives - rows * rate) ** 2 / expected).sum()
    # Its variance by chance has a second term, which is large where positives are rare.
    chance = n_used - 1 + 2 * math.sqrt((2 + 1 / expected[rows > 0]).sum())
    spread = (chi_square - chance) / max(n_rows - (rows**2).sum() / n_rows, 1)
    if spread <= 0:
        return np.zeros(len(rows))
    prior_rows = max(1 / spread - 1, 1)
    shrunk = (positives + prior_rows * rate) / (rows + prior_rows)
    return np.log(shrunk / (1 - shrunk) * ((1 - rate) / rate))
