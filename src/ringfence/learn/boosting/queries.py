"""A bank's side of boosting: one forest for each fold, all growing in step."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, Query, Step
from ringfence.federation.vote import Vote
from ringfence.learn.bins import BINS, Binned
from ringfence.learn.boosting import gradients
from ringfence.learn.boosting.gradients import LARGEST_MARGIN, MARGIN_ONE
from ringfence.learn.census import tally
from ringfence.learn.sampling import FOLDS, folds, multiplier
from ringfence.learn.splits import COLUMN, Trees, descend, find_leaves, require_splits
from ringfence.models.forest import DEEPEST


class _Sample(NamedTuple):
    bins: np.ndarray  # (n_columns, n_kept) uint8
    pairs: np.ndarray  # (n_kept, 2) int64
    nodes: np.ndarray  # (n_kept,) uint8
    loss: int


@dataclass
class _Boosting:
    folds: np.ndarray
    margins: np.ndarray  # (FOLDS, n_rows) int32
    samples: list[_Sample] = field(default_factory=list)
    depth: int = 0


class StartBoosting(Step, frozen=True, kw_only=True):
    log_odds: int
    seed: int

    def apply(self, part: Partition) -> None:
        margins = np.full((FOLDS, len(part)), self.log_odds, np.int32)
        part.keep(_Boosting(folds(part.units, self.seed), margins))


class PlantTrees(Step, frozen=True, kw_only=True):
    """Draw the rows for each fold's next tree."""

    columns: np.ndarray  # (FOLDS, n_columns) int32
    sure_error: float
    seed: int

    def apply(self, part: Partition) -> None:
        state, bins = part.kept(_Boosting), part.kept(Binned).bins
        require_array(self.columns, np.int32, FOLDS, None, below=len(bins))
        table = gradients.gradient_table(self.sure_error)
        state.samples, state.depth = [], 0
        for fold, columns in enumerate(self.columns):
            shuffle = multiplier(self.seed, f"sample {fold}")
            rows, pairs, loss = gradients.draw_sample(
                state.margins[fold], part.labels, part.keys, state.folds, fold, shuffle, table
            )
            sample = gradients.gather(bins, columns, rows)
            state.samples.append(_Sample(sample, pairs, np.zeros(len(rows), np.uint8), loss))


class SplitLevel(Step, frozen=True, kw_only=True):
    splits: np.ndarray  # (FOLDS, 1, 3); a column is a position among the tree's own

    def apply(self, part: Partition) -> None:
        state = part.kept(_Boosting)
        require_splits(self.splits, len(state.samples[0].bins))
        for sample, (split,) in zip(state.samples, self.splits, strict=True):
            descend(sample.nodes, sample.bins[split[COLUMN]], split)
        state.depth += 1


class Histograms(Query, frozen=True, kw_only=True):
    """Sums of gradients by bin for one level of the trees, and the loss on held-out rows."""

    n_columns: int
    # (FOLDS, n_parents) uint8: the child to count. The coordinator gets the other by subtraction.
    sides: np.ndarray

    @property
    def size(self) -> int:
        return self.sides.size * self.n_columns * BINS * 2 + 1

    @property
    def row_limit(self) -> float:
        return 2 * LARGEST_MARGIN * ONE

    @property
    def never_negative(self) -> slice:
        return slice(1, None, 2)

    def answer(self, part: Partition) -> np.ndarray:
        state = part.kept(_Boosting)
        require_array(self.sides, np.uint8, FOLDS, 2 ** max(state.depth - 1, 0))
        if self.n_columns != len(state.samples[0].bins):
            raise ValueError("expected the columns that the trees were planted with")
        answer = np.zeros(self.size, np.int64)
        for sample, sides, sums in zip(state.samples, self.sides, self.sums(answer), strict=True):
            gradients.add_histograms(sample.bins, sample.pairs, sample.nodes, sides, sums)
            answer[-1] += sample.loss
        return answer

    def sums(self, answer: np.ndarray) -> np.ndarray:
        return answer[:-1].reshape(*self.sides.shape, self.n_columns, BINS, 2)


class LeafUpdates(Query, frozen=True, kw_only=True):
    """The sums of gradients and Hessians in each leaf of the trees just grown."""

    depth: Annotated[int, Meta(ge=0, le=DEEPEST)]
    penalty: float
    largest_step: float

    @property
    def size(self) -> int:
        return FOLDS * 2**self.depth * 2

    @property
    def never_negative(self) -> slice:
        return slice(1, None, 2)

    def answer(self, part: Partition) -> np.ndarray:
        return (
            np.array(
                [
                    [tally(sample.nodes, weights, 2**self.depth) for weights in sample.pairs.T]
                    for sample in part.kept(_Boosting).samples
                ]
            )
            .transpose(0, 2, 1)
            .ravel()
        )

    def robust_total(self, vote: Vote) -> np.ndarray:
        """Sums whose Newton step is the rule's average of the banks' own bounded steps.

        A median of the sums themselves would lose rare frauds: most banks have none in most leaves.
        """
        gradients, hessians = vote.per_row[:, ::2] * vote.n_rows, vote.per_row[:, 1::2].clip(0)
        hessian = vote.total()[1::2].clip(0)
        weight = hessian + self.penalty * ONE
        # One bank may hold all of a leaf's rows, but may push no harder than their weight allows.
        most = self.largest_step * (hessians * vote.n_rows + len(hessians) * self.penalty * ONE)
        steps = vote.by_rule(gradients.clip(-most, most) / weight)
        return np.column_stack((steps * weight, hessian))


class AddFoldTrees(Step, frozen=True, kw_only=True):
    trees: Trees  # one for each fold

    def apply(self, part: Partition) -> None:
        state, bins = part.kept(_Boosting), part.kept(Binned).bins
        self.trees.check(len(bins))
        steps = np.rint(self.trees.leaves * MARGIN_ONE).astype(np.int32)
        for margins, splits, leaves in zip(state.margins, self.trees.splits, steps, strict=True):
            gradients.add_leaves(margins, find_leaves(bins, splits), leaves)


class FinishBoosting(Step, frozen=True, kw_only=True):
    """Leave each row the margin of the one forest that never saw it."""

    def apply(self, part: Partition) -> None:
        state = part.kept(_Boosting)
        part.margins = state.margins[state.folds, np.arange(len(part))] / MARGIN_ONE
