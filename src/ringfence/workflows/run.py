"""One training run over all banks' rows in this process, and what it leaves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import msgspec

from ringfence.bank.in_process import InProcess
from ringfence.bank.liars import Rehearsal
from ringfence.data.rows import Rows
from ringfence.files import write_together
from ringfence.kernels import threaded
from ringfence.learn.blending import Blended, Candidate
from ringfence.learn.fitting import Fitted
from ringfence.models.model import Model
from ringfence.privacy.ledger import Answered, Ledger
from ringfence.workflows import comparison, trials
from ringfence.workflows.fitting import (
    fit_alone,
    fit_shared,
    join,
    own_model,
    shared_model,
    watching,
)
from ringfence.workflows.intake import Intake
from ringfence.workflows.plan import Plan, Progress
from ringfence.workflows.report import Report, build_report
from ringfence.workflows.report_page import render_report
from ringfence.workflows.rivals import Contestants, Rivals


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
        write_together(Path(out), files)


def run_in_process(
    intake: Intake,
    plan: Plan,
    rehearsal: Rehearsal | None,
    ledger: Ledger | None,
    progress: Progress,
    *,
    compare: bool,
) -> Run:
    terms = plan.terms(intake.rows, intake.schema)
    if (dated := trials.from_date(intake.rows, terms)) is not None:
        dated.require_rows()
    banks = dated.taught if dated else intake.rows
    own = _fit_each(banks, intake, plan, progress)
    contestants: Contestants = {bank: {"alone": model} for bank, model in own.items()}
    shared, answered = None, list[Answered]()
    if len(banks) > 1:
        runner = InProcess(intake.spread or banks, terms, rehearsal)
        with runner.charged_to(ledger):
            found = fit_shared(runner.federation, plan, watching(progress, "Training together"))
        progress("Training together", 1, 1)
        if shift := found.shift:
            plan = replace(plan, shifted=tuple(shift.dropped_features))
            after = f", and of {shift.auc_after:.2f} without the dropped columns"
            intake.notes.append(
                f"A model could tell the banks apart with an AUC of {shift.auc_before:.2f}"
                f"{after if shift.dropped else ''}. `ringfence shift` shows more."
            )
        shared, answered = shared_model(found, terms.schema, plan), runner.answered[terms.banks[0]]
        for bank, margins in runner.margins().items():
            personal = runner.personal(bank, shared.blend)
            own[bank] = join(banks[bank], own[bank], Candidate(personal, margins), plan, terms)
            contestants[bank]["federated"] = own[bank]
            contestants[bank]["shared"] = Fitted(personal, shared.threshold)
        del runner  # its bins and margins are as large as the table
    models = {bank: own_model(bank, own[bank], shared, terms, plan, intake) for bank in own}
    spent = {bank: ledger.spent(bank) for bank in banks} if ledger and shared else {}
    # Rivals that learned from a sample would be no match for the models of all rows.
    compare &= not (dated and intake.is_sampled)
    if dated and compare:
        rivals = Rivals(banks, terms, plan, rehearsal, contestants)
        tested = comparison.on_later_rows(dated, rivals.models, rivals.stages)
    elif compare:
        tested = comparison.compare(banks, terms, plan, rehearsal, progress)
    else:
        tested = comparison.without_rivals(banks, contestants, dated)
    return Run(
        shared, models, lambda: build_report(intake, plan, shared, models, tested, answered, spent)
    )


def _fit_each(
    banks: Mapping[str, Rows], intake: Intake, plan: Plan, progress: Progress
) -> dict[str, Blended]:
    task, done = "Training alone", list[str]()
    watcher = watching(progress, task) if len(banks) == 1 else None

    def fit_one(bank: str) -> Blended:
        model = fit_alone(banks[bank], intake.schema, plan, watcher, intake.spread.get(bank))
        done.append(bank)
        progress(task, len(done), len(banks))
        return model

    progress(task, 0, len(banks))
    return dict(zip(banks, threaded(fit_one, list(banks)), strict=True))
