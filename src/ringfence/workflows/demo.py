"""`ringfence demo`: ten simulated banks train together."""

from pathlib import Path

from ringfence.data.formats.writing import write_table
from ringfence.data.simulator import ROLES, simulate
from ringfence.workflows.plan import Progress, no_progress
from ringfence.workflows.run import Run
from ringfence.workflows.train import train

SIMULATED = "All payments here are simulated. The figures say nothing of real banks."


def demo(out: Path, *, seed: int = 0, progress: Progress = no_progress) -> Run:
    """The banks range from hundreds of known frauds to about twenty, and ε protects each row."""
    payments = simulate(n_payments=60_000, days=30, seed=seed).drop("account", "counterparty")
    banks = {bank: payments.filter(bank=bank) for bank in payments["bank"].unique().sort()}
    for bank, frame in banks.items():  # for trying the other commands on
        write_table(frame, out / "banks" / f"{bank}.csv")
    return train(
        banks,
        out=out,
        label=ROLES.label,
        id=ROLES.id,
        time=ROLES.time,
        amount=ROLES.amount,
        ignore=ROLES.ignore,
        seed=seed,
        notes=[SIMULATED],
        progress=progress,
    )
