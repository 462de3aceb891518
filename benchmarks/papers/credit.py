"""The five experiments of the federated credit-risk paper, on Lending Club's loans.

One state is the small bank and all others the large one. Each state is one repeat: `--full` takes
all of the small ones, and otherwise `--seeds` says how many.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

import ringfence
from benchmarks.lending import LABEL, Banks, banks_of, judged, loans, small_states
from benchmarks.papers.tables import intervals, main

Rows = Iterator[Sequence[str]]

_WHERE = ("addr_state", "zip_code")  # a bank's file would hold these, and they give it away
_FEW = 0.1  # the share of the defaults that stands for "special mention"
_EXACT = {"label": LABEL, "model": "logistic", "exact": True, "compare": False}


def few_positives(full: bool, seeds: range) -> Rows:
    """Experiment I. The other bad loans count as good, as in the paper."""
    frame = loans()
    drawn = pl.Series(np.random.default_rng(0).random(frame.height) < _FEW)
    return _models(_pairs(frame.with_columns(pl.col(LABEL) * drawn), full, seeds))


def more_positives(full: bool, seeds: range) -> Rows:
    """Experiment II."""
    return _models(_pairs(loans(), full, seeds))


def shift_and_drop(full: bool, seeds: range) -> Rows:
    """Experiments III and IV, between states and then between the two halves of the year."""
    yield "Sides", "Mode", "AUC", "Controls", "Columns dropped", "AUC after the drop"
    frame = loans()
    states = [banks.taught for banks in _pairs(frame, full, seeds)]
    whole = banks_of(frame, pl.lit(False), keep=_WHERE)
    halves = [{"earlier": whole.taught["large"], "later": whole.tested["large"]}]
    without = [{bank: rows.drop(_WHERE) for bank, rows in pair.items()} for pair in states]
    for name, pairs in (("States", states), ("States, no address", without), ("Months", halves)):
        for exact in (True, False):
            found = [ringfence.shift(pair, label=LABEL, exact=exact) for pair in pairs]
            controls = (np.mean([bank.control.value for bank in f.banks]) for f in found)
            figures = [
                (f.auc_before, control, len(f.dropped), f.auc_after)
                for f, control in zip(found, controls, strict=True)
            ]
            yield name, "exact" if exact else "ε = 1", *intervals(figures)


def after_the_drop(full: bool, seeds: range) -> Rows:
    """Experiment V. As in the paper, the local model keeps every column."""
    return _models(_pairs(loans(), full, seeds), drop=True)


def _pairs(frame: pl.DataFrame, full: bool, seeds: range) -> list[Banks]:
    states = small_states(frame)[: None if full else len(seeds)]
    return [banks_of(frame, pl.col("addr_state") == state, keep=_WHERE) for state in states]


def _models(pairs: list[Banks], *, drop: bool = False) -> Rows:
    yield "Bank", "Model", "AUC", "Recall at 80% precision", "Recall in the top quarter", "Best F1"
    found = defaultdict(list)
    for taught, tested in pairs:
        newton = ringfence.train(taught, **_EXACT, drop_shifted=drop)
        fedavg = ringfence.train(taught, **_EXACT, drop_shifted=drop, settings={"solver": "fedavg"})
        everyone = pl.concat(taught.values()).drop(newton.report.dropped or ())
        pooled = ringfence.train(everyone, **_EXACT).models["bank"]
        for bank in (bank for bank in taught if tested[bank][LABEL].sum()):
            models = {
                "Local": ringfence.train(taught[bank], **_EXACT).models["bank"],
                "Pooled": pooled,
                "FedAvg": fedavg.shared,
                "Newton, blended": newton.models[bank],
            }
            for name, model in models.items():
                found[bank.title(), name].append(judged(model, tested[bank]))
    for names, figures in found.items():
        yield *names, *intervals(figures)


if __name__ == "__main__":
    main(few_positives, more_positives, shift_and_drop, after_the_drop)
