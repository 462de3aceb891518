"""What a small bank gains from a large one, and the time at the credit paper's size."""

import subprocess
import time
import warnings
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import ringfence
from benchmarks.common import COMMAND, Lines, main, written
from benchmarks.lending import LABEL, Regularised, banks_of, judged, loans, small_states

_MODELS = ("trees", "logistic", "scorecard")


def joining() -> Lines:
    frame, found = loans(), defaultdict(list)
    states, pooled = small_states(frame), {}
    for state in states:
        taught, tested = banks_of(frame, pl.col("addr_state") == state)
        everyone = pl.concat(taught.values())
        pooled = pooled or {
            "scikit-learn": Regularised(everyone),
            **{model: _alone(everyone, model) for model in _MODELS},
        }
        small = {f"{name} pooled": model for name, model in pooled.items()}
        small["scikit-learn alone"], large = Regularised(taught["small"]), {}
        for model in _MODELS:
            small[f"{model} alone"] = _alone(taught["small"], model)
            large[f"{model} alone"] = _alone(taught["large"], model)
            for mode in ("exact", "private"):
                options = {"model": model, "exact": mode == "exact", "compare": False}
                own = ringfence.train(taught, label=LABEL, **options).models
                small[f"{model} {mode}"], large[f"{model} {mode}"] = own["small"], own["large"]
        for bank, models in (("small", small), ("large", large)):
            for name, model in models.items():
                found[f"{bank} bank, {name}"].append(judged(model, tested[bank]))

    yield f"mean of {len(states)} states", "AUC, Gini, recall at 80% precision, in the top quarter"
    for name, by_state in sorted(found.items(), reverse=True):
        auc, at_precision, in_quarter, _ = np.mean(by_state, axis=0)
        yield name, f"{auc:.4f}  {2 * auc - 1:.4f}  {at_precision:.3f}  {in_quarter:.3f}"


def size() -> Lines:
    """Simulated rows: 550,000 at one bank and 40,000 at another, by 103 columns."""
    with TemporaryDirectory() as scratch:
        banks = {"large": _simulated(550_000, 0.0, 0), "small": _simulated(40_000, 1.0, 1)}
        files = written(banks, Path(scratch))
        for model in ("logistic", "trees"):
            for mode in ((), ("--exact",)):
                command = [*COMMAND, "train", *files, "--label", "bad", "--out", f"{scratch}/run"]
                command += ["--model", model, "--drop-shifted", "--no-compare", *mode]
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                taken = time.perf_counter() - start
                yield f"shift test and {model}, {'exact' if mode else 'private'}", f"{taken:.1f} s"


def _alone(frame: pl.DataFrame, model: str) -> ringfence.Model:
    return ringfence.train(frame, label=LABEL, model=model, compare=False).models["bank"]


def _simulated(n_rows: int, shift: float, seed: int) -> pl.DataFrame:
    """93 numbers and 10 categories. `shift` moves three of the numbers."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((93, n_rows), np.float32)
    bad = x[:20].sum(axis=0) / 3 + random.logistic(size=n_rows) > 4
    x[-3:] += shift
    codes = pl.Series(list("abcdefgh"))
    categories = {f"c{k}": codes.gather(random.integers(8, size=n_rows)) for k in range(10)}
    return pl.DataFrame({f"x{k}": values for k, values in enumerate(x)} | categories | {"bad": bad})


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "All-NaN slice")  # a column that a small state never fills
    main(joining, size)
