from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import payments
from xgboost import XGBClassifier

pytest.importorskip("pyspark", reason="needs the spark extra")

from pyspark.ml import Estimator
from pyspark.ml.linalg import Vectors

import ringfence
from ringfence.data.agreed.mapping import NO_MAPPING
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import prepare
from ringfence.data.roles import Roles
from ringfence.learn.imbalance import NEIGHBOURS, Recipe, recipe
from ringfence.models.blend import probabilities
from ringfence.models.convert.columns import Columns
from ringfence.spark.engine import spark_engine
from ringfence.spark.grid import examples, resampling
from ringfence.spark.grid.learners import fit_xgboost
from ringfence.spark.grid.resampling import Resampler
from ringfence.workflows.compare.engine import Job
from ringfence.workflows.compare.grid import MODELS
from ringfence.workflows.compare.profile import learn_inputs
from ringfence.workflows.compare.split import Selection, Split

ROLES = Roles(label="fraud")
TABLE = payments(3000).filter((pl.col("fraud") == 0) | (pl.int_range(pl.len()) % 4 == 0))
SCHEMA = infer_schema({"table": TABLE}, ROLES)
ROWS, _ = prepare(TABLE, SCHEMA)
CATEGORIES = np.array([feature.kind == "category" for feature in SCHEMA.features])
SPLIT = Split(by_time=False, seed=0, cuts=((0.7,), (0.7,)))
TRAINING, TEST = Selection(SPLIT, (0,)), Selection(SPLIT, (1,))
BRIEF = {"trees": 3, "depth": 3, "rate": 0.5, "width": 4, "passes": 2, "columns": 1.0}


@pytest.fixture(scope="module")
def engine(spark):
    with spark_engine(spark) as engine:
        engine.open(TABLE, ROLES, NO_MAPPING)
        yield engine


@pytest.fixture(scope="module")
def inputs(engine):
    return learn_inputs(engine, SCHEMA, TRAINING)


def job_for(model, strategy, inputs, selection=TRAINING):
    negatives, positives = np.bincount(selection.of(ROWS).labels).tolist()
    return Job(
        model=model,
        strategy=strategy,
        settings={name: BRIEF.get(name, value) for name, value in MODELS[model].defaults.items()},
        rows=selection,
        negatives=negatives,
        positives=positives,
        inputs=inputs,
        seed=0,
    )


@pytest.fixture
def sources(monkeypatch):
    """Spark's own models, as they are fitted."""
    fitted, fit = [], Estimator.fit
    monkeypatch.setattr(Estimator, "fit", lambda *given: fitted.append(fit(*given)) or fitted[-1])
    return fitted


def sparks_own(spark, model, job, source):
    scaled = model in ("logistic", "mlp")
    reader = job.inputs if scaled else Columns.like(job.inputs, examples.GAP_VALUE)
    matrix = reader.of(TEST.of(ROWS).features)
    if model == "xgboost":
        booster = source.get_booster()
        return booster.inplace_predict(matrix, missing=examples.GAP_VALUE, validate_features=False)
    frame = spark.createDataFrame([(Vectors.dense(row),) for row in matrix], ["features"])
    return [row.probability[1] for row in source.transform(frame).collect()]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_honours_weights_and_agrees_with_its_source(spark, engine, inputs, model, sources):
    job, test = job_for(model, "weights", inputs), TEST.of(ROWS)
    fit = engine.fit(job)
    fit.blend.check(len(SCHEMA.features))
    ours = probabilities(fit.blend.margins(test.features))
    assert_allclose(ours, sparks_own(spark, model, job, sources[-1]), atol=1e-6, rtol=0)
    assert roc_auc_score(test.labels, ours) > 0.7
    # One row in twenty is positive, and only the weights make a model take the classes for even.
    assert 0.4 < (ours[test.labels == 0].mean() + ours[test.labels == 1].mean()) / 2 < 0.6
    assert (fit.equivalent is not None) == (model == "mlp")


