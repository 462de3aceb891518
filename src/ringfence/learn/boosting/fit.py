"""The coordinator's side of boosting.

One forest grows for each fold, on the rows outside it, and the model is their mean. So every row
helps to train the model and yet has a score from trees that never saw it. Those scores stop the
training, and later choose the calibration, the blend and the threshold.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ringfence.federation.queries import ONE
from ringfence.learn.bins import MOST_EDGES, Bin, Column, typical_bin
from ringfence.learn.boosting.gradients import MARGIN_ONE
from ringfence.learn.boosting.queries import (
    AddFoldTrees,
    FinishBoosting,
    Histograms,
    LeafUpdates,
    PlantTrees,
    SplitLevel,
    StartBoosting,
)
from ringfence.learn.boosting.search import best_split, both_children
from ringfence.learn.categories import ranked_columns
from ringfence.learn.census import Census
from ringfence.learn.sampling import FOLDS
from ringfence.learn.sketch import sketch_numbers
from ringfence.learn.splits import COLUMN, Trees, steer_unseen_gaps, to_forest
from ringfence.learn.training import Training
from ringfence.models.blend import Blend

_ROWS_SKETCHED = 60_000
_ROWS_SAMPLED = 12_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    depth: int = 4
    rate: float = 0.3
    penalty: float = 3.0  # on a leaf's square, as XGBoost's lambda
    largest_step: float = 3.0  # Newton's step overshoots where positives are rare
    column_share: float = 0.5
    fewest_rounds: int = 12
    most_rounds: int = 250
    patience: int = 6  # rounds over which the held-out loss must fall by `least_gain`
    least_gain: float = 2e-3

    @classmethod
    def suited_to(cls, census: Census) -> "Settings":
        if census.rarer >= min(150, census.rows / 50):
            return cls()
        # A few rare frauds weigh little against the usual penalty, and their loss is too jumpy
        # to stop on early. The fewest cannot fill deep trees either.
        if census.rarer >= 64:
            return cls(rate=0.2, penalty=0.3, largest_step=1.5, fewest_rounds=60)
        return cls(depth=2, penalty=0.1, largest_step=1.0, column_share=0.75, fewest_rounds=75)


def fit_trees(training: Training, census: Census) -> Blend:
    settings = Settings.suited_to(census)
    if training.robust:  # the loss jumps whenever a bank is left out
        settings = replace(settings, fewest_rounds=max(settings.fewest_rounds, 40))
    federation, random = training.federation, training.random()
    columns, of_fold = _agree_on_columns(training, census)
    log_odds = round(census.log_odds * MARGIN_ONE)
    federation.tell(StartBoosting(log_odds=log_odds, seed=training.seed))
    # The errors of a calibrated model add up to about twice the rarer label's count.
    sure_error = min(max(census.rarer / _ROWS_SAMPLED, 0.02), 0.5)
    n_columns = min(max(math.ceil(settings.column_share * of_fold.shape[1]), 4), of_fold.shape[1])

    grown: list[Trees] = []
    covers: list[np.ndarray] = []
    losses: list[float] = []

    def model(n_rounds: int) -> Blend:
        forest = to_forest(columns, grown[:n_rounds], np.concatenate(covers[:n_rounds]))
        return Blend(log_odds / MARGIN_ONE, (forest.scaled(1 / FOLDS),))

    while len(grown) < settings.most_rounds and _improving(losses, settings):
        chosen = np.sort(random.permuted(of_fold, axis=1)[:, :n_columns])
        seed = int(random.integers(2**31))
        federation.tell(PlantTrees(columns=chosen, sure_error=sure_error, seed=seed))
        splits, sums, loss = _grow(training, n_columns, settings)
        splits[..., COLUMN] = np.take_along_axis(chosen, splits[..., COLUMN], axis=1)
        steer_unseen_gaps(splits, columns)
        grown.append(Trees(splits, _leaves(sums, settings)))
        covers.append(sums[..., 1])
        losses.append(loss / census.rows)
        federation.tell(AddFoldTrees(trees=grown[-1]))
        so_far = partial(model, len(grown))
        training.report("trees", so_far, of=settings.most_rounds, loss=losses[-1])
    federation.tell(FinishBoosting())
    return model(len(grown))


def _agree_on_columns(training: Training, census: Census) -> tuple[list[Column], np.ndarray]:
    """All columns, and the (FOLDS, n_features) positions of those that each fold reads."""
    sketches = sketch_numbers(training, sample=min(_ROWS_SKETCHED / census.rows, 1.0))
    columns = [
        Column(feature=s.feature, edges=s.edges, typical=typical_bin(np.r_[s.gaps, s.counts]))
        for s in (sketch.merged(MOST_EDGES, drop_empty=True) for sketch in sketches)
    ]
    of_fold = []
    for ranked in ranked_columns(training):
        of_fold.append([*range(len(sketches)), *range(len(columns), len(columns) + len(ranked))])
        columns += ranked
    training.federation.tell(Bin(columns=tuple(columns)))
    return columns, np.array(of_fold, np.int32)


def _grow(
    training: Training, n_columns: int, settings: Settings
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each fold's splits, its leaves' (gradient, Hessian) sums, and the loss before this tree."""
    federation = training.federation
    query = Histograms(n_columns=n_columns, sides=np.zeros((FOLDS, 1), np.uint8))
    total = federation.sum(query)
    histograms = list(query.sums(total))
    splits = np.empty((FOLDS, settings.depth, 3), np.int32)
    for level in range(settings.depth):
        found = [best_split(fold, settings.penalty * ONE) for fold in histograms]
        splits[:, level] = [split for split, _ in found]
        sums = np.array([children for _, children in found])
        if level + 1 < settings.depth:
            federation.tell(SplitLevel(splits=splits[:, level : level + 1]))
            histograms = _next_level(training, histograms, sums)
    if training.robust:  # a lie in a histogram can then spoil a split, but never set a leaf
        federation.tell(SplitLevel(splits=splits[:, -1:]))
        updates = LeafUpdates(
            depth=settings.depth, penalty=settings.penalty, largest_step=settings.largest_step
        )
        sums = federation.sum(updates).reshape(sums.shape)
    return splits, sums / ONE, total[-1] / ONE


