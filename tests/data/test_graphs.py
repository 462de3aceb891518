import msgspec
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.sparse import csc_array
from sklearn.metrics import roc_auc_score

import ringfence
from ringfence.arrays import pack_array
from ringfence.data.formats.reading import read_table
from ringfence.data.graph.edges import read_edges
from ringfence.data.graph.links import MOST_LINKED
from ringfence.data.roles import Roles
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.workflows import graphs
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress

PATH = pl.DataFrame({"id": list("abcd"), "x": [1.0, 2.0, None, 8.0], "y": [1, 0, 1, None]})


def intake(frame, edges=None, links=(), **roles):
    plan = Plan(roles=Roles(label="y", **roles), links=links)
    found = take_in(frame, plan, None, no_progress, edges)
    return found.rows["bank"], [feature.name for feature in found.schema.features]


def test_averages_as_worked_by_hand():
    # The path a - b - c - d. One edge is given twice, one is a loop, and one leads outside.
    edges = pl.DataFrame({"from": list("abcbaa"), "to": list("bcdaaz")})
    rows, names = intake(PATH, edges, id="id")
    features = dict(zip(names, rows.features, strict=True))
    assert_allclose(features["neighbours by edges"], [1, 2, 2])
    assert_allclose(features["mean x of neighbours by edges"], [2, 1, 5])
    assert_allclose(features["mean x two steps away by edges"], [1, 3.5, 1])


def test_of_two_labelled_neighbours_one_sees_the_others_label_and_a_new_node_sees_both():
    edges = pl.DataFrame({"from": list("abab"), "to": list("badd")})
    model = ringfence.train(PATH, label="y", id="id", edges=edges, compare=False).models["bank"]
    column = model.feature_names.index("fraud rate of neighbours by edges")
    rates = np.nan_to_num(model.encode(PATH)[:, column], nan=-1).tolist()
    assert rates in ([0, -1, -1, 0.5], [-1, 1, -1, 0.5])


def coin_flips(n_rows=1500):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=n_rows), "y": rng.integers(2, size=n_rows)})
    return frame.with_columns(id=np.arange(n_rows), group=np.arange(n_rows) % 25)


def reported_auc(frame, **options):
    run = ringfence.train(frame, label="y", id="id", **options)
    return run.report.banks[0].results["alone"].auc_roc.value


def test_a_rows_own_label_cannot_be_read_from_the_rest_of_its_clique():
    frame = coin_flips()
    edges = frame.join(frame, on="group").select(source="id", target="id_right")
    assert reported_auc(frame.drop("group"), edges=edges) < 0.56


def test_links_learn_nothing_from_a_file_being_sorted_by_label():
    assert reported_auc(coin_flips().sort("y"), link="group") < 0.56


def test_later_neighbours_hold_no_history_of_a_rows_label():
    frame = coin_flips(200).with_columns(t="id")
    edges = pl.DataFrame({"source": np.arange(175), "target": np.arange(25, 200)})
    roles = {"id": "id", "time": "t", "counterparty": "group"}
    (rows, _), (flipped, _) = (
        intake(table, edges, **roles) for table in (frame, frame.with_columns(y=1 - frame["y"]))
    )
    assert not np.array_equal(rows.features, flipped.features, equal_nan=True)
    np.testing.assert_array_equal(rows.graph.features, flipped.graph.features)


@pytest.mark.parametrize("header", ["", "payer,payee\n", "source,target\n"])
def test_a_list_of_edges_loses_none_for_lack_of_a_header(tmp_path, header):
    (tmp_path / "edges.csv").write_text(header + "U1,U2\nU2,U3\n")
    assert read_edges(tmp_path / "edges.csv").drop("relation").rows() == [
        ("u1", "u2"),
        ("u2", "u3"),
    ]


def test_links_are_few():
    schema = Schema(roles=Roles(), features=())
    with pytest.raises(RingfenceError, match="16 links"):
        Plan(roles=Roles(label="y"), links=tuple("abcdefghijklmnopq")).with_graph(schema)


def test_words_for_a_gap_link_nothing():
    shops = ["n/a", "N/A", "unknown", "unknown", "mill", "Mill"]
    frame = pl.DataFrame({"shop": shops, "x": np.arange(6.0), "y": [0, 1] * 3})
    model = ringfence.train(frame, label="y", link="shop", compare=False).models["bank"]
    assert model.encode(frame)[:, 1].tolist() == [0, 0, 0, 0, 2, 3]


def test_a_graph_that_no_model_file_can_hold_is_refused(monkeypatch):
    rows, _ = intake(coin_flips(), links=("group",), id="id")
    size = len(msgspec.json.encode(rows.graph, enc_hook=pack_array))
    monkeypatch.setattr(graphs, "LARGEST_FILE", size)
    graphs.require_room({"north": rows})
    monkeypatch.setattr(graphs, "LARGEST_FILE", size - 1000)
    with pytest.raises(RingfenceError, match="north: its graph takes"):
        graphs.require_room({"north": rows})


def test_edges_that_lead_outside_are_counted_in_the_report():
    edges = pl.DataFrame({"src": ["a", "b"], "dst": ["b", "z"]})
    run = ringfence.train(PATH, label="y", id="id", edges=edges, compare=False)
    assert any("1 of 2 edges were left out" in note for note in run.report.notes)