def test_the_penalty_means_what_it_does_in_scikit_learn(engine, inputs):
    job = replace(job_for("logistic", "weights", inputs), settings={"penalty": 30.0})
    rows = TRAINING.of(ROWS)
    theirs = LogisticRegression(C=1 / 30, class_weight="balanced", tol=1e-8)
    theirs.fit(matrix := inputs.of(rows.features).astype(float), rows.labels)
    ours = engine.fit(job).blend.margins(rows.features)
    assert_allclose(ours, theirs.decision_function(matrix), atol=0.01)


def resampled(spark, steps, rows=ROWS, **options):
    """From three partitions: one is empty, and another has no positive row."""
    apart = (rows.labels == 0) & (np.arange(len(rows)) % 3 == 0)
    parts = [rows.take(np.flatnonzero(mask)) for mask in (apart, apart & ~apart, ~apart)]
    resampler = Resampler(rows=TRAINING, recipe=steps, categories=CATEGORIES, seed=0, **options)
    pieces, sizes = resampler.apply(spark.sparkContext.parallelize(parts, 3))
    found = pieces.glom().collect()
    assert [sum(len(piece.labels) for piece in part) for part in found] == sizes.tolist()
    x, labels = map(np.hstack, zip(*(piece for part in found for piece in part), strict=True))
    return x, labels


def distinct(x):
    return {row.tobytes() for row in x.T}


@pytest.mark.parametrize("strategy", ["undersample", "smote", "hybrid"])
def test_a_strategy_leaves_the_counts_of_its_recipe_and_no_test_row(spark, strategy):
    training = TRAINING.of(ROWS)
    counts = np.bincount(training.labels)
    steps = recipe(strategy, *counts)
    x, labels = resampled(spark, steps)
    assert np.bincount(labels).tolist() == (counts * steps.factors).round().tolist()
    assert distinct(x[:, labels == 0]) <= distinct(training.features)
    assert distinct(x[:, labels == 1]) >= distinct(training.features[:, training.labels == 1])
    assert not distinct(x) & distinct(TEST.of(ROWS).features)


def test_smote_finds_neighbours_among_all_partitions(spark):
    rare = np.flatnonzero((ROWS.labels == 1) & TRAINING.mask(ROWS))
    rows = ROWS.take(rare[~np.isnan(ROWS.features[:, rare]).any(axis=0)])
    parts = [rows.take(np.arange(first, len(rows), 2)) for first in (0, 1)]
    resampler = Resampler(rows=TRAINING, recipe=Recipe(1, made=2), categories=CATEGORIES, seed=0)
    pieces = resampler.apply(spark.sparkContext.parallelize(parts, 2)).pieces.collect()
    real = rows.features[~CATEGORIES].T.astype(float)
    made = np.hstack([piece.x for piece in pieces])[~CATEGORIES].T / real.std(axis=0)
    real /= real.std(axis=0)
    apart, reach = cdist(real, real), cdist(made, real)
    nearest = apart.argsort(axis=1)[:, 1 : NEIGHBOURS + 1]
    detours = reach[:, :, None] + reach[:, nearest] - np.take_along_axis(apart, nearest, axis=1)
    assert len(made) == len(np.unique(made, axis=0)) == 3 * len(real)
    assert detours.min(axis=(1, 2)).max() < 1e-4


def test_many_rare_rows_are_searched_in_groups(spark, monkeypatch):
    monkeypatch.setattr(resampling, "NEIGHBOURHOOD", 60)
    x, labels = resampled(spark, Recipe(1, made=1.0))
    assert len(distinct(x[:, labels == 1])) == 2 * TRAINING.of(ROWS).labels.sum()


