"""What the test of a standalone cluster runs in a driver process of its own."""

import time
from unittest.mock import patch

import polars as pl
import psutil

import ringfence
from ringfence.learn.boosting.fit import Settings
from ringfence.spark import session as sessions
from ringfence.spark.scoring import score


def start_within(seconds, master):
    with patch.object(sessions, "PATIENCE", seconds):
        sessions.session(master)


def train_and_score(master, parts, out, worker):
    """The executor of the process `worker` is ended after the second tree."""
    lost = []

    def lose_executor(task, done, total):
        if task == "Training alone" and done == 2 and not lost:
            lost.extend(psutil.Process(worker).children())
            lost[0].kill()

    options = {"label": "fraud", "compare": False}
    brief = patch.object(Settings, "suited_to", lambda _: Settings(most_rounds=4, depth=2))
    with brief, sessions.session(master) as spark:
        deadline = time.monotonic() + 120
        while count_executors(spark) < 2 and time.monotonic() < deadline:
            time.sleep(0.2)
        n_executors = count_executors(spark)
        found = ringfence.train(parts, spark=master, progress=lose_executor, **options)
        score(found.models["bank"], parts, out=out, spark=master)
        expected = ringfence.train(pl.read_parquet(parts), **options)
    return (
        found.models["bank"].to_bytes(),
        expected.models["bank"].to_bytes(),
        n_executors,
        len(lost),
    )


def count_executors(spark):
    return len(spark.sparkContext.statusTracker().getExecutorInfos()) - 1  # less the driver
