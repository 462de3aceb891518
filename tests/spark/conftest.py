import pytest

from ringfence.errors import RingfenceError


@pytest.fixture(scope="session")
def spark():
    """One JVM for all tests, since it takes seconds to start."""
    pytest.importorskip("pyspark", reason="needs the spark extra")
    from ringfence.spark.session import require_java, session

    try:
        require_java()
    except RingfenceError as error:
        pytest.skip(str(error))
    started = session("local[2]")
    started.conf.set("spark.sql.shuffle.partitions", "2")
    yield started
    started.stop()
