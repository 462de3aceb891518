"""What a comparison asks of the place where the table is: this process, or a Spark cluster.

An engine does three things: it reads the table, adds up a function over its partitions, and fits
one model. The split, the scores and every metric are such sums, so they are defined once, and
what reaches the caller does not grow with the table.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.preparation import FileSummary
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.learn.imbalance import Recipe, Strategy, recipe
from ringfence.models.blend import Blend
from ringfence.models.neural.inputs import Inputs
from ringfence.workflows.compare.split import Selection

TABLE = "the table"  # its name in messages

Sum = TypeVar("Sum")  # anything with `+`


class Opened(NamedTuple):
    schema: Schema
    summary: FileSummary
    mapping: BankMapping  # as the model will remember it
    notes: list[str]  # for the report


@dataclass(frozen=True, kw_only=True)
class Job:
    """One model to fit."""

    model: str  # a key of `grid.MODELS`
    strategy: Strategy
    settings: Mapping[str, float]  # every one that `grid.MODELS` lists for the model
    rows: Selection  # the training rows, which are the only ones to resample
    negatives: int  # among those rows, before resampling
    positives: int
    inputs: Inputs  # scaled numbers, and flags for gaps and categories, learned without test rows
    seed: int

    @property
    def recipe(self) -> Recipe:
        return recipe(self.strategy, self.negatives, self.positives)

    @property
    def examples_key(self) -> Hashable:
        """The same for jobs whose resampled rows are the same."""
        return self.rows, self.strategy, self.seed


class Fit(NamedTuple):
    blend: Blend  # over the schema's features, and not yet corrected for the strategy
    ran: str  # the library and its estimator, such as "XGBoost, gbtree"
    equivalent: str | None = None  # a sentence, if the pairing had to be done in another way


class Engine(Protocol):
    name: str  # for the report, such as "Spark 4.0.1 on local[2]"

    def open(self, source: Any, roles: Roles, mapping: BankMapping) -> Opened:
        """Read the table, drop repeated and unlabelled rows, and keep the rest for what follows."""

    def total(self, measure: Callable[[Rows], Sum]) -> Sum:
        """`measure` of each partition, added up with `+`. It can be pickled, and may get 0 rows."""

    def fit(self, job: Job) -> Fit:
        """Resample or weigh the job's rows as its strategy says, and fit its model to them."""
