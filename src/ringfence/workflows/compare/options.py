"""A comparison's options, checked before any work is done."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from ringfence.data.roles import Roles, as_words
from ringfence.errors import RingfenceError
from ringfence.learn.imbalance import Strategy
from ringfence.learn.thresholds import Tuning
from ringfence.workflows.compare.grid import MODELS, Cell

Criterion = Literal["auc_pr", "score", "cost"]

USUAL_FOLDS = 5
MOST_FOLDS = 20


@dataclass(frozen=True, kw_only=True)
class Options:
    roles: Roles
    tuning: Tuning
    models: tuple[str, ...]
    strategies: tuple[Strategy, ...]
    split: str  # "random" or "time"
    test: float
    folds: int | None  # None cross-validates only the finalists
    rank_by: Criterion
    search: float  # seconds
    seed: int

    def __post_init__(self) -> None:
        if self.roles.label is None:
            raise RingfenceError("Name the column to predict with --label, or in --config.")
        if self.rank_by not in get_args(Criterion):
            raise RingfenceError(f"--rank-by must be auc_pr, score or cost, not {self.rank_by!r}.")
        if self.roles.amount is None and (self.tuning.goal == "money" or self.rank_by == "cost"):
            raise RingfenceError("Costs need the amounts. Name their column with --amount.")
        if self.split not in ("random", "time"):
            raise RingfenceError(f"--split must be random or time, not {self.split!r}.")
        if self.split == "time" and self.roles.time is None:
            raise RingfenceError("--split time needs the times. Name their column with --time.")
        if not 0 < self.test < 1:
            raise RingfenceError(f"--test is a share of the rows, such as 0.2. Got {self.test}.")
        if self.folds is not None and self.folds not in range(2, MOST_FOLDS + 1):
            raise RingfenceError(f"--folds must be from 2 to {MOST_FOLDS}, got {self.folds}.")
        if not 0 <= self.search < math.inf:
            raise RingfenceError(f"--search must be a duration such as 10m, got {self.search}.")
        if not 0 <= self.seed < 2**63:
            raise RingfenceError(f"--seed must be a whole number from 0 up, got {self.seed}.")

    @property
    def n_folds(self) -> int:
        return self.folds or USUAL_FOLDS

    @property
    def cells(self) -> list[Cell]:
        """Strategy by strategy, so that an engine resamples once for all models."""
        return [Cell(m, s, MODELS[m].defaults) for s in self.strategies for m in self.models]


def chosen(option: str, given: str | Sequence[str] | None, known: Collection[str]) -> Any:
    """The `known` names that were given, in their usual order. None gives them all."""
    if given is None:
        return tuple(known)
    names = {name.lower() for name in as_words(option, given)}
    if not names or names - set(known):
        unknown = ", ".join(map(repr, sorted(names - set(known)))) or "nothing"
        raise RingfenceError(f"--{option} has {unknown}. Choose from {', '.join(known)}.")
    return tuple(name for name in known if name in names)