def test_a_popular_value_links_each_row_to_a_few_earlier_ones():
    times = np.random.default_rng(0).permutation(20_000)
    shops = pl.Series(["big"] * 19_990 + [None] * 10)
    frame = pl.DataFrame({"shop": shops, "t": times, "x": times * 1.0, "y": times % 2})
    rows, names = intake(frame, links=("shop",), time="t", ignore=("shop",))
    (lists,), x = rows.around.lists, rows.around.graph.features[0]
    assert np.diff(lists.indptr).max() == MOST_LINKED
    assert lists[19_990:].nnz == 0
    assert (x[lists.indices] < np.repeat(times, np.diff(lists.indptr))).all()
    assert not any("fraud rate of neighbours" in name for name in names)


@pytest.fixture(scope="module")
def rings():
    """Only a row's device tells, through the other rows on it."""
    rng = np.random.default_rng(0)
    device = rng.integers(200, size=3000)
    y = (device < 40).astype(int)
    return pl.DataFrame({"device": device, "x": rng.normal(size=3000) + 0.5 * y, "y": y})


def test_trees_learn_from_linked_rows_by_every_path(rings):
    model = ringfence.train(rings[:2500], label="y", link="device").models["bank"]
    model, test = ringfence.Model.from_bytes(model.to_bytes()), rings[2500:]
    p = model.predict_proba(test)[:, 1]
    assert roc_auc_score(test["y"], p) > 0.98
    assert np.array_equal(model.predict_proba(test.with_columns(y=1 - test["y"]))[:, 1], p)
    assert model.probability(test.row(0, named=True)) == p[0]


def test_the_unlabelled_rows_of_a_long_file_crowd_out_no_labels(rings):
    model = ringfence.train(rings[:1000], label="y", link="device", compare=False).models["bank"]
    column = model.feature_names.index("fraud rate of neighbours by device")
    repeated = rings.filter(y=1)[[0] * 3 * MOST_LINKED]
    assert (model.encode(repeated)[:, column] == 1).all()


def test_a_bank_with_no_frauds_keeps_its_graph(rings):
    banks = {"a": rings[:500], "clean": rings[500:1000].filter(y=0)}
    model = ringfence.train(banks, label="y", link="device", exact=True, compare=False).models[
        "clean"
    ]
    counts = model.encode(banks["clean"][0])[0, model.feature_names.index("neighbours by device")]
    assert counts > 0


def test_neighbours_feed_only_a_banks_own_model_in_private_mode(rings):
    run = ringfence.train(rings, label="y", link="device", simulate_banks=2, compare=False)
    effects = [model.effects(rings[:200]) for model in (run.shared, run.models["bank-01"])]
    assert [bool(found[:, 1:].any()) for found in effects] == [False, True]


@pytest.mark.parametrize(
    ("names", "relations"),
    [
        (("Attributes", "Label", "Network"), ["edges"]),
        (("features", "label", "net_a", "net_b"), ["a", "b"]),
    ],
)
def test_both_layouts_of_mat_file_train_and_score(tmp_path, names, relations):
    rng, path = np.random.default_rng(0), tmp_path / "graph.mat"
    x, joined = rng.normal(size=(200, 2)), rng.random((200, 200)) < 0.02
    savemat(
        path, dict(zip(names, [csc_array(x), x[:, 0] > 0, csc_array(joined), joined], strict=False))
    )
    assert_allclose(read_table(path).select("f0", "f1"), x)
    edges = read_edges(path)
    assert (sorted(set(edges["relation"])), edges.height) == (
        relations,
        joined.sum() * len(relations),
    )
    model = ringfence.train(path, compare=False).models["graph"]
    assert ringfence.evaluate(model, path).auc_roc > 0.95


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (None, "damaged"),
        ({"other": np.ones(3)}, "no nodes"),
        ({"features": np.ones((3, 2)), "label": np.ones(2)}, "3 nodes but 2 labels"),
        ({"features": np.ones((0, 10**9)), "label": np.ones(0)}, "too many features"),
        ({"features": "text", "label": np.ones(2)}, "real numbers"),
        ({"features": np.ones((2, 2)), "label": [0, 1]}, "no edges"),
        ({"features": np.ones((2, 2)), "label": [0, 1], "net_a": np.ones((2, 3))}, "not square"),
    ],
)
def test_a_bad_mat_file_is_explained(tmp_path, variables, message):
    path = tmp_path / "bad.mat"
    savemat(path, variables) if variables else path.write_bytes(b"MATLAB 5.0" + bytes(range(200)))
    with pytest.raises(RingfenceError, match=message):
        ringfence.train(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": pl.DataFrame({"a": ["a"], "b": ["b"], "c": [1]})}, "source and target"),
        ({"edges": pl.DataFrame({"a": ["a", None], "b": ["b", "c"]})}, "row 2 of column 'a'"),
        ({"edges": pl.DataFrame({"a": [1], "b": [2]})}, "No edge joins"),
        ({"edges": pl.DataFrame({"a": ["a"], "b": ["b"]}), "id": None}, "--id"),
        ({"edges": {"west": PATH}}, "none of the banks"),
        ({"link": "card"}, "no column 'card'"),
        ({"link": "id,ID"}, "have one name"),
        ({"link": "y"}, "names the label"),
        ({"model": "er-gnn"}, "needs a graph"),
    ],
)
def test_a_bad_graph_is_explained(options, message):
    with pytest.raises(RingfenceError, match=message):
        ringfence.train(PATH, **{"label": "y", "id": "id"} | options)
