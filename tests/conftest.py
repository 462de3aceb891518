import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from servers import Postgres, require

from ringfence.errors import RingfenceError


@pytest.fixture(scope="session")
def postgres():
    require(find_spec("psycopg"), "psycopg")
    started = Postgres()
    yield started
    started.remove()


@pytest.fixture(scope="session")
def java():
    pytest.importorskip("pyspark", reason="needs the spark extra")
    from ringfence.spark.session import require_java

    try:
        require_java()
    except RingfenceError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        # These JVMs do not live long enough for the optimising compiler to pay.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield


@pytest.fixture(scope="session")
def spark(java):
    """One JVM for all tests, since it takes seconds to start."""
    from ringfence.spark.session import session

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        settings = "--conf spark.python.daemon.module=warm_daemon"
        patch.setenv("PYSPARK_SUBMIT_ARGS", f"{settings} pyspark-shell")
        started = session("local[2]")
    started.conf.set("spark.sql.shuffle.partitions", "2")
    yield started
    started.stop()
