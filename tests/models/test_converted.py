from itertools import combinations
from math import comb

import msgspec
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from ringfence.arrays import pack_array, unpack_array
from ringfence.errors import RingfenceError
from ringfence.models import export
from ringfence.models.blend import Blend, probabilities
from ringfence.models.convert.boosters import from_xgboost, from_xgboost_forest
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.nodes import Nodes, as_trees, just_above
from ringfence.models.convert.scikit import from_hist_boosting
from ringfence.models.convert.weights import from_layers, from_linear
from ringfence.models.neural.inputs import GAP, KNOTS, Inputs
from ringfence.models.trees.form import DEEPEST, LEAF

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table(n_rows, seed, buckets=(3, 40, 700, 1023)):
    """Three numbers and a category, all with gaps."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(4, n_rows)).astype(np.float32)
    x[2], x[3] = x[2].round(), rng.choice(buckets, n_rows)
    x[rng.random(x.shape) < 0.1] = np.nan
    odds = (
        np.nan_to_num(x[0] * x[1] + x[2])
        + 2 * np.isin(x[3], (40, 1023))
        + np.isnan(x[[0, 3]]).sum(0)
    )
    return x, (rng.random(n_rows) < probabilities(2 * odds - 4)).astype(int)


X, Y = table(1500, 0)
NEW = np.hstack((table(300, 1, (0, 3, 40, 41, 700, 1023))[0], X[:, :300]))
FLAGS = np.array([(0, GAP), (3, 3), (3, 40), (3, 1023), (3, GAP)], np.int32)
LINE = np.tile(np.linspace(-2, 2, KNOTS), (3, 1))
INPUTS = Inputs(np.arange(3, dtype=np.int32), np.zeros(3), np.ones(3), LINE, LINE, FLAGS)
COLUMNS = Columns.like(INPUTS)
EVERY = Columns(np.arange(4), FLAGS[:0])
NATIVE = {"feature_types": ["q", "q", "q", "c"], "enable_categorical": True}


def booster(matrix, **settings):
    return xgboost.train({"objective": "binary:logistic", "nthread": 1, **settings}, matrix, 20)


def xgboost_on_categories():
    source = booster(xgboost.DMatrix(X.T, Y, **NATIVE), max_cat_to_onehot=1, gamma=0.5)
    return from_xgboost(source, EVERY), source.predict(xgboost.DMatrix(NEW.T, **NATIVE))


def xgboost_on_flags():
    source = booster(xgboost.DMatrix(COLUMNS.of(X), Y), num_parallel_tree=3, subsample=0.6)
    return from_xgboost(source, COLUMNS), source.predict(xgboost.DMatrix(COLUMNS.of(NEW)))


def fitted(source, reader):
    source.fit(reader.of(X).astype(float), Y)
    return source.predict_proba(reader.of(NEW).astype(float))[:, 1]


def random_forest():
    settings = {"base_score": 0, "eta": 1, "lambda": 0, "subsample": 0.6, "nthread": 1}
    settings |= {"num_parallel_tree": 8, "max_depth": 14}
    source = xgboost.train(settings, xgboost.DMatrix(COLUMNS.of(X), Y), 1)
    return from_xgboost_forest(source, COLUMNS), source.inplace_predict(COLUMNS.of(NEW))


def hist_boosting(columns=COLUMNS):
    theirs = fitted(source := HistGradientBoostingClassifier(max_iter=10), columns)
    return from_hist_boosting(source, columns), theirs


def boosting_with_gaps_filled():
    return hist_boosting(Columns.like(INPUTS, gap=-1e30))


def logistic():
    theirs = fitted(source := LogisticRegression(), INPUTS)
    return from_linear(INPUTS, source.coef_, source.intercept_.item()), theirs


def relu_network(theirs="relu", ours="relu"):
    source = MLPClassifier((8, 4), theirs, max_iter=10, learning_rate_init=0.05, random_state=0)
    expected = fitted(source, INPUTS)
    return from_layers(INPUTS, source.coefs_, source.intercepts_, ours), expected


def sigmoid_network():
    return relu_network("logistic", "sigmoid")


@pytest.fixture(
    scope="module",
    params=[
        xgboost_on_categories,
        xgboost_on_flags,
        random_forest,
        boosting_with_gaps_filled,
        hist_boosting,
        logistic,
        relu_network,
        sigmoid_network,
    ],
)
def converted(request):
    blend, theirs = request.param()
    return reloaded(blend), theirs


def reloaded(blend):
    packed = msgspec.json.encode(blend, enc_hook=pack_array)
    loaded = msgspec.json.decode(packed, type=Blend, dec_hook=unpack_array)
    loaded.check(4)
    return loaded


def test_it_agrees_with_its_source(converted):
    blend, theirs = converted
    assert_allclose(probabilities(blend.margins(NEW)), theirs, atol=1e-6, rtol=0)


def test_a_row_gives_the_same_bits_alone_and_in_a_batch(converted):
    blend, _ = converted
    assert [blend.margin(row) for row in NEW.T.copy()] == blend.margins(NEW).tolist()


def test_scaled_effects_add_up_to_scaled_log_odds(converted):
    blend, _ = converted
    scaled = blend.scaled(0.5, -2)
    assert_allclose(scaled.margins(NEW), blend.margins(NEW) / 2 - 2, atol=1e-12)
    baselines = scaled.margins(NEW) - scaled.effects(NEW).sum(axis=1)
    assert_allclose(baselines, baselines[0], atol=1e-8)


def test_a_split_beyond_the_largest_numbers_parts_gaps_from_all():
    x = np.tile(np.float32([3e38, -3e38, 0, np.nan]), (4, 20))
    source = booster(xgboost.QuantileDMatrix(x.T, np.isnan(x[0])))
    assert "<inf]" in source.get_dump()[0]
    ours = probabilities(reloaded(from_xgboost(source, EVERY)).margins(x))
    assert_allclose(ours, source.inplace_predict(x.T), atol=1e-6)


def test_effects_are_xgboosts_own():
    source = booster(xgboost.DMatrix(X.T, Y, **NATIVE), max_depth=9, min_child_weight=0.1)
    theirs = source.predict(xgboost.DMatrix(NEW.T, **NATIVE), pred_contribs=True)
    assert_allclose(from_xgboost(source, EVERY).effects(NEW), theirs[:, :-1], atol=1e-5)


def nodes_of(tree):
    splits = tree.feature, just_above(tree.threshold), tree.missing_go_to_left == 0
    leaves = tree.value[:, 0, 1], tree.weighted_n_node_samples
    return Nodes(tree.children_left, tree.children_right, *splits, *leaves)


def test_a_forests_effects_are_in_proportion_to_shapleys_definition():
    source = RandomForestClassifier(3, random_state=0).fit(np.nan_to_num(X.T), Y)
    row = np.array([0.3, -1.2, 1, 40], np.float32)

    def expected(tree, known, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node, 0, 1]
        if tree.feature[node] in known:
            goes_left = row[tree.feature[node]] <= tree.threshold[node]
            return expected(tree, known, left if goes_left else right)
        sides = [expected(tree, known, side) for side in (left, right)]
        return np.average(sides, weights=tree.weighted_n_node_samples[[left, right]])

    def worth(*known):
        return np.mean([expected(tree.tree_, known) for tree in source.estimators_])

    exact = np.zeros(4)
    for known in (known for size in range(4) for known in combinations(range(4), size)):
        for feature in set(range(4)) - set(known):
            exact[feature] += (worth(feature, *known) - worth(*known)) / (4 * comb(3, len(known)))
    forest = as_trees([nodes_of(t.tree_) for t in source.estimators_], EVERY, averaged=True)
    (ours,) = Blend(0.0, (forest,)).effects(row[:, None])
    assert_allclose(ours / ours.sum(), exact / exact.sum(), atol=1e-9)


@pytest.mark.parametrize("convert", [xgboost_on_categories, hist_boosting])
def test_exported_trees_score_and_explain_the_same_in_xgboost(convert):
    blend = convert()[0].scaled(0.7, -1)
    document = export._document(list("abcd"), export._trees(blend, "boosted"))
    loaded = xgboost.Booster(model_file=bytearray(msgspec.json.encode(document)))
    matrix = xgboost.DMatrix(NEW.T, feature_names=list("abcd"))
    assert_allclose(loaded.predict(matrix), probabilities(blend.margins(NEW)), atol=1e-6)
    theirs = loaded.predict(matrix, pred_contribs=True)
    assert_allclose(blend.effects(NEW), theirs[:, :-1], atol=1e-5)


def test_a_random_forest_is_not_exported_as_something_else():
    with pytest.raises(RingfenceError, match="averages probabilities"):
        export._trees(random_forest()[0], "forest")


def test_a_limit_between_two_float32_keeps_both_on_their_sides():
    values = np.random.default_rng(0).normal(size=500).astype(np.float32)
    for nudge in (-1e-12, 0, 1e-12):
        limits = values.astype(float) + nudge
        for x in (np.nextafter(values, -9), values, np.nextafter(values, 9)):
            assert np.array_equal(x >= just_above(limits), x > limits)


def ladder(depth):
    """A tree in which each left child is a leaf."""
    nodes = np.arange(2 * depth + 1)
    lefts = np.where((nodes % 2 == 0) & (nodes < 2 * depth), nodes + 1, -1)
    thresholds = np.linspace(-9, 0, len(nodes), dtype=np.float32)
    tree = Nodes(lefts, lefts + 1, nodes // 2 % 3, thresholds, nodes > 0, nodes / 99, nodes + 1.0)
    return as_trees([tree], EVERY)


def test_depth_has_a_limit_up_to_which_effects_stay_exact():
    blend = reloaded(Blend(0.0, (ladder(DEEPEST),)))
    assert np.ptp(blend.margins(NEW) - blend.effects(NEW).sum(axis=1)) < 1e-9
    with pytest.raises(ValueError, match="depth"):
        ladder(DEEPEST + 1).check(4)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"features": [LEAF, 0, 0, LEAF, LEAF]}, "two children"),  # a split is its own child
        ({"features": [0, LEAF, LEAF, LEAF, 0]}, "two children"),
        ({"features": [0, LEAF, 4, LEAF, LEAF]}, "indices"),
        ({"starts": [0, 2, 5]}, "two children"),
        ({"starts": [0, 5, 5]}, "end to end"),
        ({"starts": [0, 3]}, "end to end"),
        ({"starts": []}, "end to end"),
        ({"chosen_by": [0, -1, -1, -1, -1]}, "indices"),
    ],
)
def test_nodes_that_make_no_tree_are_refused(fields, message):
    arrays = {name: np.array(values, np.int32) for name, values in fields.items()}
    with pytest.raises(ValueError, match=message):
        msgspec.structs.replace(ladder(2), **arrays).check(4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_change_to_the_arrays_is_refused_or_harmless():
    (trees,), rng, n_loaded = xgboost_on_categories()[0].parts, np.random.default_rng(0), 0
    arrays = {k: v for k, v in msgspec.structs.asdict(trees).items() if isinstance(v, np.ndarray)}
    x = NEW[:, :20].copy()
    for name in rng.choice(sorted(arrays), 200):
        changed = arrays[name].copy()
        changed.view(np.uint8).flat[rng.integers(changed.nbytes)] = rng.integers(256)
        try:
            blend = reloaded(Blend(0.0, (msgspec.structs.replace(trees, **{name: changed}),)))
        except ValueError:
            continue
        assert np.isfinite(blend.margins(x)).all() and np.isfinite(blend.effects(x)).all()
        n_loaded += 1
    assert 0 < n_loaded < 200
