"""The job file: what a consortium's members have agreed to train."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from ringfence.data.formats.toml_files import read_toml
from ringfence.data.inference import declared_schema
from ringfence.data.roles import resolve_roles
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.federation.rules import Rule
from ringfence.federation.terms import Terms
from ringfence.learn.imbalance import Strategy
from ringfence.learn.shift.detection import require_testable
from ringfence.learn.thresholds import Tuning
from ringfence.models.record import Goal
from ringfence.workflows.graphs import with_graph_roles
from ringfence.workflows.plan import Plan, choose_budget, parse_moment, parse_period
from ringfence.workflows.shift.run import TASK

Seconds = Annotated[float, msgspec.Meta(gt=0, le=7 * 86400)]


class Patience(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How long to wait for a bank."""

    silence: Seconds = 30.0  # with no sign of life
    answer: Seconds = 900.0  # for one answer, while it says that it is working
    comeback: Seconds = 300.0  # for it to be started again, in an exact run


class _Training(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The options of `ringfence train`."""

    banks: tuple[str, ...] = ()
    model: str = "trees"
    settings: dict[str, Any] = {}
    device: str = "cpu"
    link: tuple[str, ...] = ()
    relations: tuple[str, ...] = ()  # the kinds of edge to read from the banks' own edge files
    epsilon: float | None = None
    delta: float | None = None
    exact: bool = False
    colluders: int = 1
    aggregate: Rule = "sum"
    faulty: int | None = None
    period: str | None = None
    test_from: Any = None  # text, a number, or one of TOML's own dates
    imbalance: Strategy = "none"
    drop_shifted: bool = False
    tune: Goal = "f1"
    alert_budget: float = 0.01
    review_cost: float = 5.0
    seed: int = 0
    start: Any = None  # only to say why it is refused


class Job(msgspec.Struct, frozen=True, kw_only=True):
    plan: Plan
    banks: tuple[str, ...]  # none named means all members
    patience: Patience
    trains: bool = True  # or else it is only a shift test

    def shift_test(self) -> "Job":
        """The test of the rows and columns that this job would train on, at the same ε."""
        plan = self.plan
        testing = Plan(
            roles=plan.roles,
            budget=plan.budget,
            colluders=plan.colluders,
            period=plan.period,
            test_from=plan.test_from,
            seed=plan.seed,
            drop_shifted=True,
        )
        return Job(plan=testing, banks=self.banks, patience=self.patience, trains=False)

    @property
    def task(self) -> str:
        return "Training together" if self.trains else TASK

    @property
    def survives_dropouts(self) -> bool:
        """Two exact sums over different banks would differ by a single bank's answer.

        A shift test is about each bank, and so needs them all.
        """
        return self.plan.budget is not None and self.trains

    @property
    def schema(self) -> Schema:
        return self.plan.with_graph(declared_schema(self.plan.roles))

    def terms(self, members: tuple[str, ...]) -> Terms:
        banks = self.banks or members
        if len(set(banks)) < max(len(banks), 2) or not set(banks) <= set(members):
            raise RingfenceError(f"A job's banks must be two or more of: {', '.join(members)}.")
        terms = self.plan.terms(banks, self.schema)
        if self.plan.drop_shifted:
            require_testable(len(banks), len(terms.shared_features))
        return terms


def read_job(path: Path) -> Job:
    try:
        return _to_job(read_toml(path))
    except (ValueError, msgspec.ValidationError) as error:
        raise RingfenceError(f"Cannot use the job file {path}: {error}") from None


def _to_job(settings: dict[str, Any]) -> Job:
    training = msgspec.convert(settings.pop("training", {}), _Training)
    if training.start is not None:
        raise RingfenceError(
            "A job cannot `start` from a model: each bank's own model would then begin with the "
            "coordinator's weights, and be no defence against them. Leave it out."
        )
    patience = msgspec.convert(settings.pop("patience", {}), Patience)
    roles = with_graph_roles(resolve_roles(None, **settings), training.link, ())
    if not roles.declared():
        raise RingfenceError('List the features under [types], as in amount = "number".')
    plan = Plan(
        roles=roles,
        model=training.model,
        budget=choose_budget(epsilon=training.epsilon, delta=training.delta, exact=training.exact),
        colluders=training.colluders,
        rule=training.aggregate,
        faulty=training.faulty,
        period=parse_period(training.period, roles),
        tuning=Tuning(
            goal=training.tune, alert_budget=training.alert_budget, review_cost=training.review_cost
        ),
        seed=training.seed,
        settings=training.settings,
        device=training.device,
        links=training.link,
        relations=tuple(name.casefold() for name in training.relations),
        imbalance=training.imbalance,
        test_from=parse_moment(training.test_from, roles, "test_from"),
        drop_shifted=training.drop_shifted,
    )
    return Job(plan=plan, banks=training.banks, patience=patience)
