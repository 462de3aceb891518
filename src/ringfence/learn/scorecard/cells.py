"""The fine cells that a card's bins are joined from, and the count of each label in them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import PrivateQuery, Shares
from ringfence.learn.bins import BINS, Bin, Binned, Column
from ringfence.learn.categories import commonest, count_buckets, own_bins
from ringfence.learn.census import ones, tally
from ringfence.learn.sampling import FOLDS, folds
from ringfence.learn.scorecard.codes import find_codes
from ringfence.learn.scorecard.edges import round_edges
from ringfence.learn.scorecard.settings import ScorecardSettings
from ringfence.learn.sketch import PRIVATE_ROUNDS, Sketch, sketch_numbers
from ringfence.learn.training import Training
from ringfence.models.additive import Curve
from ringfence.models.scorecard.steps import NO_VALUES, Steps, edges_around

MOST_EDGES = 32  # which leaves room in a `Column` for two more at each special code
_FEWEST_ROWS = 10  # of a category with a cell of its own


class BinLabels(PrivateQuery, frozen=True, kw_only=True):
    """How many rows of each label fall in each bin of each column."""

    widths: tuple[int, ...]  # each column's number of bins
    n_folds: Literal[1, 4]  # whether the folds are counted apart
    seed: int

    @property
    def size(self) -> int:
        return sum(self.widths) * self.n_folds * 2

    @property
    def bound(self) -> float:
        return math.sqrt(len(self.widths))

    def shares(self, part: Partition) -> Shares:
        group = folds(part.units, self.seed) % self.n_folds * 2 + part.labels
        n_groups, columns = 2 * self.n_folds, part.kept(Binned).bins

        def add_up(weights: np.ndarray) -> np.ndarray:
            counts = []
            for bins, width in zip(columns, self.widths, strict=True):
                cells = bins.astype(np.intp).clip(0, width - 1) * n_groups + group
                counts.append(tally(cells, weights[0], width * n_groups))
            return np.concatenate(counts)

        return Shares(ones(len(part)), self.bound, add_up)


@dataclass(frozen=True)
class Cells:
    """One feature's cells. Cell 0 is for gaps, and a category's cell 1 for all rare ones."""

    column: Column
    singles: np.ndarray  # a number's special codes, or a category's common buckets

    @property
    def is_category(self) -> bool:
        return self.column.edges is None

    @property
    def width(self) -> int:
        return 2 + len(self.singles if self.column.edges is None else self.column.edges)

    @property
    def joinable(self) -> np.ndarray:
        """The cells that may share a bin with others."""
        if self.column.edges is None:
            return np.arange(2, self.width)
        return np.r_[1, 2 + np.flatnonzero(~np.isin(self.column.edges, self.singles))]

    def steps(self, heights: np.ndarray) -> Steps:
        levels = heights[: self.width]
        if self.column.edges is None:
            return Steps(NO_VALUES, self.singles, levels)
        return Steps.of(Curve(self.column.feature, self.column.edges, levels, 0 * levels))


def agree_on_cells(
    training: Training, settings: ScorecardSettings, *, most_edges: int, spend: float
) -> list[Cells]:
    """They follow from counts that do not look at the label."""
    schema = training.federation.terms.schema
    numbers, categories = (training.features(categories=c) for c in (False, True))
    a_table = spend / ((PRIVATE_ROUNDS + 1) * len(numbers) + len(categories))
    sketches = sketch_numbers(training, spend=a_table * PRIVATE_ROUNDS * len(numbers))
    found = find_codes(training, numbers, spend=a_table * len(numbers))
    buckets = count_buckets(training, spend=a_table * len(categories))

    declared, cells = settings.declared_codes(schema), []
    for sketch in sketches:
        is_date = schema.features[sketch.feature].kind == "date"
        codes = np.union1d(
            declared[sketch.feature], NO_VALUES if is_date else found[sketch.feature]
        )
        cells.append(_number_cells(sketch, codes, most_edges, whole=is_date))
    cells += [_category_cells(feature, counts) for feature, counts in buckets.items()]
    training.federation.tell(Bin(columns=tuple(each.column for each in cells)))
    return cells


def count_labels(
    training: Training, cells: list[Cells], *, spend: float
) -> tuple[list[np.ndarray], float]:
    """Each column's (n_cells, n_folds, 2) counts, and their noise. A private run has one fold."""
    widths, n_folds = tuple(each.width for each in cells), 1 if training.private else FOLDS
    counts, noise = training.ask(
        BinLabels(widths=widths, n_folds=n_folds, seed=training.seed, spend=spend)  # type: ignore[arg-type]
    )
    return np.split(counts.reshape(-1, n_folds, 2), np.cumsum(widths)[:-1]), noise


def _number_cells(sketch: Sketch, codes: np.ndarray, most_edges: int, *, whole: bool) -> Cells:
    edges = round_edges(sketch, most_edges)
    edges = edges_around(codes, np.ceil(edges) if whole else edges)
    return Cells(Column(feature=sketch.feature, edges=edges), codes)


def _category_cells(feature: int, counts: np.ndarray) -> Cells:
    common = np.sort(commonest(counts, BINS - 2, fewest_rows=_FEWEST_ROWS))
    return Cells(Column(feature=feature, ranking=own_bins(common)), common.astype(np.float32))
