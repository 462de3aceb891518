"""One federated run of the demo. It has a process of its own, so that scoring is not held up.

The parent leaves a `Job` and the payments in a folder, and reads a `Result` from there.
"""

import os
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import polars as pl

import ringfence
from ringfence.data.hashing import identities
from ringfence.data.roles import Roles
from ringfence.metrics import Ranking
from ringfence.models.model import Model
from ringfence.privacy.accounting import Budget
from ringfence.privacy.ledger import BudgetSpentError, Ledger
from ringfence.privacy.spending import Debit
from ringfence.service.store.artifacts import Convergence

JOB, PAYMENTS, RESULT = "job.json", "payments.parquet", "result.json"
INCUMBENT, CANDIDATE, LEDGER = "incumbent.model", "candidate.model", "ledger.db"

_HELD_OUT = 5  # one account in so many is never trained on, in any run


class Job(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    roles: Roles
    epsilon: float
    cap: float
    seed: int


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """AUC-PR on the held-out accounts. The better of the two new models is the candidate."""

    rows: int
    shared: float
    blended: float
    incumbent: float | None
    convergence: Convergence

    @property
    def improves(self) -> bool:
        return self.incumbent is None or max(self.shared, self.blended) > self.incumbent


def train(folder: Path, job: Job) -> Result:
    payments, roles = pl.read_parquet(folder / PAYMENTS), job.roles
    label, held = (
        pl.col(str(roles.label)),
        pl.Series(identities(payments["account"]) % _HELD_OUT == 0),
    )
    taught = payments.with_columns(pl.when(~held).then(label))  # the others are history only
    banks = {str(name): rows for (name,), rows in taught.partition_by("bank", as_dict=True).items()}
    _debit(Ledger(folder / LEDGER), sorted(banks), job)
    run = ringfence.train(
        dict(sorted(banks.items())),
        epsilon=job.epsilon,
        seed=job.seed,
        **msgspec.structs.asdict(roles),
    )
    labels = payments.select(pl.when(held).then(label)).to_series()
    tested = labels.is_not_null().to_numpy()

    def area(model: Model) -> float:
        scores = model.predict_proba(payments)[tested, 1]
        return float(Ranking(labels.drop_nulls().to_numpy(), scores).point_areas()[0])

    blend = run.models[max(banks, key=lambda bank: banks[bank].height)]
    shared = run.shared or blend
    result = Result(
        rows=taught[str(roles.label)].count(),
        shared=area(shared),
        blended=area(blend),
        incumbent=area(ringfence.load(folder / INCUMBENT))
        if (folder / INCUMBENT).exists()
        else None,
        convergence=run.report.convergence,
    )
    (shared if result.shared >= result.blended else blend).save(folder / CANDIDATE)
    return result


def _debit(ledger: Ledger, banks: list[str], job: Job) -> None:
    """The whole run is paid for before it starts, or refused at the cap."""
    now, budget = datetime.now(UTC).isoformat(timespec="seconds"), Budget(epsilon=job.epsilon)
    run = f"demo-{job.number}"
    debits = [
        Debit(run=run, bank=bank, started=now, budget=budget, unit="account", period=None)
        for bank in banks
    ]
    ledger.debit(debits, cap=job.cap)


def _die_with_parent() -> None:
    """The parent holds the other end of standard input, which closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(folder: Path) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        result = train(folder, msgspec.json.decode((folder / JOB).read_bytes(), type=Job))
    except BudgetSpentError:
        result = None
    (folder / RESULT).write_bytes(msgspec.json.encode(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
