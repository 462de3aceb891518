import json

import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import ringfence
from ringfence.cli import app
from ringfence.decide.decision import Decider
from ringfence.decide.engines import Engines
from ringfence.errors import RingfenceError
from ringfence.learn.neural.design import initialised
from ringfence.learn.neural.nets.dense import no_dropout
from ringfence.learn.neural.nets.relational import RelationalNet
from ringfence.learn.neural.reinforcement import Thresholds
from ringfence.models.blend import Blend
from ringfence.models.neural.relational import filtered, fraud_scores

OPTIONS = {"label": "fraud", "id": "id", "model": "er-gnn", "compare": False}
SETTINGS = {"rounds": 14, "hidden": 8, "learning_rate": 0.03, "batch_size": 128}


def camouflaged(n_nodes=900, seed=0, first_id=0):
    """Three relations that join like to like. In each, frauds also attach to honest nodes."""
    rng = np.random.default_rng(seed)
    fraud, ids = rng.random(n_nodes) < 0.2, first_id + np.arange(n_nodes)
    nodes = pl.DataFrame(rng.normal(size=(n_nodes, 3)) + fraud[:, None] * 1.3)
    tables = []
    for relation in ("card", "device", "shop"):
        for a, b in ((fraud, fraud), (~fraud, ~fraud), (fraud, ~fraud)):
            source = np.repeat(ids[a], 3)
            ends = {"source": source, "target": rng.choice(ids[b], len(source))}
            tables.append(pl.DataFrame(ends).with_columns(relation=pl.lit(relation)))
    return nodes.with_columns(id=ids, fraud=fraud.astype(int)), pl.concat(tables)


NODES, EDGES = camouflaged()
HALF_KNOWN = NODES.with_columns(fraud=pl.when(pl.col("id") < 600).then("fraud"))


@pytest.fixture(scope="module")
def model():
    run = ringfence.train(HALF_KNOWN, edges=EDGES, settings=SETTINGS, **OPTIONS)
    return ringfence.Model.from_bytes(run.models["bank"].to_bytes())


def test_the_filter_keeps_the_nearest_share_rounded_up():
    lists, scores = csr_array([[0, 1, 1, 1, 1, 1.0]]), np.array([0, 0.9, 0.4, 0.1, 0.75, 0.25])
    kept = filtered(lists, np.array([0]), np.array([0.5]), scores, 0.3)
    assert kept.toarray().tolist() == [[0, 0, 0.5, 0, 0.5, 0]]  # of two that tie, the first


def test_the_filter_agrees_with_sorting():
    rng = np.random.default_rng(0)
    lists, scores = csr_array(rng.random((50, 50)) < 0.4), rng.integers(20, size=50) / 16
    kept = filtered(lists, np.arange(50), scores, scores, 0.37)
    for row, around in enumerate(np.split(lists.indices, lists.indptr[1:-1])):
        order = np.argsort(np.abs(scores[around] - scores[row]), kind="stable")
        assert set(kept[[row]].indices) == set(around[order[: int(np.ceil(0.37 * len(around)))]])


def test_the_enhancer_and_aggregator_as_worked_by_hand(model):
    form = model.blend.parts[0].having(thresholds=np.array([[0.25, 0.5]]))
    matrices, h, means = [None, None, np.array([[1, 2, -1, 0.5]]).T], [[4.0]], [[[8.0]], [[2.0]]]
    # The relations give 0.25·4 + 0.75·8 = 7 and 0.5·4 + 0.5·2 = 3.
    assert form.aggregate(matrices, 0, np.array(h), np.array(means)).item() == 4 + 14 - 3 + 0.5
    plain = form.having(enhance=False)
    assert plain.aggregate(matrices, 0, np.array(h), np.array(means)).item() == 4 + 16 - 2 + 0.5


def test_a_threshold_follows_its_rewards_and_stops_when_they_cancel():
    thresholds = Thresholds(np.array([0.5, 0.5, 0.5]), 0.02)
    for number in range(14):
        thresholds.update(np.array([-number, number, number % 2 if number < 11 else -number]))
    assert_allclose(thresholds.values, [0.76, 0.24, 0.5])
    assert thresholds.free.tolist() == [True, True, False]


def test_the_filter_drops_planted_camouflage_in_every_relation(model):
    (form,), graph, fraud = model.blend.parts, model._contents.graph, NODES["fraud"].to_numpy()
    scores = fraud_scores(form.split(form.weights[0]), form.gather(graph.features))
    unseen = 600 + np.flatnonzero(fraud[600:])
    assert len(graph.lists) == 3
    for lists, share in zip(graph.lists, form.thresholds[0], strict=True):
        kept = filtered(lists, unseen, scores[unseen], scores, share)
        before, after = (1 - fraud[found.indices].mean() for found in (lists[unseen], kept))
        assert before > 0.3
        assert after < before * 0.7


