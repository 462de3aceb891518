import pytest
from servers import free_port

pytest.importorskip("pyspark")

from ringfence.errors import RingfenceError
from ringfence.spark import session as sessions


@pytest.mark.parametrize(
    ("told", "found"), [(None, "none"), ('java version "1.8.0_402"', "Java 8")]
)
def test_missing_or_old_java_says_what_to_install(tmp_path, monkeypatch, told, found):
    if told:
        (java := tmp_path / "bin/java").parent.mkdir()
        java.write_text(f"#!/bin/sh\necho '{told}' >&2\n")
        java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(RingfenceError, match=f"Java 17 or later.* has {found}.*apt install"):
        sessions.require_java()


def test_a_session_is_reused_and_listens_only_on_loopback(spark):
    context = sessions.session("local[2]").sparkContext
    assert context is spark.sparkContext
    assert (context.uiWebUrl, context.getConf().get("spark.driver.host")) == (None, "127.0.0.1")
    with pytest.raises(RingfenceError, match="already runs Spark on local"):
        sessions.session("local[3]")
    with pytest.raises(RingfenceError, match="must be a master"):
        sessions.session("localhost:7077")


def test_a_master_that_is_not_there_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(sessions, "require_java", lambda: None)
    with pytest.raises(RingfenceError, match="No Spark master answers"):
        sessions._start(f"spark://127.0.0.1:{free_port()}")


def test_any_other_failure_on_a_worker_gives_its_cause(spark):
    failure = pytest.raises(RingfenceError, match=r"^Spark failed: division by zero\. See")
    with failure, sessions.plain_errors():
        spark.sparkContext.parallelize([0], 1).map(lambda n: 1 / n).collect()
