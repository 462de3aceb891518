"""A training run's settings, checked before any work is done."""

import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ringfence.data.graph.averages import with_relations
from ringfence.data.roles import Roles
from ringfence.data.schema import Relations, Schema
from ringfence.data.values import WrongTypeError, read_time
from ringfence.errors import RingfenceError
from ringfence.federation.rules import RULES, Rule, most_faulty, require_quorum
from ringfence.federation.terms import Terms
from ringfence.learn.catalog import ALGORITHMS, private_learner, require_algorithm
from ringfence.learn.imbalance import Strategy, require_strategy
from ringfence.learn.settings import Settings
from ringfence.learn.shift.detection import require_testable
from ringfence.learn.thresholds import Tuning
from ringfence.privacy.accounting import Budget
from ringfence.privacy.spending import Period

# Told of a task, the steps done, and the steps in all.
Progress = Callable[[str, int, int], None]


def no_progress(task: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Plan:
    roles: Roles
    model: str = "trees"
    budget: Budget | None = field(default_factory=Budget)
    colluders: int = 1
    rule: Rule = "sum"
    faulty: int | None = None  # by default, 30% of the banks
    period: Period | None = None
    tuning: Tuning = field(default_factory=Tuning)
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)  # the model's own, as they were given
    device: str = "cpu"
    links: tuple[str, ...] = ()  # the columns that link rows
    relations: tuple[str, ...] = ()  # the kinds of edge in the banks' edge files
    start: bytes | None = None  # a network to go on from, packed
    imbalance: Strategy = "none"
    test_from: float | None = None  # rows from this time on are only tested on
    drop_shifted: bool = False
    shifted: tuple[int, ...] | None = None  # the features to drop, once the test has found them

    def __post_init__(self) -> None:
        require_algorithm(self.model)
        self.checked_settings()
        self._require_fitting_strategy()
        if self.device not in ("cpu", "cuda"):
            raise RingfenceError(f"--device must be cpu or cuda, not {self.device!r}.")
        if self.device != "cpu" and not ALGORITHMS[self.model].neural:
            raise RingfenceError(f"Only neural models use a GPU. Drop --device for {self.model}.")
        if self.relations and self.roles.id is None:
            raise RingfenceError("Edges find their rows by id. Name that column with --id.")
        if self.roles.label is None:
            raise RingfenceError("Name the column to predict with --label, or in --config.")
        if self.tuning.goal == "money" and self.roles.amount is None:
            raise RingfenceError("--tune money needs the amounts. Name their column with --amount.")
        if self.period is not None and self.roles.time is None:
            raise RingfenceError("--period needs the rows' times. Name their column with --time.")
        if self.test_from is not None and self.roles.time is None:
            raise RingfenceError(
                "--test-from needs the rows' times. Name their column with --time."
            )
        if self.drop_shifted and self.rule != "sum":
            raise RingfenceError(
                "With --drop-shifted, one lying bank could have every column dropped, which "
                "--aggregate cannot prevent. Run `ringfence shift`, and use --ignore."
            )
        if self.rule not in RULES:
            raise RingfenceError(
                f"--aggregate must be one of {', '.join(RULES)}, not {self.rule!r}."
            )
        if self.faulty is not None and (self.faulty < 1 or self.rule == "sum"):
            raise RingfenceError("--faulty must be 1 or more, and needs a robust --aggregate rule.")
        if self.colluders < 0:
            raise RingfenceError(f"--colluders must be 0 or more, got {self.colluders}.")
        if not 0 <= self.seed < 2**63:
            raise RingfenceError(f"--seed must be a whole number from 0 up, got {self.seed}.")

    def checked_settings(self) -> Settings:
        return ALGORITHMS[self.model].settings.of(self.settings, self.model)

    @property
    def depends_on_holders(self) -> bool:
        """Whether an exact run's model changes with the way that rows are dealt to banks."""
        averaged = ALGORITHMS[self.model].neural or self.checked_settings().trains_locally
        return averaged or self.imbalance in ("smote", "hybrid")

    def _require_fitting_strategy(self) -> None:
        require_strategy(self.imbalance)
        algorithm = ALGORITHMS[self.model]
        if self.imbalance != "none" and algorithm.neural and algorithm.private is None:
            raise RingfenceError(
                f"{self.model} learns from each row's neighbours, and resampling would change "
                "them. Leave out --imbalance, or choose another model."
            )
        if self.imbalance != "none" and self.rule != "sum":
            raise RingfenceError(
                "A robust rule compares banks by their rows, and after resampling an honest bank "
                "with many positives would look like a liar. Drop --imbalance or --aggregate."
            )

    def require_guarantee(self, n_banks: int) -> None:
        """One bank alone shares nothing, and so needs none."""
        if self.drop_shifted:
            require_testable(n_banks)
        if self.budget is None or n_banks < 2:
            return
        private_learner(self.model, self.checked_settings())
        if self.imbalance not in ("none", "undersample"):
            raise RingfenceError(
                f"With --imbalance {self.imbalance}, one row would count many times, and ε would "
                "not hold. Use undersample, or add --exact."
            )

    def with_graph(self, schema: Schema) -> Schema:
        needs_graph = ALGORITHMS[self.model].needs_graph
        if needs_graph and not self.links + self.relations:
            raise RingfenceError(
                f"{self.model} needs a graph. Give --edges, a .mat file, or the columns that link "
                "rows, as in --link card,device."
            )
        relations = Relations(links=self.links, edges=self.relations, averages=not needs_graph)
        return with_relations(schema, relations)

    def terms(self, banks: Iterable[str], schema: Schema) -> Terms:
        """The terms of a new run."""
        roster, faulty = tuple(sorted(banks)), 0
        self.require_guarantee(len(roster))
        self.checked_settings().check(schema)
        if self.rule != "sum":
            usual = min(len(roster) * 3 // 10, most_faulty(self.rule, len(roster)))
            faulty = self.faulty or max(usual, 1)
            require_quorum(self.rule, n_banks=len(roster), faulty=faulty)
        return Terms(
            run=secrets.token_hex(8),
            banks=roster,
            schema=schema,
            budget=self.budget,
            colluders=self.colluders,
            period=self.period,
            test_from=self.test_from,
            rule=self.rule,
            faulty=faulty,
        )


def choose_budget(*, epsilon: float | None, delta: float | None, exact: bool) -> Budget | None:
    given = {name: v for name, v in (("epsilon", epsilon), ("delta", delta)) if v is not None}
    if exact and given:
        raise RingfenceError("--exact adds no noise, so it has no ε or δ. Give one or the other.")
    return None if exact else Budget(**given)


def parse_period(text: str | None, roles: Roles, option: str = "--period") -> Period | None:
    """From `START..END`, where END is the first moment left out."""
    if text is None:
        return None
    try:
        start, end = (read_time(part.strip(), roles.time_unit) for part in text.split(".."))
    except (ValueError, WrongTypeError):
        start = end = math.nan
    if not start < end:
        raise RingfenceError(
            f"{option} must be two times in order, such as 2024-01-01..2024-04-01. Got {text!r}."
        )
    return start, end


def parse_moment(text: str | float | None, roles: Roles, option: str) -> float | None:
    if text is None:
        return None
    try:
        start = read_time(text, roles.time_unit)
    except (ValueError, WrongTypeError):
        start = math.nan
    if math.isnan(start):
        raise RingfenceError(f"{option} must be a time, such as 2024-07-01. Got {text!r}.")
    return start
