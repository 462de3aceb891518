"""`ringfence shift`, with all banks in this process."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from ringfence.bank.in_process import InProcess
from ringfence.data.formats.reading import as_frame
from ringfence.data.roles import RoleOptions, resolve_roles
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.federation.protocol import Federation
from ringfence.learn.shift.detection import STAGES, find_shift, require_testable
from ringfence.learn.shift.findings import Findings
from ringfence.learn.training import Training
from ringfence.privacy.ledger import Ledger
from ringfence.workflows.intake import Intake, take_in
from ringfence.workflows.plan import Plan, Progress, choose_budget, no_progress, parse_period
from ringfence.workflows.shift.naming import Values, values_seen
from ringfence.workflows.shift.periods import Periods
from ringfence.workflows.shift.report import ShiftReport, build_report
from ringfence.workflows.sources import Mappings, Sources, named_sources
from ringfence.workflows.train import ledger_in

TASK = "Telling them apart"


def shift(
    banks: Sources,
    *,
    out: str | PathLike[str] | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    exact: bool = False,
    colluders: int = 1,
    period: str | None = None,
    against: str | None = None,
    since: str | float | None = None,
    mapping: Mappings = None,
    seed: int = 0,
    progress: Progress = no_progress,
    **columns: Unpack[RoleOptions],
) -> ShiftReport:
    """Test whether banks, or two periods of one bank, can be told apart, and by which features.

    `banks` maps names to frames or files, or lists files. The keywords are the options of
    `ringfence shift`. With `out`, the report and the ledger are written there.

    >>> found = ringfence.shift({"north": north, "south": south}, label="default")
    >>> found.auc_before, found.dropped, found.auc_after
    >>> ringfence.shift(loans, label="default", time="issued", since="2024-07-01")
    """
    roles, named = resolve_roles(**columns), named_sources(banks)
    budget = choose_budget(epsilon=epsilon, delta=delta, exact=exact)
    plan = Plan(roles=roles, budget=budget, colluders=colluders, seed=seed)
    if len(named) == 1:
        periods = Periods.parse(roles, period=period, against=against, since=since)
    elif since is not None or against is not None:
        raise RingfenceError(
            "--since and --against compare two periods of one file. Give just one."
        )
    else:
        require_testable(len(named))
        periods, plan = None, replace(plan, period=parse_period(period, roles))
    ledger = None if out is None else ledger_in(Path(out))

    frames = {bank: as_frame(source) for bank, source in named.items()}
    intake = take_in(frames, plan, None, progress, mapping=mapping, keep_unlabelled=bool(periods))
    values = values_seen(frames, intake)
    del frames
    if periods is None:
        report = _compare(intake.rows, intake, plan, values, ledger, progress)
    else:
        if epsilon is not None or delta is not None:
            intake.notes.append("With one file nothing leaves the bank, so no noise was added.")
        sides = periods.split(*intake.rows.values())
        report = _compare(sides, intake, replace(plan, budget=None), values, None, progress)
    if out is not None:
        report.save(out)
    return report


def compare_banks(
    federation: Federation, plan: Plan, progress: Progress, left_out: tuple[int, ...] = ()
) -> Findings:
    """The coordinator's whole part, the same over any runner."""
    training = Training(federation=federation, seed=plan.seed, left_out=left_out)
    return find_shift(training, watch=lambda done: progress(TASK, done, STAGES))


def _compare(
    sides: Mapping[str, Rows],
    intake: Intake,
    plan: Plan,
    values: Values,
    ledger: Ledger | None,
    progress: Progress,
) -> ShiftReport:
    terms = plan.terms(sides, intake.schema)
    require_testable(len(sides), len(terms.shared_features))
    # Periods are cut by the clock, so of course it tells them apart.
    clock = (i for i, feature in enumerate(terms.schema.features) if feature.source == "clock")
    left_out = tuple(clock) if len(intake.rows) == 1 else ()
    runner = InProcess(sides, terms)
    with runner.charged_to(ledger):
        findings = compare_banks(runner.federation, plan, progress, left_out)
    return build_report(findings, terms, runner.answered[terms.banks[0]], intake, values)
