"""What a bank keeps from a run: the shared model, its own model and its own report."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from ringfence.bank.holdings import Holdings, RowSource
from ringfence.data.rows import Rows
from ringfence.errors import FederationError
from ringfence.federation.terms import Terms
from ringfence.learn.blending import Candidate
from ringfence.models.model import Model
from ringfence.privacy.ledger import Ledger
from ringfence.workflows.comparison import without_rivals
from ringfence.workflows.fitting import fit_alone, join, own_model, protection_of
from ringfence.workflows.intake import Intake
from ringfence.workflows.plan import Plan
from ringfence.workflows.report import build_report
from ringfence.workflows.rivals import Contestants
from ringfence.workflows.run import Run
from ringfence.workflows.trials import Trial, from_date


@dataclass(frozen=True)
class OwnSide:
    """One bank's rows in one run."""

    bank: str
    terms: Terms
    plan: Plan
    intake: Intake
    dated: Trial | None
    rows: Rows  # those to learn from
    holdings: RowSource

    @classmethod
    def of(cls, bank: str, terms: Terms, plan: Plan, intake: Intake) -> Self:
        dated = from_date(intake.rows, terms)
        rows, spread = (dated.taught if dated else intake.rows)[bank], intake.spread.get(bank)
        holdings = spread.holdings(terms) if spread else Holdings(rows, terms)
        return cls(bank, terms, plan, intake, dated, rows, holdings)

    def keep(self, shared_model: bytes, ledger: Ledger, out: Path) -> Path:
        """Write to a folder named after the run, and point `out/latest` at it."""
        shared = _verified(Model.from_bytes(shared_model, "The shared model"), self.terms)
        folder = out / self.terms.run
        shared.save(folder / "shared.model")  # first, as it is paid for and the rest may fail
        self._blended_with(shared, ledger).save(folder)
        _point(out / "latest", at=folder)
        return folder

    def _blended_with(self, shared: Model, ledger: Ledger) -> Run:
        bank, terms, plan, rows = self.bank, self.terms, self.plan, self.rows
        personal = self.holdings.personal(shared.blend)
        margins = _vouched(self.holdings.margins(), personal.margins(rows.features, rows.around))
        alone = fit_alone(rows, terms.schema, plan, spread=self.intake.spread.get(bank))
        blended = join(rows, alone, Candidate(personal, margins), plan, terms)
        models = {bank: own_model(bank, blended, shared, terms, plan, self.intake)}
        contestants: Contestants = {bank: {"alone": alone, "federated": blended}}
        tested = without_rivals({bank: rows}, contestants, self.dated)
        asked, spent = ledger.answers(terms.run, bank), {bank: ledger.spent(bank)}
        report = partial(build_report, self.intake, plan, shared, models, tested, asked, spent)
        return Run(shared, models, report)


def _point(link: Path, *, at: Path) -> None:
    scratch = link.with_name(f".{at.name}.{link.name}")
    scratch.unlink(missing_ok=True)
    scratch.symlink_to(at.name, target_is_directory=True)
    scratch.replace(link)


def _verified(shared: Model, terms: Terms) -> Model:
    claimed = msgspec.structs.replace(shared.record.protection, set_aside=(), dropped=())
    if (shared.schema, claimed) != (terms.schema, protection_of(terms)):
        raise FederationError("The shared model does not match the run's terms, and was dropped.")
    return shared


def _vouched(left_by_the_run: np.ndarray, of_the_model: np.ndarray) -> np.ndarray:
    """The run's out-of-fold margins may speak for the model only if they are like its own.

    Otherwise a coordinator could train a good model and then hand over a bad one.
    """
    if not len(of_the_model):
        return of_the_model
    alike = np.sqrt(np.mean((left_by_the_run - of_the_model) ** 2)) < of_the_model.std() * 0.75
    return left_by_the_run if alike else of_the_model
