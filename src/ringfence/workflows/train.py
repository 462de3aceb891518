"""`ringfence train`: the shared model, each bank's own, and the report."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import msgspec

from ringfence.bank.in_process import InProcess
from ringfence.bank.liars import Lie, Rehearsal
from ringfence.data.roles import RoleOptions, as_words, resolve_roles
from ringfence.errors import RingfenceError
from ringfence.federation.rules import Rule
from ringfence.files import replacing
from ringfence.kernels import threaded
from ringfence.learn.blending import Blended
from ringfence.learn.catalog import ALGORITHMS
from ringfence.learn.neural.task import require_device
from ringfence.learn.thresholds import Tuning
from ringfence.models.model import Edges, Model
from ringfence.models.record import Goal
from ringfence.privacy.ledger import Answered, Ledger
from ringfence.workflows import comparison
from ringfence.workflows.fitting import (
    fit_alone,
    fit_shared,
    join,
    own_model,
    shared_model,
    watching,
)
from ringfence.workflows.graphs import with_graph_roles
from ringfence.workflows.intake import Intake, Sources, named_sources, take_in
from ringfence.workflows.plan import Plan, Progress, choose_budget, no_progress, parse_period
from ringfence.workflows.report import Report, build_report
from ringfence.workflows.report_page import render_report
from ringfence.workflows.resuming import packed_start

LEDGER_NAME = "ledger.db"


@dataclass
class Run:
    shared: Model | None  # None with one bank, as nothing was shared
    models: dict[str, Model]  # each bank's own; confidential
    _build_report: Callable[[], Report]

    @cached_property
    def report(self) -> Report:
        return self._build_report()

    def save(self, out: str | PathLike[str]) -> None:
        """Write the models and the report. No file is replaced until all are ready."""
        models = self.models | ({"shared": self.shared} if self.shared else {})
        files = {f"{name}.model": model.to_bytes() for name, model in models.items()}
        files["report.json"] = msgspec.json.encode(self.report)
        files["report.html"] = render_report(self.report).encode()
        with ExitStack() as pending:
            for name, data in files.items():
                pending.enter_context(replacing(Path(out, name))).write_bytes(data)


def train(
    banks: Sources,
    *,
    out: str | PathLike[str] | None = None,
    model: str = "trees",
    settings: Mapping[str, Any] | None = None,
    device: str = "cpu",
    edges: "Mapping[str, Edges] | Edges" = None,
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
    tune: Goal = "f1",
    alert_budget: float = 0.01,
    review_cost: float = 5.0,
    compare: bool = True,
    simulate_banks: int | None = None,
    seed: int = 0,
    notes: Sequence[str] = (),
    progress: Progress = no_progress,
    **columns: Unpack[RoleOptions],
) -> Run:
    """Train one model across banks, and give each bank its own blend of it.

    `banks` maps names to frames or files, or lists files. The keywords are the options of
    `ringfence train`. With `out`, the models, the report and the ledger are written there.
    `notes` are shown at the top of the report.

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
    )
    if ALGORITHMS[model].neural:
        require_device(device)
    rehearsal = _rehearsal(liars, lie)
    if rehearsal and getattr(plan.checked_settings(), "bank_share", 1) < 1:
        raise RingfenceError("A rehearsal needs every liar in every round. Leave bank_share at 1.")
    ledger = None if out is None else _ledger_in(Path(out))
    intake = take_in(banks, plan, simulate_banks, progress, edges)
    if start is not None:
        plan = replace(plan, start=packed_start(start, plan, intake.schema, len(intake.rows)))
    intake.notes[:0] = [*notes, *_rehearsal_notes(rehearsal, intake.rows)]
    run = _run(intake, plan, rehearsal, ledger, progress, compare=compare)
    if out is not None:
        intake.notes.extend(_left_from_earlier_runs(Path(out), run))
        run.save(out)
    return run


def _ledger_in(out: Path) -> Ledger:
    if out.exists() and not out.is_dir():
        raise RingfenceError(f"--out names a folder, but {out} is a file. Choose another name.")
    ledger = Ledger(out / LEDGER_NAME)
    ledger.debits()  # a damaged ledger is refused before any work
    return ledger


def _run(
    intake: Intake,
    plan: Plan,
    rehearsal: Rehearsal | None,
    ledger: Ledger | None,
    progress: Progress,
    *,
    compare: bool,
) -> Run:
    banks = intake.rows
    terms = plan.terms(banks, intake.schema)
    contestants = {bank: {"alone": own} for bank, own in _fit_each(intake, plan, progress).items()}
    shared, answered = None, list[Answered]()
    if len(banks) > 1:
        runner = InProcess(banks, terms, rehearsal)
        with runner.charged_to(ledger):
            found = fit_shared(runner.federation, plan, watching(progress, "Training together"))
        progress("Training together", 1, 1)
        shared, answered = shared_model(found, terms.schema, plan), runner.answered[terms.banks[0]]
        for bank, margins in runner.margins().items():
            own, private = contestants[bank]["alone"], terms.budget is not None
            personal = runner.personal(bank, shared.blend)
            blended = join(banks[bank], own, personal, margins, plan, private=private)
            contestants[bank]["federated"] = blended
        del runner  # its bins and margins are as large as the table
    models = {
        bank: own_model(bank, fits.get("federated", fits["alone"]), shared, terms, plan)
        for bank, fits in contestants.items()
    }
    spent = {bank: ledger.spent(bank) for bank in banks} if ledger and shared else {}
    tested = (
        comparison.compare(banks, terms, plan, rehearsal, progress)
        if compare
        else comparison.out_of_fold(banks, contestants)
    )
    return Run(
        shared, models, lambda: build_report(intake, plan, shared, models, tested, answered, spent)
    )


def _fit_each(intake: Intake, plan: Plan, progress: Progress) -> dict[str, Blended]:
    task, done = "Training alone", list[str]()
    watcher = watching(progress, task) if len(intake.rows) == 1 else None

    def fit_one(bank: str) -> Blended:
        model = fit_alone(intake.rows[bank], intake.schema, plan, watcher)
        done.append(bank)
        progress(task, len(done), len(intake.rows))
        return model

    progress(task, 0, len(intake.rows))
    return dict(zip(intake.rows, threaded(fit_one, list(intake.rows)), strict=True))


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
