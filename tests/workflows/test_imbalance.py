import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.class_weight import compute_class_weight
from tables import brief, dealt, payments, rows_and_terms

import ringfence
from ringfence import RingfenceError
from ringfence.bank.holdings import Holdings
from ringfence.data.roles import Roles
from ringfence.federation.queries import ONE
from ringfence.learn.census import LabelCounts
from ringfence.learn.imbalance import STRATEGIES, recipe, smote
from ringfence.learn.resampling import Synthesise, steps_for
from ringfence.workflows.plan import Plan


def rare_fraud(n_rows, seed=0):
    """About 3% positive."""
    frame = payments(n_rows, seed)
    lucky = np.random.default_rng(seed).random(n_rows) < 0.15
    return frame.filter((frame["fraud"].to_numpy() == 0) | lucky)


def references(strategy, x, y):
    samplers = {
        "undersample": [RandomUnderSampler()],
        "smote": [SMOTE(sampling_strategy=0.1)],
        "hybrid": [SMOTE(sampling_strategy=0.1), RandomUnderSampler(sampling_strategy=0.5)],
    }
    for sampler in samplers.get(strategy, ()):
        x, y = sampler.fit_resample(x, y)
    weights = compute_class_weight("balanced", classes=np.arange(2), y=y)
    return np.bincount(y) * (weights if strategy == "weights" else 1)


@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_recipes_give_the_counts_of_imbalanced_learn(strategy, rare):
    y = np.where(np.arange(4040) < 40, rare, 1 - rare)
    counts, x = np.bincount(y), np.random.default_rng(0).normal(size=(len(y), 2))
    assert counts * recipe(strategy, *counts).factors == pytest.approx(references(strategy, x, y))


@pytest.mark.parametrize("n_rare", [1, 2, 3, 30])
def test_a_new_row_lies_between_a_rare_row_and_a_near_one(n_rare):
    random = np.random.default_rng(n_rare)
    x = np.vstack((random.normal(size=(2, n_rare)), random.integers(900, size=n_rare)))
    new, parents = smote(x.astype("f4"), np.array([False, False, True]), 200, random)
    points = x[:2].T
    standard = points / (points.std(axis=0) + 1e-12)
    search = NearestNeighbors(n_neighbors=min(6, n_rare)).fit(standard)
    near = search.kneighbors(standard, return_distance=False)
    for row, parent in zip(new.T, parents, strict=True):
        start, ends = points[parent], points[near[parent]]
        detours = np.linalg.norm(row[:2] - start) + np.linalg.norm(ends - row[:2], axis=1)
        assert (detours - np.linalg.norm(ends - start, axis=1)).min() < 1e-5
        assert row[2] in x[2, near[parent]]


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
def test_a_bank_ends_up_with_the_recipes_ratio_however_it_holds_its_rows(strategy):
    plan = Plan(roles=Roles(label="fraud"), budget=None)
    banks, terms = rows_and_terms({"a": rare_fraud(60_000)}, plan)
    counts = np.bincount(banks["a"].labels)
    wanted, answers = recipe(strategy, *counts), []
    categories = tuple(feature.kind == "category" for feature in terms.schema.features)
    join_parts = Synthesise(label=1, made=0, categories=categories, seed=0)
    for threads in (1, 2):
        holdings = Holdings(banks["a"], terms, threads=threads)
        holdings.answer(steps_for(wanted, categories, 0), None)
        answers.append(holdings.answer([join_parts], LabelCounts(spend=1)) / ONE)
    assert answers[0].tolist() == answers[1].tolist()
    ratio = counts[1] / counts[0] * np.exp(-wanted.correction)
    assert answers[0][1] / answers[0][0] == pytest.approx(ratio, rel=0.08)


@pytest.mark.parametrize(
    ("model", "strategy", "mode"),
    [
        *(("trees", strategy, {"exact": True}) for strategy in STRATEGIES[1:]),
        ("logistic", "hybrid", {"exact": True}),
        ("mlp", "undersample", {"exact": True}),
        ("trees", "undersample", {"epsilon": 3}),
    ],
)
def test_probabilities_are_corrected_afterwards(model, strategy, mode):
    banks, new = dealt(rare_fraud(24_000), 3), rare_fraud(20_000, seed=1)
    options = {"label": "fraud", "model": model, "compare": False, **brief(model), **mode}
    run = ringfence.train(banks, imbalance=strategy, **options)
    for trained in (run.shared, run.models["bank-01"]):
        p = trained.predict_proba(new)[:, 1]
        assert p.mean() == pytest.approx(new["fraud"].mean(), rel=0.25)
        assert roc_auc_score(new["fraud"], p) > 0.75


@pytest.mark.parametrize("n_frauds", [1, 3])
def test_smote_works_with_fewer_frauds_than_neighbours(n_frauds):
    frame = payments(400).with_columns(fraud=np.arange(400) < n_frauds)
    model = ringfence.train(frame, label="fraud", imbalance="smote").models["bank"]
    assert 0 < model.predict_proba(frame)[:, 1].mean() < 0.05


@pytest.mark.parametrize("strategy", ["weights", "smote", "hybrid"])
def test_a_private_run_refuses_what_would_count_a_row_many_times(strategy):
    with pytest.raises(RingfenceError, match="Use undersample, or add --exact"):
        ringfence.train(dealt(payments(100), 2), label="fraud", imbalance=strategy)