@pytest.mark.parametrize("n_frauds", [1, 3])
def test_smote_makes_do_with_a_few_frauds(spark, n_frauds):
    frauds = np.flatnonzero((ROWS.labels == 1) & TRAINING.mask(ROWS))[:n_frauds]
    rows = ROWS.take(np.r_[frauds, np.flatnonzero(ROWS.labels == 0)])
    counts = np.bincount(TRAINING.of(rows).labels)
    x, labels = resampled(spark, recipe("hybrid", *counts), rows)
    assert_allclose(np.bincount(labels), [counts[0] / 5, counts[0] / 10], atol=0.5)
    made, real = x[0, labels == 1], ROWS.features[0, frauds]
    assert real.min() - 1e-6 <= made.min() <= made.max() <= real.max() + 1e-6


def test_copies_weigh_the_rare_rows_evenly(spark):
    x, labels = resampled(spark, Recipe(1, made=6.5), copies=True)
    assert set(Counter(row.tobytes() for row in x.T[labels == 1]).values()) == {7, 8}


def test_xgboost_joins_its_workers_though_one_account_has_every_row(spark, inputs, monkeypatch):
    monkeypatch.setattr(examples, "FEWEST_ROWS", 100)
    every = Selection(SPLIT, (0, 1))
    job = job_for("xgboost", "none", inputs, every)
    lopsided = spark.sparkContext.parallelize([ROWS, ROWS.take(np.arange(0))], 2)
    held = examples.Examples(spark, lopsided, CATEGORIES, job)
    ours = fit_xgboost(held, job).blend.margins(ROWS.features)
    held.release()
    assert held.for_trees.n_partitions == 2
    alone = XGBClassifier(n_estimators=3, max_depth=3, learning_rate=0.5, base_score=0.5, n_jobs=1)
    matrix = Columns.like(inputs).of(ROWS.features)
    theirs = alone.fit(matrix, ROWS.labels).predict(matrix, output_margin=True)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95  # their bins differ a little


def test_cells_outside_a_declared_range_are_refused_as_on_one_machine(spark, tmp_path):
    (config := tmp_path / "ringfence.toml").write_text("[ranges]\nx = [5, 6]\n")
    for master in (None, "local[2]"):
        with pytest.raises(ringfence.RingfenceError, match="column 'x'"):
            ringfence.compare(TABLE, label="fraud", config=config, spark=master)


def test_a_comparison_by_time_comes_out_as_on_one_machine(spark, tmp_path):
    table = TABLE.with_columns(at=pl.int_range(pl.len()) * 600, ref=pl.int_range(pl.len()))
    table = table.with_columns(card=pl.col("ref") % 90, shop=pl.col("ref") * 7 % 31)
    table = pl.concat([table, table.head(400)]).rename({"x": "own_x"})
    parts = tmp_path / "parts"
    parts.mkdir()
    for number, part in enumerate(table.iter_slices(2000)):
        part.write_csv(parts / f"{number}.csv")
    options = {"label": "fraud", "time": "at", "models": "logistic", "strategies": "weights"}
    options |= {"account": "card", "counterparty": "shop", "label_delay": "1h", "amount": "amount"}
    options |= {"folds": 2, "search": 0.001, "mapping": {"x": {"column": "own_x"}}}
    held = spark.sparkContext._jsc.getPersistentRDDs().size()
    ours = ringfence.compare(parts, spark="local[2]", out=tmp_path / "out", **options).report
    theirs = ringfence.compare(table, **options).report
    assert spark.sparkContext._jsc.getPersistentRDDs().size() == held
    assert (ours.file, ours.rows, ours.gaps) == (theirs.file, theirs.rows, theirs.gaps)
    assert ours.notes == theirs.notes
    assert "repeat another" in str(ours.notes) and "'ref' looks like an id" in str(ours.notes)
    assert ours.search.tried == 1
    assert ours.winner.auc_roc == pytest.approx(theirs.winner.auc_roc, abs=0.005)
    scores = ringfence.load(tmp_path / "out/best.model").predict_proba(table)[:, 1]
    assert scores.mean() == pytest.approx(table["fraud"].mean(), abs=0.02)
