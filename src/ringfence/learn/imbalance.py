"""The five strategies for a rare label. `train` and both engines of `compare` follow these.

The ratios are those of the paper on fraud detection with Spark (see docs/compare.md).
"""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from ringfence.errors import RingfenceError

Strategy = Literal["none", "weights", "undersample", "smote", "hybrid"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

NEIGHBOURS = 5

# Common rows for each rare one: after SMOTE, and then after undersampling.
_RATIOS = {"undersample": (math.inf, 1.0), "smote": (10.0, math.inf), "hybrid": (10.0, 2.0)}


class Recipe(NamedTuple):
    """What a strategy does to training rows with these class counts."""

    rare: int  # the rarer label
    kept: float = 1.0  # the share of the other label's rows that stays
    made: float = 0.0  # synthetic rows for each rare one
    weights: tuple[float, float] = (1.0, 1.0)  # by label

    @property
    def factors(self) -> tuple[float, float]:
        """By label, how many times its weight in the training rows grows."""
        rows = (self.kept, 1 + self.made) if self.rare else (1 + self.made, self.kept)
        return rows[0] * self.weights[0], rows[1] * self.weights[1]

    @property
    def correction(self) -> float:
        """Add this to a model's log-odds to get those of the rows as they really occur."""
        return math.log(self.factors[0] / self.factors[1])


def require_strategy(name: str) -> None:
    if name not in STRATEGIES:
        raise RingfenceError(f"There is no strategy {name!r}. Choose from {', '.join(STRATEGIES)}.")


def recipe(strategy: Strategy, negatives: float, positives: float) -> Recipe:
    """Classes that are already nearer to even than the strategy asks stay as they are."""
    rare, (few, many) = int(positives <= negatives), sorted((negatives, positives))
    if strategy == "none" or few <= 0:
        return Recipe(rare)
    if strategy == "weights":
        half = (negatives + positives) / 2
        return Recipe(rare, weights=(half / negatives, half / positives))
    after_smote, after_undersampling = _RATIOS[strategy]
    wanted = max(many / after_smote, few)
    return Recipe(rare, kept=min(wanted * after_undersampling / many, 1.0), made=wanted / few - 1)


def smote(
    x: np.ndarray, categories: np.ndarray, n_new: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """New (n_features, n_new) rows between the rare rows `x`, and the row that each starts from.

    Each lies on the line to one of its row's nearest neighbours (Chawla et al., "SMOTE"). Where
    there is no line, in the `categories` (a mask of features) or at a gap, it takes the nearer
    end's value. With few rows there are fewer neighbours, and one row alone is copied.
    """
    n_rows = x.shape[1]
    parents = np.resize(random.permutation(n_rows), n_new if n_rows else 0)
    neighbours = _nearest(x[~categories])
    partners = neighbours[parents, random.integers(neighbours.shape[1], size=len(parents))]
    start, end, along = x[:, parents], x[:, partners], random.random(len(parents), np.float32)
    between = start * (1 - along) + end * along
    nearer = np.where(along < 0.5, start, end)
    return np.where(categories[:, None] | np.isnan(between), nearer, between), parents


def _nearest(numbers: np.ndarray) -> np.ndarray:
    """(n_rows, k) other rows, by distance in standard deviations. A gap counts as the mean."""
    from sklearn.neighbors import NearestNeighbors

    n_rows = numbers.shape[1]
    if n_rows < 2 or not len(numbers):
        return np.arange(n_rows)[:, None]
    values = np.ma.masked_invalid(numbers.T.astype(np.float64))
    standard = ((values - values.mean(axis=0)) / values.std(axis=0)).filled(0.0)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, n_rows - 1)).fit(standard)
    return search.kneighbors(return_distance=False)
