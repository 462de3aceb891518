"""The four engines at their defaults, on simulated payments.

An engine's positives are the payments of its own kind of fraud. Its negatives are all honest
payments, every kind of look-alike among them; the other three kinds of fraud are left out.
Flagged means review or above. An engine that abstains has not flagged.
The defaults were chosen on seeds 0 and 1.

    python benchmarks/engines.py [SEED]
"""

import sys
import time

import numpy as np
import polars as pl

from ringfence.data.history import History
from ringfence.data.simulator import FRAUDS, LOOK_ALIKES, simulate
from ringfence.decide.engines import Engines

UNSEEN_SEED = 2026


def replay(payments: pl.DataFrame) -> tuple[pl.DataFrame, float, float]:
    """Each engine's flags, and the CPU microseconds a payment of history and of the engines."""
    engines = Engines.load()
    records = payments.drop("is_fraud", "scenario").to_dicts()
    History(engines.roles).observe(records[0])  # compiles
    history = History(engines.roles)
    start = time.process_time()
    values = [history.observe(record) for record in records]
    observed = time.process_time()
    flags = [
        [result.action not in (None, "approve") for result in engines.assess(*inputs).values()]
        for inputs in zip(records, values, strict=True)
    ]
    seconds = np.diff([start, observed, time.process_time()])
    frame = pl.DataFrame(flags, schema=list(engines.settings.engines), orient="row")
    return frame, *(1e6 * seconds / len(records))


def main(seed: int) -> None:
    payments = simulate(seed=seed)
    flags, history_time, engine_time = replay(payments)
    honest = payments["is_fraud"] == 0
    print(f"Simulated data, seed {seed}: {len(payments):,} payments, {honest.sum():,} honest\n")
    print("engine        frauds  look-alikes  precision  recall     F1  false positives")
    for kind in [*FRAUDS, "any"]:
        kinds = [kind] if kind in FRAUDS else list(FRAUDS)
        flagged = flags.select(pl.any_horizontal(kinds)).to_series()
        frauds, alike = (
            payments["scenario"].is_in([name for k in kinds for name in scenarios[k]])
            for scenarios in (FRAUDS, LOOK_ALIKES)
        )
        caught, mistaken = (flagged & frauds).sum(), (flagged & honest).sum()
        print(
            f"{kind:<13}{frauds.sum():>7,}{alike.sum():>13,}{caught / (caught + mistaken):>11.3f}"
            f"{caught / frauds.sum():>8.3f}{2 * caught / (caught + mistaken + frauds.sum()):>7.3f}"
            f"{mistaken / honest.sum():>17.3%}"
        )
    print(f"\nCPU time a payment: history {history_time:.0f} µs, engines {engine_time:.0f} µs")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else UNSEEN_SEED)
