"""Cutting the table once: the test rows, and the folds among the others."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ringfence.data.preparation import FileSummary
from ringfence.errors import RingfenceError
from ringfence.learn.imbalance import Recipe, Strategy, recipe
from ringfence.workflows.compare.engine import Engine
from ringfence.workflows.compare.options import Options
from ringfence.workflows.compare.profile import count_labels, sample_without_features
from ringfence.workflows.compare.split import Selection, Split

_FEWEST = 3  # of each label: one to train on, one to validate and one to test


class Counted(NamedTuple):
    selection: Selection
    negatives: int
    positives: int

    @property
    def rarer(self) -> int:
        return min(self.negatives, self.positives)

    def recipe(self, strategy: Strategy) -> Recipe:
        return recipe(strategy, self.negatives, self.positives)

    def changed_by(self, strategy: Strategy) -> bool:
        return self.recipe(strategy) != self.recipe("none")


class Fold(NamedTuple):
    training: Counted
    validation: Counted


class Layout(NamedTuple):
    folds: list[Fold]  # every cell is fitted on the first; by time, that is the latest
    untested: Counted  # all that a model may learn from
    test: Counted


def lay_out(engine: Engine, summary: FileSummary, options: Options) -> Layout:
    _require_enough(summary)
    split, delay = _split(engine, summary, options), options.roles.label_delay
    last = len(split.cuts[0])

    def counted(selection: Selection) -> Counted:
        return Counted(selection, *engine.total(partial(count_labels, selection)).tolist())

    def fold(part: int) -> Fold:
        held_out = Selection(split, (part,), _known_by(split, last, delay))
        return Fold(counted(_training_for(split, part, delay)), counted(held_out))

    cut = [fold(part) for part in reversed(range(split.by_time, last))]
    folds = [fold for fold in cut if fold.training.rarer and fold.validation.rarer]
    test = counted(Selection(split, (last,)))
    if not folds or not test.rarer:
        others = ", a shorter --label-delay" * bool(delay) + ", --split random"
        remedy = f"Use more rows{others if split.by_time else ''} or another --test."
        raise RingfenceError(
            f"The {'test' if folds else 'training or validation'} rows would hold only one label, "
            f"so no model could be judged. {remedy}"
        )
    return Layout(folds, counted(_training_for(split, last, delay)), test)


def _require_enough(summary: FileSummary) -> None:
    negatives = summary.rows - summary.positives
    if min(negatives, summary.positives) < _FEWEST:
        raise RingfenceError(
            f"A comparison needs {_FEWEST} positive and {_FEWEST} negative rows, to train, "
            f"validate and test on. The table has {summary.positives:,} and {negatives:,}. "
            "Check --label and --positive, or add rows."
        )


def _split(engine: Engine, summary: FileSummary, options: Options) -> Split:
    line = Split(by_time=options.split == "time", seed=options.seed, cuts=((), ()))

    def positions(*labels: int) -> np.ndarray:
        return np.sort(line.positions(engine.total(partial(sample_without_features, labels)).rows))

    n_folds = options.n_folds
    if line.by_time:  # the earliest part is only ever trained on
        cuts = _cuts(positions(0, 1), n_folds + 1, options.test)
        return replace(line, cuts=(cuts, cuts))
    rare = int(2 * summary.positives <= summary.rows)
    of_rare = np.unique(positions(rare))
    if len(of_rare) < _FEWEST:
        raise RingfenceError(
            f"An account's rows stay together, and the rarer label is in only {len(of_rare)} "
            f"of the accounts. A comparison needs {_FEWEST}. Add rows, or do without --account."
        )
    n_folds = min(n_folds, _n_untested(len(of_rare), options.test))
    cuts = _cuts(of_rare, n_folds, options.test)
    # Each label is cut by itself, unless that would part an account's rows.
    common = cuts if options.roles.account else _cuts(positions(1 - rare), n_folds, options.test)
    return replace(line, cuts=(common, cuts) if rare else (cuts, common))


def _n_untested(n_rows: int, test: float) -> int:
    return min(max(round(n_rows * (1 - test)), 2), n_rows - 1)


def _cuts(positions: np.ndarray, n_parts: int, test: float) -> tuple[float, ...]:
    """Where each of `n_parts` even parts ends. What follows the last is the test."""
    ends = np.ceil(np.arange(1, n_parts + 1) * _n_untested(len(positions), test) / n_parts)
    at = ends.astype(np.intp)
    return tuple(((positions[at - 1] + positions[at]) / 2).tolist())


def _training_for(split: Split, part: int, delay: float) -> Selection:
    """The rows that a model may learn from, if it is to be judged on `part`."""
    others = range(part if split.by_time else len(split.cuts[0]))
    return Selection(split, tuple(p for p in others if p != part), _known_by(split, part, delay))


def _known_by(split: Split, part: int, delay: float) -> float:
    """Rows before this time have their labels when `part` begins."""
    return split.cuts[0][part - 1] - delay if split.by_time else math.inf