def _next_level(
    training: Training, parents: list[np.ndarray], sums: np.ndarray
) -> list[np.ndarray]:
    n_parents, *shape = parents[0].shape

    def count(sides: np.ndarray) -> np.ndarray:
        query = Histograms(n_columns=shape[0], sides=sides)
        return query.sums(training.federation.sum(query))

    lighter = (sums[:, 1::2, 1] < sums[:, ::2, 1]).astype(np.uint8)
    counted = count(lighter)
    if training.robust:  # the parents may have come from other banks, so subtraction will not do
        parents = list(counted + count(1 - lighter))
    return [
        both_children(p.reshape(n_parents, -1), c.reshape(n_parents, -1), sides).reshape(-1, *shape)
        for p, c, sides in zip(parents, counted, lighter, strict=True)
    ]


def _leaves(sums: np.ndarray, settings: Settings) -> np.ndarray:
    steps = sums[..., 0] / (sums[..., 1].clip(0) + settings.penalty)
    leaves = settings.rate * np.clip(steps, -settings.largest_step, settings.largest_step)
    return np.rint(leaves * MARGIN_ONE) / MARGIN_ONE


def _improving(losses: list[float], settings: Settings) -> bool:
    """The last trees are kept, as a mean of forests gains for longer than any one of them."""
    if len(losses) < settings.fewest_rounds:
        return True
    recent, earlier = losses[-settings.patience :], losses[: -settings.patience]
    return min(recent) < min(earlier) * (1 - settings.least_gain)
