"""`ringfence compare`: which model to deploy on one table, and at what threshold."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Unpack

import msgspec
from filelock import FileLock, Timeout

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.agreed.mapping_file import MappingSource, read_mapping
from ringfence.data.roles import RoleOptions, parse_duration, resolve_roles
from ringfence.errors import RingfenceError
from ringfence.files import write_together
from ringfence.learn.imbalance import STRATEGIES
from ringfence.learn.thresholds import Tuning
from ringfence.models.file import Contents
from ringfence.models.model import Model, Table
from ringfence.models.record import Goal, Protection, Record
from ringfence.workflows.compare.contest import Contest, hold_contest
from ringfence.workflows.compare.embedded import Embedded
from ringfence.workflows.compare.engine import Engine, Opened
from ringfence.workflows.compare.folds import lay_out
from ringfence.workflows.compare.grid import MODELS
from ringfence.workflows.compare.options import Criterion, Options, chosen
from ringfence.workflows.compare.page import render_page
from ringfence.workflows.compare.profile import fingerprint, learn_inputs
from ringfence.workflows.compare.report import Report
from ringfence.workflows.compare.store import FOLDER, Store
from ringfence.workflows.compare.trials import Bench
from ringfence.workflows.compare.verdicts import build_report
from ringfence.workflows.on_spark import spark_engine
from ringfence.workflows.plan import Progress, no_progress
from ringfence.workflows.sources import bank_name

MODEL_NAME = "best.model"


@dataclass(frozen=True)
class Comparison:
    best: Model  # calibrated, with its tuned threshold
    report: Report

    def save(self, out: str | PathLike[str]) -> None:
        """Write the model and the report. No file is replaced until all are ready."""
        files = {
            MODEL_NAME: self.best.to_bytes(),
            "report.json": msgspec.json.encode(self.report),
            "report.html": render_page(self.report).encode(),
        }
        write_together(Path(out), files)


def compare(
    source: Table,
    *,
    out: str | PathLike[str] | None = None,
    models: str | Sequence[str] | None = None,
    strategies: str | Sequence[str] | None = None,
    split: str | None = None,
    test: float = 0.2,
    folds: int | None = None,
    rank_by: Criterion | None = None,
    search: str | float | None = None,
    tune: Goal = "f1",
    alert_budget: float = 0.01,
    review_cost: float = 5.0,
    spark: str | None = None,
    seed: int = 0,
    mapping: MappingSource = None,
    progress: Progress = no_progress,
    **columns: Unpack[RoleOptions],
) -> Comparison:
    """Fit each model under each strategy for a rare label, and choose one on validation rows.

    `source` is a frame or a path, and the keywords are the options of `ringfence compare`. With
    `out`, the winner and the report are written there, and fits already there are not repeated.

    >>> comparison = ringfence.compare("cards.csv", label="Class", out="grid")
    >>> comparison.best.predict_proba(new_rows)[:, 1]
    """
    roles = resolve_roles(**columns)
    options = Options(
        roles=roles,
        tuning=Tuning(goal=tune, alert_budget=alert_budget, review_cost=review_cost),
        models=chosen("models", models, MODELS),
        strategies=chosen("strategies", strategies, STRATEGIES),
        split=split or ("time" if roles.time else "random"),
        test=test,
        folds=folds,
        rank_by=rank_by or ("cost" if tune == "money" else "auc_pr"),
        search=parse_duration(search or 0),
        seed=seed,
    )
    own_terms = read_mapping(mapping, roles)
    with ExitStack() as held:
        folder = None if out is None else held.enter_context(_claimed(Path(out)))
        engine = Embedded() if spark is None else held.enter_context(spark_engine(spark))
        comparison = compare_on(engine, source, own_terms, options, folder, progress)
        if folder is not None:
            comparison.save(folder)
    return comparison


def compare_on(
    engine: Engine,
    source: Table,
    mapping: BankMapping,
    options: Options,
    out: Path | None,
    progress: Progress,
) -> Comparison:
    progress("Reading", 0, 1)
    opened = engine.open(source, options.roles, mapping)
    layout = lay_out(engine, opened.summary, options)
    table = version("ringfence"), engine.name, opened.schema, hex(engine.total(fingerprint))
    bench = Bench(
        engine=engine,
        store=Store(out, table),
        schema=opened.schema,
        layout=layout,
        inputs=learn_inputs(engine, opened.schema, layout.untested.selection),
        options=options,
    )
    progress("Reading", 1, 1)
    contest = hold_contest(bench, progress)
    progress("Testing", 0, 1)
    report = build_report(bench, opened, contest)
    progress("Testing", 1, 1)
    owner = bank_name(source) if isinstance(source, str | PathLike) else "bank"
    return Comparison(_as_model(contest, opened, owner), report)


def _as_model(contest: Contest, opened: Opened, owner: str) -> Model:
    cell, tuned = contest.winner.cell, contest.winner.tuned
    record = Record(
        kind=f"{cell.model}+{cell.strategy}",
        owner=owner,
        protection=Protection(mode="alone", banks=(owner,)),
        goal=contest.winner.options.tuning.goal,
        shared_weight=0.0,
    )
    blend = contest.final.blend.scaled(tuned.slope, tuned.shift)
    contents = Contents(schema=opened.schema, record=record, threshold=tuned.threshold, blend=blend)
    return Model(contents).with_mapping(opened.mapping or None)


@contextmanager
def _claimed(out: Path) -> Iterator[Path]:
    if out.exists() and not out.is_dir():
        raise RingfenceError(f"--out names a folder, but {out} is a file. Choose another name.")
    try:
        held = FileLock(out / FOLDER / "lock").acquire(blocking=False)
    except Timeout:
        raise RingfenceError(
            f"Another comparison is writing to {out}. Wait for it, or change --out."
        ) from None
    with held:
        yield out
