"""`ringfence demo`: ten simulated banks train together."""

from pathlib import Path

import msgspec

from ringfence.data.simulator import ROLES, simulate
from ringfence.workflows.plan import Progress, no_progress
from ringfence.workflows.train import Run, train

SIMULATED = "All payments here are simulated. The figures say nothing of real banks."


def demo(out: Path, *, seed: int = 0, progress: Progress = no_progress) -> Run:
    progress("Simulating", 0, 1)
    payments = simulate(n_payments=300_000, days=15, seed=seed)
    banks = {str(name): rows for (name,), rows in payments.sort("bank", "time").group_by("bank")}
    progress("Simulating", 1, 1)
    roles = msgspec.structs.asdict(msgspec.structs.replace(ROLES, label_delay=24 * 3600))
    banks = dict(sorted(banks.items()))
    return train(banks, out=out, seed=seed, notes=[SIMULATED], progress=progress, **roles)
