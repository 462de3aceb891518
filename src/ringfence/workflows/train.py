"""`ringfence train`: the shared model, each bank's own, and the report."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from ringfence.bank.liars import Lie, Rehearsal
from ringfence.data.roles import RoleOptions, as_words, resolve_roles
from ringfence.errors import RingfenceError
from ringfence.federation.rules import Rule
from ringfence.learn.catalog import ALGORITHMS
from ringfence.learn.imbalance import Strategy
from ringfence.learn.neural.task import require_device
from ringfence.learn.thresholds import Tuning
from ringfence.models.model import Edges, Model
from ringfence.models.record import Goal
from ringfence.privacy.ledger import Ledger
from ringfence.workflows.graphs import with_graph_roles
from ringfence.workflows.intake import take_in
from ringfence.workflows.on_spark import require_sums_suffice, spark_intake
from ringfence.workflows.plan import (
    Plan,
    Progress,
    choose_budget,
    no_progress,
    parse_moment,
    parse_period,
)
from ringfence.workflows.resuming import SEEN_BEFORE, packed_start
from ringfence.workflows.run import Run, run_in_process
from ringfence.workflows.sources import Mappings, Sources, named_sources

LEDGER_NAME = "ledger.db"


def train(
    banks: Sources,
    *,
    out: str | PathLike[str] | None = None,
    model: str = "trees",
    settings: Mapping[str, Any] | None = None,
    device: str = "cpu",
    edges: "Mapping[str, Edges] | Edges" = None,
    mapping: Mappings = None,
    link: str | Sequence[str] = (),
    start: Model | str | PathLike[str] | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    exact: bool = False,
    colluders: int = 1,
    aggregate: Rule = "sum",
    faulty: int | None = None,
    liars: str | Sequence[str] | None = None,
    lie: Lie | None = None,
    period: str | None = None,
    test_from: str | float | None = None,
    imbalance: Strategy = "none",
    drop_shifted: bool = False,
    tune: Goal = "f1",
    alert_budget: float = 0.01,
    review_cost: float = 5.0,
    compare: bool = True,
    simulate_banks: int | None = None,
    spark: Any = None,
    seed: int = 0,
    notes: Sequence[str] = (),
    progress: Progress = no_progress,
    **columns: Unpack[RoleOptions],
) -> Run:
    """Train one model across banks, and give each bank its own blend of it.

    `banks` maps names to frames or files, or lists files. The keywords are the options of
    `ringfence train`. With `out`, the models, the report and the ledger are written there.
    `notes` are shown at the top of the report. `spark` is a master or a `SparkSession`, and with it
    a bank may also be a folder, a pattern or a Spark DataFrame.

    >>> run = ringfence.train({"north": north, "south": south}, label="is_fraud")
    >>> run.models["north"].predict_proba(new_rows)[:, 1]
    """
    links = as_words("link", link)
    roles = with_graph_roles(resolve_roles(**columns), links, named_sources(banks).values())
    plan = Plan(
        roles=roles,
        model=model,
        budget=choose_budget(epsilon=epsilon, delta=delta, exact=exact),
        colluders=colluders,
        rule=aggregate,
        faulty=faulty,
        period=parse_period(period, roles),
        tuning=Tuning(goal=tune, alert_budget=alert_budget, review_cost=review_cost),
        seed=seed,
        settings=dict(settings or {}),
        device=device,
        links=links,
        imbalance=imbalance,
        test_from=parse_moment(test_from, roles, "--test-from"),
        drop_shifted=drop_shifted,
    )
    if spark is not None:
        require_sums_suffice(
            plan, link=links, edges=edges, liars=liars or lie, simulate_banks=simulate_banks
        )
    if ALGORITHMS[model].neural:
        require_device(device)
    rehearsal = _rehearsal(liars, lie)
    if rehearsal and getattr(plan.checked_settings(), "bank_share", 1) < 1:
        raise RingfenceError("A rehearsal needs every liar in every round. Leave bank_share at 1.")
    ledger = None if out is None else ledger_in(Path(out))
    with (
        nullcontext(take_in(banks, plan, simulate_banks, progress, edges, mapping))
        if spark is None
        else spark_intake().take_in(spark, banks, plan, progress, mapping)
    ) as intake:
        if start is not None:
            plan = replace(plan, start=packed_start(start, plan, intake.schema, len(intake.rows)))
            intake.notes.append(SEEN_BEFORE)
        intake.notes[:0] = [*notes, *_rehearsal_notes(rehearsal, intake.rows)]
        run = run_in_process(intake, plan, rehearsal, ledger, progress, compare=compare)
    if out is not None:
        intake.notes.extend(_left_from_earlier_runs(Path(out), run))
        run.save(out)
    return run


def ledger_in(out: Path) -> Ledger:
    if out.exists() and not out.is_dir():
        raise RingfenceError(f"--out names a folder, but {out} is a file. Choose another name.")
    ledger = Ledger(out / LEDGER_NAME)
    ledger.debits()  # a damaged ledger is refused before any work
    return ledger


def _rehearsal(liars: str | Sequence[str] | None, lie: Lie | None) -> Rehearsal | None:
    if liars is None and lie is None:
        return None
    names = liars.split(",") if isinstance(liars, str) else liars or ()
    return Rehearsal(tuple(dict.fromkeys(name.strip() for name in names)), lie or "flip-signs")


def _rehearsal_notes(rehearsal: Rehearsal | None, banks: Collection[str]) -> list[str]:
    if rehearsal is None:
        return []
    if len(banks) < 2 or not set(rehearsal.liars) <= set(banks):
        raise RingfenceError(f"--liars must name some of several banks: {', '.join(banks)}.")
    return [f"A rehearsal: {', '.join(rehearsal.liars)} lied on purpose ({rehearsal.lie})."]


def _left_from_earlier_runs(out: Path, run: Run) -> list[str]:
    written = {*run.models, *(["shared"] if run.shared else [])}
    stale = ", ".join(sorted(p.name for p in out.glob("*.model") if p.stem not in written))
    return [f"These files are from an earlier run, not from this one: {stale}."] if stale else []
