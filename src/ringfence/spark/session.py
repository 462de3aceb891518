"""Starting Spark, and turning its failures into one message."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import urlsplit

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from ringfence.errors import RingfenceError

OLDEST_JAVA = 17
PATIENCE = 90.0  # seconds for a cluster to run its first task

_MASTER = re.compile(r"local(\[([1-9]\d*|\*)(, *\d+)?\])?|yarn|(spark|k8s)://.+")
_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")
_LOGGING = f"-Dlog4j.configurationFile={_LOG_SETTINGS.as_uri()}"
_STACK = "-Xss16m"  # 400 of MLlib's boosted trees overflow the usual stack, unless checkpointed
_SETTINGS = {
    "spark.app.name": "ringfence",
    "spark.driver.defaultJavaOptions": f"{_STACK} {_LOGGING}",
    "spark.executor.defaultJavaOptions": _STACK,
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    # Spark runs a task on each core already.
    "spark.executorEnv.NUMBA_NUM_THREADS": "1",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",
}
_LOCAL_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def session(master: str | SparkSession) -> SparkSession:
    """A session on `master`, such as `local[4]` or `spark://host:7077`. A running one is reused."""
    if isinstance(master, SparkSession):
        return master
    if not isinstance(master, str) or not _MASTER.fullmatch(master):
        raise RingfenceError(
            f"--spark must be a master such as 'local[*]' or spark://host:7077, not {master!r}."
        )
    if (running := SparkContext._active_spark_context) is None:
        return _start(master)
    if running.master != master:
        raise RingfenceError(
            f"This process already runs Spark on {running.master}, and can have only one master. "
            f"Use that one, or stop it before using {master}."
        )
    return SparkSession.builder.getOrCreate()


@contextmanager
def plain_errors() -> Iterator[None]:
    """A `RingfenceError` on a worker is raised again as it was. Other failures give their cause."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        if ours := re.search(r"^\s*ringfence\.[\w.]+Error: (.+)", str(error), re.MULTILINE):
            raise RingfenceError(ours[1]) from None
        raise RingfenceError(
            f"Spark failed: {_cause(str(error))} See its workers' logs."
        ) from error


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")  # Spark looks here first, too
    java, found = Path(home, "bin", "java") if home else "java", None
    with suppress(OSError):
        told = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
        found = re.search(r'version "(?:1\.)?(\d+)', told)
    if found is None or int(found[1]) < OLDEST_JAVA:
        what = f"Java {found[1]}" if found else "none"
        raise RingfenceError(
            f"Spark needs Java {OLDEST_JAVA} or later, and {'JAVA_HOME' if home else 'the PATH'} "
            f"has {what}. Install it (`apt install default-jre-headless`, or `brew install "
            "openjdk@17`) and point JAVA_HOME at it, or leave out --spark."
        )


def _start(master: str) -> SparkSession:
    require_java()
    if master.startswith("spark://"):
        _require_listening(master)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", "2g")  # any setting of the user's outranks this
    is_local = master.startswith("local")
    settings = _SETTINGS | (_LOCAL_SETTINGS if is_local else {})
    with plain_errors():
        spark = SparkSession.builder.master(master).config(map=dict(settings)).getOrCreate()
    if not is_local:
        try:
            _require_workers(spark.sparkContext)
        except BaseException:
            spark.stop()
            raise
    return spark


def _require_listening(master: str) -> None:
    """Spark itself would try for a minute, and then fail at some later call."""
    for address in master.removeprefix("spark://").split(","):  # standby masters follow commas
        with suppress(OSError, ValueError):
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
            return
    raise RingfenceError(f"No Spark master answers at {master}. Check its host and its port.")


def _require_workers(context: SparkContext) -> None:
    """Without workers Spark waits for ever, and another version might give other numbers."""
    # Waiting apart, since a timer's cancellation would miss a job that is not submitted yet.
    with ThreadPool(1) as apart:
        asked = apart.apply_async(context.parallelize(["ringfence"], 1).map(version).collect)
        asked.wait(PATIENCE)
    if not asked.ready():
        raise RingfenceError(
            f"No worker of {context.master} took a task in {PATIENCE:.0f} seconds. Check that it "
            "has workers with free cores and memory, and that they can reach this machine."
        )
    try:
        (theirs,) = asked.get()
    except (Py4JError, PySparkException) as error:
        raise RingfenceError(
            f"The workers cannot run Ringfence: {_cause(str(error))} Install it on each, and "
            "name that Python in PYSPARK_PYTHON."
        ) from None
    if theirs != (ours := version("ringfence")):
        raise RingfenceError(f"The workers have Ringfence {theirs}. Install {ours} on them.")


def _cause(trace: str) -> str:
    """The innermost error in a mix of Java's and Python's stack traces."""
    named = re.findall(r"^(?:Caused by)?:? ?[\w.$]*(?:Error|Exception): (.+)", trace, re.MULTILINE)
    lines = [line for line in named if "Traceback" not in line] or trace.splitlines() or [""]
    return (lines[-1] if named else lines[0])[:400].rstrip(". ") + "."
