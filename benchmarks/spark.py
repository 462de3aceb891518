"""Training and scoring on Spark with a driver of 2 GB, as the table grows tenfold.

python -m benchmarks.spark [growth] [history]

The rows are simulated. RINGFENCE_SPARK_ROWS=30000,300000 chooses other sizes.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil
from sklearn.metrics import average_precision_score

from benchmarks.common import Lines, main
from ringfence.data.simulator import simulate

ROWS_IN_A_FILE = 500_000
TRAIN = "--label is_fraud --id payment_id --time time --amount amount --no-compare"
IDS = ("payment_id", "account", "counterparty")


def growth() -> Lines:
    """Trees on each row's own columns."""
    yield from measure((3_000_000, 30_000_000), ["bank", "scenario", "account", "counterparty"])


def history() -> Lines:
    """With all history features too, which take three more shuffles."""
    roles = "--account account --counterparty counterparty --label-delay 7d"
    yield from measure((300_000, 3_000_000), ["bank", "scenario"], roles)


def measure(sizes: tuple[int, ...], left_out: list[str], roles: str = "") -> Lines:
    if chosen := os.environ.get("RINGFENCE_SPARK_ROWS"):
        sizes = tuple(map(int, chosen.split(",")))
    seconds: dict[str, list[float]] = {"train": [], "score": []}
    for n_rows in sizes:
        with TemporaryDirectory() as folder:
            write_table(Path(folder, "bank"), n_rows, left_out)
            for command, line in (
                ("train", f"bank --out run {TRAIN} {roles}"),
                ("score", "run/bank.model bank --out scores.parquet"),
            ):
                taken, peaks = run(f"{command} {line} --spark local[*]", folder)
                seconds[command].append(taken)
                memory = ", ".join(f"{name} {size / 2**30:.2f} GB" for name, size in peaks.items())
                yield f"{command}, {n_rows:,} rows", f"{taken:.0f} s; peaks: {memory}"
            yield f"AUC-PR of the training rows, {n_rows:,} rows", f"{area(Path(folder)):.3f}"
    for command, taken in seconds.items() if len(sizes) > 1 else ():
        times = f"{taken[-1] / taken[0]:.1f} times as long"
        yield f"{command}, {sizes[-1] / sizes[0]:.0f} times the rows", times


def write_table(folder: Path, n_rows: int, left_out: list[str]) -> None:
    folder.mkdir()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        write = partial(write_file, folder, n_rows, left_out)
        list(pool.map(write, range(0, n_rows, ROWS_IN_A_FILE)))


def write_file(folder: Path, n_rows: int, left_out: list[str], first: int) -> None:
    """Each file is a town of its own, with its own accounts and shops."""
    town = first // ROWS_IN_A_FILE
    frame = simulate(n_payments=min(ROWS_IN_A_FILE, n_rows - first), seed=town)
    named = (pl.format(f"{town}-{{}}", name).alias(name) for name in IDS)
    frame.with_columns(*named).drop(left_out).write_parquet(folder / f"part-{town:04}.parquet")


def run(line: str, folder: str) -> tuple[float, Counter[str]]:
    """The command's seconds, and its peaks of memory. A local JVM is the executor too."""
    command, start = [sys.executable, "-m", "ringfence", *line.split()], time.perf_counter()
    settings = os.environ | {"SPARK_DRIVER_MEMORY": "2g"}
    driver = psutil.Popen(command, cwd=folder, env=settings, stdout=subprocess.DEVNULL)
    peaks = Counter[str]()
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peaks |= memory_in_use(driver)
        time.sleep(0.25)
    if driver.returncode:
        sys.exit(f"ringfence {line} failed.")
    return time.perf_counter() - start, peaks


def memory_in_use(driver: psutil.Process) -> Counter[str]:
    """Mapped files are left out for the workers, as the system can take that memory back."""
    used = Counter({"driver's Python": driver.memory_info().rss})
    for process in driver.children(recursive=True):
        memory = process.memory_info()
        if process.name() == "java":
            used["JVM"] += memory.rss
        else:
            used["workers' Python"] += memory.rss - getattr(memory, "shared", 0)
    return used


def area(folder: Path) -> float:
    """Of the last file. It is low unless the scores are complete and in order."""
    labels = pl.read_parquet(max((folder / "bank").iterdir()), columns=["is_fraud"])["is_fraud"]
    scores = pl.scan_parquet(folder / "scores.parquet").select("probability").tail(len(labels))
    return float(average_precision_score(labels, scores.collect()["probability"]))


if __name__ == "__main__":
    main(growth, history)
