import signal
import sys

import psutil
import pytest
from servers import Server, eventually, payment

SMALL_DEMO = """
from pathlib import Path
from ringfence.service.demo.live import Address, Script, serve_demo

script = Script(
    payments_a_day=1000, past_days=6, future_days=20, backfill_hours=4, payments_a_second=60,
    labels_a_round=3, cap=2.0,
)
serve_demo(Path("demo"), script, Address(port=0))
"""


@pytest.fixture
def demo(tmp_path):
    with Server(tmp_path, command=[sys.executable, "-c", SMALL_DEMO]) as server:
        yield server


def test_the_demo_trains_until_its_budget_is_spent_and_goes_on_serving(demo):
    def finished():
        progress = demo.get("privacy")["demo"]
        return progress["state"] in ("spent", "failed") and progress

    progress = eventually(finished, seconds=300)
    first, second = progress["runs"]
    assert progress["state"] == "spent"
    assert progress["spent"] == {f"bank-{n:02d}": 2.0 for n in range(1, 11)}
    assert first["incumbent"] is None
    assert second["rows"] > first["rows"]
    is_better = max(second["shared"], second["blended"]) > second["incumbent"]
    assert (second["published"] is not None) == is_better
    live = demo.decide(payment("visitor"))["model"]["version"]
    assert live == (second["published"] or first["published"])
    assert demo.get("privacy")["protection"]["unit"] == "account"
    assert demo.get("rounds")["convergence"].keys() >= {"shared", "pooled"}
    assert demo.get("statistics")["simulated"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_demo_leaves_no_child(demo, tmp_path, how):
    def ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    (child,) = eventually(psutil.Process(demo.process.pid).children)
    code = demo.stop(how)
    eventually(ended)
    assert not list(tmp_path.glob("demo/*/result.json"))  # it did not just finish its work
    assert "Traceback" not in demo.output
    if how == signal.SIGINT:
        assert (code, list((tmp_path / "demo").iterdir())) == (0, [])
