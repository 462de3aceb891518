"""Ten banks against pooled, tuned XGBoost: `python -m benchmarks.quality [card] [credit] [taiwan]`.

Five splits, and three draws of noise on each. Every model is scored on the split's test rows.
"""

from collections import defaultdict

import numpy as np

import ringfence
from benchmarks.common import CARD, CREDIT, TAIWAN, Lines, Table, dealt, main, tuned_xgboost


def one_split(table: Table, seed: int, found: dict[str, list[float]]) -> None:
    training, test = table.split(seed)
    banks, x = dealt(training, 10), table.matrix(test)

    def note(name: str, probabilities: np.ndarray) -> None:
        found[name].append(table.metric(test[table.label].to_numpy(), probabilities[:, 1]))

    for name, frames in (("XGBoost, pooled", [training]), ("XGBoost, alone", banks.values())):
        for frame in frames:
            note(
                name, tuned_xgboost().fit(table.matrix(frame), frame[table.label]).predict_proba(x)
            )
    for mode in ("exact", "private", "private", "private"):
        run = ringfence.train(banks, **table.roles, exact=mode == "exact", compare=False)
        note(f"{mode}, shared", run.shared.predict_proba(test))
        for model in run.models.values():
            note(f"{mode}, a bank's own", model.predict_proba(test))


def measure(table: Table) -> Lines:
    found: dict[str, list[float]] = defaultdict(list)
    for seed in range(5):
        one_split(table, seed, found)
    mean = {name: np.mean(values) for name, values in found.items()}
    pooled, alone = mean["XGBoost, pooled"], mean["XGBoost, alone"]
    for name, value in mean.items():
        closed = (value - alone) / (pooled - alone)
        yield name, f"{value:.4f}  {value / pooled:.1%} of pooled, {closed:.0%} of the gap closed"


def card() -> Lines:
    return measure(CARD)


def credit() -> Lines:
    return measure(CREDIT)


def taiwan() -> Lines:
    return measure(TAIWAN)


if __name__ == "__main__":
    main(card, credit, taiwan)
