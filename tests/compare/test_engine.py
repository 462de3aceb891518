import operator
import pickle
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from tables import payments

from ringfence.data.agreed.mapping import NO_MAPPING
from ringfence.data.roles import Roles
from ringfence.learn.thresholds import Tuning
from ringfence.models.blend import probabilities
from ringfence.workflows.compare.embedded import Embedded, resampled
from ringfence.workflows.compare.engine import Job
from ringfence.workflows.compare.folds import lay_out
from ringfence.workflows.compare.grid import MODELS
from ringfence.workflows.compare.learners import LEARNERS
from ringfence.workflows.compare.options import Options
from ringfence.workflows.compare.profile import learn_inputs
from ringfence.workflows.compare.run import compare_on
from ringfence.workflows.plan import no_progress

OPTIONS = Options(
    roles=Roles(label="fraud"),
    tuning=Tuning(),
    models=("logistic",),
    strategies=("none",),
    split="random",
    test=0.2,
    folds=None,
    rank_by="auc_pr",
    search=0.0,
    seed=0,
)


class Partitioned(Embedded):
    """Sums as a cluster makes them: from pickled functions, over parts of which one is empty."""

    def total(self, measure):
        rows, measure = super().total(lambda rows: rows), pickle.loads(pickle.dumps(measure))
        parts = np.split(np.random.default_rng(0).permutation(len(rows)), [500, 500])
        return reduce(operator.add, (measure(rows.take(part)) for part in parts))


def rare(n_rows=4000):
    return payments(n_rows).filter((pl.col("fraud") == 0) | (pl.int_range(n_rows) % 6 == 0))


def laid_out(frame, options=OPTIONS):
    engine = Embedded()
    schema, summary, *_ = engine.open(frame, options.roles, NO_MAPPING)
    return engine, schema, engine.total(lambda rows: rows), lay_out(engine, summary, options)


@pytest.fixture(scope="module")
def job_and_examples():
    engine, schema, rows, layout = laid_out(rare())
    training, inputs = layout.folds[0].training, learn_inputs(engine, schema, layout.untested[0])
    categories = np.array([feature.kind == "category" for feature in schema.features])

    def make(model, strategy):
        job = Job(
            model=model,
            strategy=strategy,
            settings=MODELS[model].defaults | {"trees": 25},
            rows=training.selection,
            negatives=training.negatives,
            positives=training.positives,
            inputs=inputs,
            seed=0,
        )
        return job, resampled(job.rows.of(rows), categories, job), layout.test.selection.of(rows)

    return make


def test_each_row_is_tested_or_validated_once_and_labels_are_cut_evenly():
    _, _, rows, layout = laid_out(rare())
    held_out = [layout.test, *(fold.validation for fold in layout.folds)]
    assert (sum(part.selection.mask(rows).astype(int) for part in held_out) == 1).all()
    assert layout.test.positives == round(0.2 * rows.labels.sum())
    assert np.ptp([fold.validation.positives for fold in layout.folds]) <= 1
    for training, validation in layout.folds:
        others = validation.selection.mask(rows) | layout.test.selection.mask(rows)
        assert (training.selection.mask(rows) == ~others).all()


def test_an_account_stays_in_one_part():
    frame = rare().with_columns(card=pl.int_range(pl.len()) % 300)
    options = replace(OPTIONS, roles=Roles(label="fraud", account="card"))
    _, _, rows, layout = laid_out(frame, options)
    parts = layout.test.selection.split.parts(rows)
    assert len(set(zip(rows.units, parts, strict=True))) == 300
    assert len(set(parts)) == 6


def test_by_time_a_model_learns_only_labels_known_before_the_rows_that_judge_it():
    frame = rare().with_columns(at=pl.int_range(pl.len()) // 3 * 60)
    roles = Roles(label="fraud", time="at", label_delay=3600)
    _, _, rows, layout = laid_out(frame, replace(OPTIONS, roles=roles, split="time"))
    assert len(layout.folds) == 5
    assert sum(layout.test[1:]) == pytest.approx(0.2 * len(rows), abs=3)
    tested = [(fold.validation, layout.test) for fold in layout.folds[:1]]
    for earlier, later in [*layout.folds, *tested, (layout.untested, layout.test)]:
        pause = later.selection.of(rows).times.min() - earlier.selection.of(rows).times.max()
        assert 3600 < pause <= 3720


def test_partitions_change_nothing():
    whole, parted = (
        compare_on(engine, rare(), NO_MAPPING, OPTIONS, None, no_progress)
        for engine in (Embedded(), Partitioned())
    )
    assert whole.best.version == parted.best.version
    assert whole.report.winner.intervals == parted.report.winner.intervals


@pytest.mark.parametrize(("strategy", "ratio"), [("undersample", 1), ("smote", 10), ("hybrid", 2)])
def test_resampling_reaches_the_papers_ratio_and_invents_no_category(
    job_and_examples, strategy, ratio
):
    _, plain, _ = job_and_examples("gbt", "none")
    _, examples, _ = job_and_examples("gbt", strategy)
    negatives, positives = np.bincount(examples.labels)
    assert negatives / positives == pytest.approx(ratio, rel=0.01)
    channels = [set(np.nan_to_num(e.x[1, e.labels == 1], nan=-1)) for e in (plain, examples)]
    assert channels[0] == channels[1]
    assert len(channels[0]) <= 5


@pytest.mark.parametrize("model", MODELS)
def test_no_model_ignores_the_weights(job_and_examples, model):
    def mean_probability(strategy):
        job, examples, test = job_and_examples(model, strategy)
        return probabilities(LEARNERS[model](examples, job).blend.margins(test.features)).mean()

    assert mean_probability("weights") > 1.5 * mean_probability("none")


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_agrees_with_its_library_on_unseen_rows(job_and_examples, model, monkeypatch):
    fitted = []

    def keeping(function):
        return lambda *args, **more: fitted.append(function(*args, **more)) or fitted[-1]

    monkeypatch.setattr(xgboost, "train", keeping(xgboost.train))
    for estimator in (LogisticRegression, HistGradientBoostingClassifier, MLPClassifier):
        monkeypatch.setattr(estimator, "fit", keeping(estimator.fit))
    job, examples, test = job_and_examples(model, "smote")
    ours = probabilities(LEARNERS[model](examples, job).blend.margins(test.features))
    x = (job.inputs if model in ("logistic", "mlp") else examples.columns).of(test.features)
    if isinstance(source := fitted[0], xgboost.Booster):
        theirs = source.inplace_predict(x)
    else:
        theirs = source.predict_proba(x)[:, 1]
    np.testing.assert_allclose(ours, theirs, atol=1e-6, rtol=0)


def test_rounding_to_levels_moves_no_row_across_a_split(job_and_examples):
    _, examples, _ = job_and_examples("gbt", "none")
    model = HistGradientBoostingClassifier(max_iter=10).fit(examples.rounded(), examples.labels)
    raw = examples.columns.of(examples.x)
    assert not np.array_equal(raw, examples.rounded(), equal_nan=True)
    assert (model.decision_function(raw) == model.decision_function(examples.rounded())).all()


def test_an_interrupted_network_is_not_taken_for_a_finished_one(job_and_examples, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPClassifier, "_backprop", interrupt)
    job, examples, _ = job_and_examples("mlp", "none")
    with pytest.raises(KeyboardInterrupt):
        LEARNERS["mlp"](examples, job)
