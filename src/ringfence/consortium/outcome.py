"""What a bank keeps from a run: the shared model, its own model and its own report."""

from pathlib import Path

import msgspec
import numpy as np

from ringfence.bank.holdings import RowSource
from ringfence.errors import FederationError
from ringfence.federation.terms import Terms
from ringfence.models.model import Model
from ringfence.privacy.ledger import Ledger
from ringfence.workflows.comparison import without_rivals
from ringfence.workflows.fitting import fit_alone, join, own_model, protection_of
from ringfence.workflows.intake import Intake
from ringfence.workflows.plan import Plan
from ringfence.workflows.report import build_report
from ringfence.workflows.run import Run
from ringfence.workflows.trials import from_date


def keep_outcome(
    shared_model: bytes,
    terms: Terms,
    plan: Plan,
    intake: Intake,
    holdings: RowSource,
    ledger: Ledger,
    out: Path,
) -> Path:
    """Write to a folder named after the run, and point `out/latest` at it."""
    dated = from_date(intake.rows, terms)
    ((bank, rows),) = (dated.taught if dated else intake.rows).items()
    shared = _verified(Model.from_bytes(shared_model, "The shared model"), terms)
    folder = out / terms.run
    shared.save(folder / "shared.model")

    personal = holdings.personal(shared.blend)
    margins = _vouched(holdings.margins(), personal.margins(rows.features, rows.around))
    alone = fit_alone(rows, terms.schema, plan, spread=intake.spread.get(bank))
    blended = join(
        rows, alone, personal, margins, plan, terms.schema, private=terms.budget is not None
    )
    mapping = intake.mappings.get(bank)
    models = {
        bank: own_model(bank, blended, shared, terms, plan, intake.names[bank]).with_mapping(
            mapping
        )
    }
    tested = without_rivals({bank: rows}, {bank: {"alone": alone, "federated": blended}}, dated)
    asked, spent = ledger.answers(terms.run, bank), {bank: ledger.spent(bank)}
    Run(
        shared, models, lambda: build_report(intake, plan, shared, models, tested, asked, spent)
    ).save(folder)

    link = out / f".{terms.run}.latest"
    link.unlink(missing_ok=True)
    link.symlink_to(terms.run, target_is_directory=True)
    link.replace(out / "latest")
    return folder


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
