"""A standalone master and two workers, each a process of its own on loopback."""

import os
import socket
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from pathlib import Path

import polars as pl
import psutil
import pytest
from servers import free_port
from spread_tables import write_parts
from tables import payments

pytest.importorskip("pyspark")

import pyspark
from cluster_driver import start_within, train_and_score

import ringfence
from ringfence.errors import RingfenceError

SPARK_HOME = Path(pyspark.__file__).parent
SETTINGS = """
spark.master.rest.enabled false
spark.executor.memory 512m
spark.driver.host 127.0.0.1
spark.ui.enabled false
"""


def end(process):
    with suppress(psutil.NoSuchProcess):
        for each in (*psutil.Process(process.pid).children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def await_port(port):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    pytest.fail("the master did not start")


@pytest.fixture
def start(java, tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text(SETTINGS)
    places = {"SPARK_HOME": SPARK_HOME, "SPARK_CONF_DIR": tmp_path, "SPARK_LOCAL_DIRS": tmp_path}
    for name, value in (places | {"SPARK_LOCAL_IP": "127.0.0.1"}).items():
        monkeypatch.setenv(name, os.fspath(value))

    def start(kind, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", "127.0.0.1", "--webui-port", "0", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        running.callback(end, process)
        return process.pid

    with ExitStack() as running:
        yield start


def test_a_cluster_trains_and_scores_as_one_machine_does_though_it_loses_an_executor(
    start, tmp_path
):
    frame, port = payments(4000), free_port()
    parts, master = write_parts(frame, tmp_path / "bank", 2), f"spark://127.0.0.1:{port}"
    start("master.Master", "--port", port)
    await_port(port)
    # A process can have only one master, and this one has the local session.
    with ProcessPoolExecutor(1, get_context("spawn")) as driver:
        with pytest.raises(RingfenceError, match=r"No worker of spark://\S+ took a task"):
            driver.submit(start_within, 1.0, master).result()
        workers = [
            start("worker.Worker", "-c", 1, "-m", "1g", "-d", tmp_path / name, master)
            for name in ("first", "second")
        ]
        job = driver.submit(train_and_score, master, parts, tmp_path / "scores.parquet", workers[0])
        found, expected, n_executors, n_lost = job.result()
    assert (n_executors, n_lost) == (2, 1)
    assert found == expected
    model = ringfence.Model.from_bytes(expected)
    assert pl.read_parquet(tmp_path / "scores.parquet").equals(model.score_table(frame))
