"""A bank on Spark, in a run between hosts with function calls for a network."""

import msgspec
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("pyspark")
pytest.importorskip("nvflare")

from consortia import NAMES, job, set_up

import ringfence
from ringfence.consortium.checkpoints import Checkpoint
from ringfence.consortium.conductor import Conductor
from ringfence.consortium.member import Member
from ringfence.consortium.site import Site


@pytest.fixture(scope="module")
def hosts(spark, tmp_path_factory):
    coordinator, kits = set_up(folder := tmp_path_factory.mktemp("hosts"))
    masters = {"north": "local[2]"}
    members = {
        name: Member(Site(kit, f"{folder}/{name}.csv", kit.runs, spark=masters.get(name)))
        for name, kit in kits.items()
    }

    def line(envelopes):
        return {b: msgspec.msgpack.encode(members[b].handle(e)) for b, e in envelopes.items()}

    def run(training):
        checkpoint = Checkpoint.create(coordinator, job(folder, training))
        Conductor(checkpoint, line).run()
        return checkpoint.status

    yield folder, run
    members["north"].close()


def test_it_gets_the_models_that_it_would_without_spark(hosts):
    folder, run = hosts
    assert run('exact = true\nmodel = "logistic"').state == "done"
    files = [folder / f"{name}.csv" for name in NAMES]
    expected = ringfence.train(files, label="fraud", exact=True, model="logistic", compare=False)
    for name, wanted in (("shared", expected.shared), ("north", expected.models["north"])):
        found = ringfence.load(folder / f"kits/north/runs/latest/{name}.model")
        assert_allclose(found.predict_proba(files[0]), wanted.predict_proba(files[0]), atol=1e-5)


def test_it_refuses_a_model_that_is_no_sum(hosts):
    assert "north refused: its rows are on Spark" in hosts[1]('model = "mlp"').message
