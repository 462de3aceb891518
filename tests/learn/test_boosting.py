import numpy as np
import polars as pl
import pytest
import xgboost
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score
from tables import dealt, payments, rows_and_terms

import ringfence
from ringfence.bank.pooled import Pooled
from ringfence.data.roles import Roles
from ringfence.learn.bins import BINS
from ringfence.learn.boosting.gradients import add_histograms
from ringfence.learn.boosting.search import best_split
from ringfence.learn.sampling import FOLDS, folds
from ringfence.learn.sketch import sketch_numbers
from ringfence.learn.splits import find_leaves
from ringfence.learn.training import Training
from ringfence.workflows.fitting import fit_pooled
from ringfence.workflows.plan import Plan

PLAN = Plan(roles=Roles(label="fraud"), budget=None)


def pooled(frame):
    rows, terms = rows_and_terms({"all": frame}, PLAN)
    return rows["all"], Pooled.exact(rows["all"], terms.schema)


def shared(frames):
    return ringfence.train(frames, label="fraud", exact=True, compare=False).shared


@pytest.mark.parametrize("seed", range(4))
def test_the_kernels_find_the_split_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    bins, nodes = rng.integers(12, size=(3, 400), dtype="u1"), rng.integers(2, size=400)
    pairs = np.column_stack((rng.integers(-99, 99, 400), rng.integers(1, 30, 400)))
    histograms = np.zeros((2, 3, BINS, 2), np.int64)
    add_histograms(bins, pairs, (2 * nodes).astype("u1"), np.zeros(2, "u1"), histograms)

    def children(split):
        column, cut, gaps_go_right = split
        right = np.where(bins[column] == 0, gaps_go_right, bins[column] > cut)
        assert np.array_equal(find_leaves(bins, np.array([split], np.int32)), right)
        return np.array([pairs[2 * nodes + right == child].sum(axis=0) for child in range(4)])

    def gain(split):
        gradients, hessians = children(split).T
        return (gradients**2 / (hessians + 5)).sum()

    split, sums = best_split(histograms, 5.0)
    assert gain(split) == pytest.approx(max(map(gain, np.ndindex(3, 12, 2))))
    assert np.array_equal(sums, children(split))


def test_the_model_is_the_same_bit_for_bit_however_rows_are_dealt():
    frame = payments(70_000)  # enough for the sketch to sample, and for several partitions
    by_label = frame.sort("fraud", "x")
    lopsided = {"z": by_label[:65_000], "a": by_label[65_000:].select(frame.columns[::-1])}
    rows, federation = pooled(frame)
    expected = fit_pooled(federation, PLAN).fitted
    for frames in (dealt(frame, 5), lopsided):
        model = shared(frames)
        assert model.threshold == expected.threshold
        assert np.array_equal(
            model.blend.margins(rows.features), expected.blend.margins(rows.features)
        )


def test_it_ranks_as_well_as_xgboost_on_the_pooled_rows():
    frame, test = payments(12_000), payments(20_000, seed=1)
    model = shared(dealt(frame, 3))
    peer = xgboost.XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.07, n_jobs=1)
    peer.fit(model.encode(frame), frame["fraud"])
    ours, theirs = (
        roc_auc_score(test["fraud"], p[:, 1])
        for p in (model.predict_proba(test), peer.predict_proba(model.encode(test)))
    )
    assert ours > theirs - 0.002


def test_each_row_is_left_the_score_of_the_forest_that_never_saw_it():
    rows, federation = pooled(payments(3000))
    fitted, margins = fit_pooled(federation, PLAN)
    (forest,) = fitted.blend.parts
    for fold in range(FOLDS):
        leaves = forest.leaves * FOLDS * (np.arange(len(forest.leaves)) % FOLDS == fold)[:, None]
        one = np.full(len(rows), fitted.blend.bias)
        replace(forest, leaves=leaves).add_margins(rows.features, 0, len(rows), one)
        held_out = folds(rows.units, 0) == fold
        np.testing.assert_allclose(margins[held_out], one[held_out], atol=1e-9)


def test_a_column_of_many_meaningless_categories_leaks_no_label():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "merchant": [f"m{k}" for k in rng.integers(2000, size=6000)],
            "x": rng.normal(size=6000),
            "fraud": rng.integers(2, size=6000),
        }
    )
    rows, federation = pooled(frame)
    assert roc_auc_score(rows.labels, fit_pooled(federation, PLAN).margins) < 0.53


def test_hundreds_of_meaningful_categories_are_learned():
    rng = np.random.default_rng(0)
    merchant, risk = rng.integers(300, size=40_000), rng.normal(-2, 1.2, 300)
    frame = pl.DataFrame(
        {
            "merchant": [f"m{k}" for k in merchant],
            "n": np.arange(len(merchant)) * 7919 % 40_009,
            "fraud": rng.random(len(merchant)) < 1 / (1 + np.exp(-risk[merchant])),
        }
    )
    p, labels = (
        shared(dealt(frame[:30_000], 2)).predict_proba(frame[30_000:]),
        frame["fraud"][30_000:],
    )
    assert roc_auc_score(labels, p[:, 1]) > roc_auc_score(labels, risk[merchant[30_000:]]) - 0.04


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (2018, 0.5), (-3e9, 1e7), (1e-5, 1e-6)])
def test_the_sketch_finds_the_quantiles_at_any_scale(centre, spread):
    values = np.random.default_rng(0).normal(centre, spread, 5000).astype(np.float32)
    rows, federation = pooled(pl.DataFrame({"x": values, "fraud": np.arange(5000) % 2}))
    (sketch,) = sketch_numbers(Training(federation=federation))
    merged = sketch.merged(BINS - 2, drop_empty=True)
    cells = np.searchsorted(merged.edges, rows.features[0], "right")
    np.testing.assert_allclose(merged.counts, np.bincount(cells))
    assert merged.counts.max() < 0.05 * len(rows)
    assert merged.counts[[0, -1]].max() < 0.004 * len(rows)


@pytest.mark.parametrize("options", [{"exact": True}, {"epsilon": 50}])
def test_a_gap_where_training_had_none_counts_as_a_typical_value(options):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"used": rng.choice(["a", "b"], 2000), "noise": rng.random(2000), "x": rng.random(2000)}
    ).with_columns(fraud=(pl.col("used") == "a") | (pl.col("x") < 0.1))
    model = ringfence.train(dealt(frame, 2), label="fraud", compare=False, **options).shared
    assert model.probability({"used": "a"}) > 0.9
    assert model.probability({"used": "b"}) < 0.1
