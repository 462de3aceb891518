"""Time and memory on the card data: `python -m benchmarks.speed [training] [scoring] ...`."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import ringfence
from benchmarks.common import CARD, COMMAND, Lines, dealt, main, seconds, tuned_xgboost, written
from ringfence.bank.in_process import InProcess
from ringfence.data.roles import resolve_roles
from ringfence.workflows.fitting import fit_shared
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress

ROLES = ["--label", CARD.label, "--ignore", CARD.ignored]
# A child inherits its parent's peak, so a small process in between does the measuring.
PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def shared_model(banks: dict[str, pl.DataFrame]) -> None:
    """From frames to the calibrated shared model, with masks on."""
    plan = Plan(roles=resolve_roles(**CARD.roles), budget=None)
    intake = take_in(banks, plan, None, no_progress)
    runner = InProcess(intake.rows, plan.terms(banks, intake.schema))
    fit_shared(runner.federation, plan)


def training() -> Lines:
    frame, _ = CARD.split(0)
    x, labels, banks = CARD.matrix(frame), frame[CARD.label].to_numpy(), dealt(frame, 4)
    peer, shared, everything = seconds(
        lambda: tuned_xgboost().fit(x, labels),
        lambda: shared_model(banks),
        lambda: ringfence.train(banks, **CARD.roles, exact=True, compare=False),
    )
    yield "XGBoost, pooled", f"{peer:.2f} s"
    yield "exact shared model, 4 banks", f"{shared:.2f} s  {peer / shared:.1f} times as fast"
    yield "and the 4 banks' own", f"{everything:.2f} s  {peer / everything:.1f} times as fast"


def scoring() -> Lines:
    frame, _ = CARD.split(0)
    x = CARD.matrix(frame)
    peer = tuned_xgboost().fit(x, frame[CARD.label]).get_booster()
    exact, private = (
        ringfence.train(dealt(frame, 10), **CARD.roles, exact=exact, compare=False)
        for exact in (True, False)
    )
    record, row = frame.row(0, named=True), x[:1]
    for name, model in (
        ("exact shared", exact.shared),
        ("private shared", private.shared),
        ("a bank's own", private.models["bank-01"]),
    ):
        theirs, ours = seconds(
            lambda: peer.inplace_predict(x), lambda m=model: m.predict_proba(frame)
        )
        rates = (
            f"{len(x) / ours / 1e6:.1f} against {len(x) / theirs / 1e6:.1f} million rows a second"
        )
        yield f"{name}, batch", f"{rates}  {theirs / ours:.1f} times"
        theirs, ours = seconds(
            lambda: peer.inplace_predict(row), lambda m=model: m.probability(record), calls=1000
        )
        yield (
            f"{name}, one row",
            f"{ours * 1e6:.0f} against {theirs * 1e6:.0f} µs  {theirs / ours:.1f} times",
        )


def measured_train(frame: pl.DataFrame, folder: Path, *options: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of the whole command, for ten banks."""
    files = written(dealt(frame, 10), folder)
    command = [*COMMAND, "train", *files, *ROLES, "--out", str(folder / "run"), *options]
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, *command])
    return time.perf_counter() - start, int(peak) / 1000


def commands() -> Lines:
    frame, test = CARD.split(0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        measured_train(frame[:20_000], folder)  # fills the cache of compiled kernels
        yield (
            "train at its defaults, with the report",
            "{:.1f} s, {:.0f} MB".format(*measured_train(frame, folder)),
        )
        test[:100].write_csv(folder / "small.csv")
        score = ["score", "run/bank-01.model", "small.csv", "--out", "scores.csv"]
        for arguments in (["--help"], score):
            line = [*COMMAND, *arguments]
            (taken,) = seconds(lambda line=line: subprocess.check_output(line, cwd=folder))
            yield " ".join(arguments), f"{taken:.2f} s"


def growth() -> Lines:
    """Ten jittered copies of all the card data, so that none is a duplicate."""
    frame, rng = pl.concat(CARD.split(0)), np.random.default_rng(0)
    numbers = [name for name in frame.columns if name.startswith("V")]
    large = pl.concat(
        frame.with_columns(pl.col(v) + rng.normal(0, 0.05, frame.height) for v in numbers)
        for _ in range(10)
    )
    allowed = 4 * large.height * (large.width - 1) * 4 / 1e6 + 500
    for options in ((), ("--no-compare",), ("--no-compare", "--exact")):
        with TemporaryDirectory() as name:
            (small, _), (taken, peak) = (
                measured_train(f, Path(name), *options) for f in (frame, large)
            )
        figure = f"{taken:.1f} s, {taken / small:.1f} times; {peak:.0f} MB of {allowed:.0f} allowed"
        yield " ".join(("ten times the rows", *options)), figure


if __name__ == "__main__":
    main(training, scoring, commands, growth)
