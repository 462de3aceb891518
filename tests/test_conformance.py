"""Every model in the catalog, with every option, runner and command: it works, or refuses at once.

A new model is tried by all of these. What it cannot do must be listed in `REFUSED`.
"""

import numpy as np
import polars as pl
import pytest
from consortia import JOB, NAMES, World, set_policy, set_up
from servers import Server
from sklearn.metrics import roc_auc_score
from tables import dealt, payments

import ringfence
from ringfence import RingfenceError
from ringfence.learn.catalog import ALGORITHMS

OPTIONS = {
    "private": {"exact": False, "epsilon": 20},
    "robust": {"aggregate": "median", "liars": "bank-01", "lie": "flip-labels"},
    "undersample": {"imbalance": "undersample"},
    "hybrid": {"imbalance": "hybrid"},
    "drop-shifted": {"drop_shifted": True},
    "test-from": {"time": "second", "test_from": 2000, "ignore": (), "compare": True},
    "money": {"tune": "money", "amount": "amount"},
    "link": {"link": "device"},
}
_GRAPHS = dict.fromkeys(("private", "private hosts"), "no privacy guarantee")
_GRAPHS |= dict.fromkeys(("undersample", "hybrid"), "resampling would change")
_NETWORKS = {"spark": "no sum over Spark's partitions", "json": "not made of trees"}
_NOT_CARDS = dict.fromkeys(("csv", "sql"), "scorecard")
# By model, each use that is refused and the words of the reason.
REFUSED = {
    "trees": _NOT_CARDS,
    "logistic": _NOT_CARDS | {"json": "not made of trees"},
    "scorecard": {},
    "mlp": _NOT_CARDS | _NETWORKS,
    "fedgat-dcnn": _NOT_CARDS | _NETWORKS | _GRAPHS,
    "er-gnn": _NOT_CARDS | _NETWORKS | _GRAPHS | {"spark": "one place", "score on spark": "graph"},
}


def table(n_rows, seed):
    numbers = pl.int_range(n_rows)
    return payments(n_rows, seed).with_columns(second=numbers, device=numbers % 200)


BANKS, NEW = dealt(table(2400, 0), 3), table(1000, 1)
ABSENT = {bank: f"no such folder/{bank}.csv" for bank in BANKS}


def train(model, banks=BANKS, **options):
    algorithm = ALGORITHMS[model]
    usual = {"label": "fraud", "ignore": "second", "exact": True, "compare": False}
    usual |= {"settings": {"rounds": 3, "learning_rate": 0.03}} if algorithm.neural else {}
    usual |= {"link": "device"} if algorithm.needs_graph else {}
    return ringfence.train(banks, model=model, **usual | options)


def has_learned(model):
    return roc_auc_score(NEW["fraud"], model.predict_proba(NEW)[:, 1]) > 0.7


def is_refused(model, use, attempt):
    """Whether the use is listed as refused, in which case the attempt must give that reason."""
    if use in REFUSED[model]:
        with pytest.raises(RingfenceError, match=REFUSED[model][use]):
            attempt()
    return use in REFUSED[model]


@pytest.fixture(scope="module", params=ALGORITHMS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    train(model, out=(folder := tmp_path_factory.mktemp("run")))
    return folder / "bank-02.model"


@pytest.mark.parametrize("use", OPTIONS)
def test_an_option_works_or_is_refused_before_any_file_is_read(model, use):
    if not is_refused(model, use, lambda: train(model, ABSENT, **OPTIONS[use])):
        run = train(model, **OPTIONS[use])
        assert has_learned(run.models["bank-02"])
        assert [bank.name for bank in run.report.banks] == list(BANKS)


def test_score_evaluate_and_serve_agree(saved, tmp_path):
    loaded, few = ringfence.load(saved), NEW.head(5).drop("fraud")
    scores = loaded.score_table(few, with_reasons=True)
    assert scores["reasons"].str.len_chars().min() > 0
    expected = roc_auc_score(NEW["fraud"], loaded.predict_proba(NEW)[:, 1])
    assert ringfence.evaluate(loaded, NEW).auc_roc == pytest.approx(expected)
    with Server(tmp_path, saved) as server:
        decided = [server.decide(record)["probability"] for record in few.to_dicts()]
    assert decided == scores["probability"].to_list()


@pytest.mark.parametrize("ending", ["json", "csv", "sql"])
def test_export_writes_a_whole_file_or_none(model, saved, ending, tmp_path):
    path, loaded = tmp_path / f"exported.{ending}", ringfence.load(saved)
    if is_refused(model, ending, lambda: ringfence.export(loaded, path)):
        assert not any(tmp_path.iterdir())
    else:
        ringfence.export(loaded, path)
        assert "channel" in path.read_text()


@pytest.mark.parametrize("use", ["exact hosts", "private hosts"])
def test_between_hosts(model, use, tmp_path):
    algorithm = ALGORITHMS[model]
    training = f'model = "{model}"\nexact = {str(use == "exact hosts").lower()}\n'
    training += 'link = ["visits"]\n' * algorithm.needs_graph
    training += "settings = { rounds = 3, learning_rate = 0.03 }\n" * algorithm.neural
    text = JOB.replace('visits = "number"\n', "") if algorithm.needs_graph else JOB
    for kit in set_up(tmp_path)[1].values():
        set_policy(kit, allow_exact_single_answers="true")
    world = World(tmp_path)
    if not is_refused(model, use, lambda: world.begin(training, text)):
        assert world.begin(training, text).run().state == "done"
        assert has_learned(ringfence.load(world.kits[NAMES[0]].runs / f"latest/{NAMES[0]}.model"))


def test_training_on_spark(model, spark, tmp_path):
    if not is_refused(model, "spark", lambda: train(model, ABSENT, spark=spark)):
        BANKS["bank-01"].write_parquet(path := tmp_path / "bank.parquet")
        embedded, spread = (train(model, path, spark=s).models["bank"] for s in (None, spark))
        assert np.allclose(spread.predict_proba(NEW), embedded.predict_proba(NEW), atol=1e-4)


def test_scoring_on_spark(model, saved, spark, tmp_path):
    from ringfence.spark.scoring import score

    loaded, out = ringfence.load(saved), tmp_path / "scores.parquet"
    NEW.write_parquet(path := tmp_path / "new.parquet")
    if not is_refused(model, "score on spark", lambda: score(loaded, path, out=out, spark=spark)):
        score(loaded, path, out=out, spark=spark)
        assert pl.read_parquet(out).equals(loaded.score_table(NEW))
