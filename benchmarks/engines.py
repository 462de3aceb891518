"""The four engines at their defaults, on simulated payments.

An engine's positives are the payments of its own kind of fraud. Its negatives are all honest
payments, every kind of look-alike among them; the other three kinds of fraud are left out.
Flagged means review or above. An engine that abstains has not flagged.
The defaults were chosen on seeds 0 and 1.

    python benchmarks/engines.py [SEED...]
"""

import sys
import time
from collections.abc import Sequence

import numpy as np
import polars as pl

from ringfence.data.history import History
from ringfence.data.simulator import FRAUDS, LOOK_ALIKES, simulate
from ringfence.decide.engines import Engines

UNSEEN_SEEDS = range(101, 106)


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


def figures(payments: pl.DataFrame, flags: pl.DataFrame, kinds: list[str]) -> list[float]:
    """Frauds, look-alikes, precision, recall, F1 and false positive rate."""
    flagged, honest = flags.select(pl.any_horizontal(kinds)).to_series(), payments["is_fraud"] == 0
    frauds, alike = (
        payments["scenario"].is_in([name for kind in kinds for name in scenarios[kind]])
        for scenarios in (FRAUDS, LOOK_ALIKES)
    )
    n, caught, mistaken = frauds.sum(), (flagged & frauds).sum(), (flagged & honest).sum()
    f1 = 2 * caught / (caught + mistaken + n)
    return [n, alike.sum(), caught / (caught + mistaken), caught / n, f1, mistaken / honest.sum()]


def main(seeds: Sequence[int]) -> None:
    groups = {kind: [kind] for kind in FRAUDS} | {"any": list(FRAUDS)}
    results, times = [], []
    for seed in seeds:
        payments = simulate(seed=seed)
        flags, *microseconds = replay(payments)
        results.append([figures(payments, flags, kinds) for kinds in groups.values()])
        times.append(microseconds)
    print(f"Simulated data: means over seeds {list(seeds)}, of {len(payments):,} payments each\n")
    print("engine        frauds  look-alikes  precision  recall     F1  false positives  worst F1")
    row = "{:<13}{:>7,.0f}{:>13,.0f}{:>11.3f}{:>8.3f}{:>7.3f}{:>17.3%}{:>10.3f}"
    for name, by_seed in zip(groups, np.swapaxes(results, 0, 1), strict=True):
        print(row.format(name, *by_seed.mean(axis=0), by_seed[:, 4].min()))
    print("\nCPU a payment: history {:.0f} µs, engines {:.0f} µs".format(*np.mean(times, axis=0)))


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or UNSEEN_SEEDS)
