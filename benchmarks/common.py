"""The public data, the peer, and the way that benchmarks time and print."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from ringfence.data.formats.reading import read_table

Lines = Iterable[tuple[str, str]]

COMMAND = [sys.executable, "-m", "ringfence"]


class Table(NamedTuple):
    file: str
    label: str
    ignored: str
    metric: Callable[[np.ndarray, np.ndarray], float]

    def split(self, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Duplicates dropped, then a stratified 80/20 split with the rows in random order."""
        frame = read(self.file).unique(maintain_order=True).cast(pl.Float64)
        parts = train_test_split(
            np.arange(frame.height), test_size=0.2, stratify=frame[self.label], random_state=seed
        )
        return frame[parts[0]], frame[parts[1]]

    def matrix(self, frame: pl.DataFrame) -> np.ndarray:
        return frame.drop(self.label, self.ignored).cast(pl.Float32).to_numpy(order="c")

    @property
    def roles(self) -> dict[str, str]:
        return {"label": self.label, "ignore": self.ignored}


CARD = Table("creditcard.parquet", "Class", "Time", average_precision_score)
CREDIT = Table("give_me_some_credit.parquet", "SeriousDlqin2yrs", "Unnamed: 0", roc_auc_score)
TAIWAN = Table("taiwan_default.csv", "default_payment_next_month", "ID", roc_auc_score)


def read(name: str) -> pl.DataFrame:
    if "RINGFENCE_DATA" not in os.environ:
        sys.exit("Set RINGFENCE_DATA to the folder of public data. See docs/benchmarks.md.")
    return read_table(Path(os.environ["RINGFENCE_DATA"], name))


def dealt(frame: pl.DataFrame, n_banks: int) -> dict[str, pl.DataFrame]:
    return {f"bank-{k + 1:02d}": frame.gather_every(n_banks, k) for k in range(n_banks)}


def written(banks: dict[str, pl.DataFrame], folder: Path) -> list[str]:
    for bank, frame in banks.items():
        frame.write_parquet(folder / f"{bank}.parquet")
    return [str(folder / f"{bank}.parquet") for bank in banks]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def tuned_xgboost() -> XGBClassifier:
    return XGBClassifier(
        n_estimators=200, max_depth=4, learning_rate=0.07, colsample_bytree=0.5, base_score=0.5
    )


def seconds(*contenders: Callable[[], object], turns: int = 5, calls: int = 1) -> list[float]:
    """Each one's median time for a call. They take turns, after one turn to warm up."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(turns + 1):
        for contender, taken in zip(contenders, times, strict=True):
            start = time.perf_counter()
            for _ in range(calls):
                contender()
            taken.append((time.perf_counter() - start) / calls)
    return [median(taken[1:]) for taken in times]


def main(*parts: Callable[[], Lines]) -> None:
    """Print the parts named on the command line, or else all of them."""
    for part in parts:
        if len(sys.argv) == 1 or part.__name__ in sys.argv[1:]:
            for what, figure in part():
                print(f"{part.__name__:<10} {what:<58} {figure}", flush=True)