@pytest.mark.parametrize("layers", [1, 2])
def test_the_form_scores_as_pytorch_does(model, layers):
    thresholds = np.array([[0.3, 0.5, 1.0], [0.6, 0.2, 0.4]])[:layers]
    form = model.blend.parts[0].having(widths=(6,) * layers, thresholds=thresholds, scale=1.0)
    form, (x, around) = (
        initialised(form, 2, np.random.default_rng(0)),
        model._features(NODES, None, None),
    )
    net = RelationalNet(form, form.gather(x), torch.device("cpu"), around)
    matrices = [torch.from_numpy(matrix.copy()) for matrix in form.split(form.weights)]
    expected = net.log_odds(matrices, np.arange(60), no_dropout)[0].mean(dim=1)
    assert_allclose(Blend(0.0, (form,)).margins(x, around)[:60], expected, atol=1e-6)


def test_a_graph_keeps_the_states_of_only_the_latest_networks(model):
    x, around = model._features(NODES, None, None)
    for factor in range(1, 6):
        model.blend.scaled(factor).margins(x, around)
    assert len(around.graph._memory[1]["members"]) == 2


def test_new_nodes_are_scored_by_their_new_edges_and_never_by_their_labels(model):
    nodes, edges = camouflaged(400, seed=1, first_id=5000)
    p, alone = (model.predict_proba(nodes, edges=e)[:, 1] for e in (edges, None))
    assert roc_auc_score(nodes["fraud"], p) > roc_auc_score(nodes["fraud"], alone) + 0.005
    flipped = nodes.with_columns(fraud=1 - nodes["fraud"])
    assert np.array_equal(model.predict_proba(flipped, edges=edges)[:, 1], p)


def test_a_decision_scores_as_a_file_does_and_names_real_neighbours(model):
    decider, batch = Decider(Engines.load(None), model), model.predict_proba(NODES)[:, 1]
    for node in NODES[600:].filter(fraud=1).head(5).iter_rows(named=True):
        found = decider.decide(node).model
        assert found.probability == batch[node["id"]]
        (reason,) = (
            r for r in found.reasons if r.feature.startswith("neighbours by") and " to " in r.text
        )
        first = int(reason.text.split(" to ")[1].split()[0].rstrip(","))
        joined = EDGES.filter(relation=reason.feature.split()[-1]).select("source", "target").rows()
        assert {(first, node["id"]), (node["id"], first)} & set(joined)


def test_training_goes_on_from_a_model_with_its_thresholds_free(model, monkeypatch):
    more_nodes, more_edges = camouflaged(300, seed=2, first_id=5000)
    nodes, edges = pl.concat([HALF_KNOWN, more_nodes]), pl.concat([EDGES, more_edges])
    settings = {"rounds": 4, "learning_rate": 1e-6, "threshold_step": 0.1}
    seen, update = [], Thresholds.update
    monkeypatch.setattr(Thresholds, "update", lambda t, d: seen.append(t.values) or update(t, d))
    run = ringfence.train(nodes, edges=edges, start=model, settings=settings, **OPTIONS)
    (before,), (after,) = model.blend.parts, run.models["bank"].blend.parts
    assert_allclose(after.weights, before.weights, atol=1e-4)
    assert_allclose(seen[0], before.thresholds)
    assert_allclose(np.abs(seen[2] - seen[0]), 0.1)
    with pytest.raises(RingfenceError, match=r"only from a shared\.model"):
        ringfence.train({"a": nodes, "b": nodes}, edges=edges, start=model, exact=True, **OPTIONS)


def test_banks_train_on_their_own_graphs_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, bank in enumerate(("a", "b", "new")):
        for table, name in zip(camouflaged(300, seed), (bank, f"{bank}-edges"), strict=True):
            table.write_csv(f"{name}.csv")

    def run(command):
        return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout

    run(
        "train a.csv b.csv --label fraud --id id --out run --model er-gnn --exact --set rounds=3 "
        "--set learning-rate=0.05 --set hidden=8 --edges a=a-edges.csv --edges b=b-edges.csv"
    )
    assert ringfence.load("run/shared.model")._contents.graph is None
    found = run("evaluate run/shared.model new.csv --edges new-edges.csv --json")
    assert json.loads(found)["auc_roc"] > 0.9
    assert "300 rows" in run("score run/shared.model new.csv --edges new-edges.csv --out s.csv")
