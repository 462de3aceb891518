from typing import get_args

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import trim_mean
from sklearn.metrics import roc_auc_score
from tables import dealt, payments, runner_for

import ringfence
from ringfence.bank.holdings import Holdings
from ringfence.bank.liars import Lie
from ringfence.errors import FederationError
from ringfence.federation.queries import ONE
from ringfence.federation.robust import Robust
from ringfence.federation.rules import RULES, capped, distances_apart, krum_scores, trimmed_mean
from ringfence.learn.calibration import ScoreCounts
from ringfence.learn.census import LabelCounts

FRAME, TEST = payments(9000), payments(8000, seed=1)
BANKS, LIARS = dealt(FRAME, 9), ("bank-02", "bank-05", "bank-09")


def train(banks=BANKS, **options):
    return ringfence.train(banks, **{"label": "fraud", "exact": True, "compare": False} | options)


def auc(model):
    return roc_auc_score(TEST["fraud"], model.predict_proba(TEST)[:, 1])


@pytest.fixture(scope="module")
def honest_auc():
    honest = {bank: frame for bank, frame in BANKS.items() if bank not in LIARS}
    return {model: auc(train(honest, model=model).shared) for model in ("trees", "logistic")}


@pytest.mark.parametrize("seed", range(3))
def test_the_rules_agree_with_their_definitions(seed):
    answers, equal = np.random.default_rng(seed).normal(size=(10, 6)), np.ones(10)
    nearest = np.sort(cdist(answers, answers, "sqeuclidean"))[:, 1:6]
    np.testing.assert_allclose(krum_scores(distances_apart(answers, equal / 2), 3), nearest.sum(1))
    np.testing.assert_allclose(trimmed_mean(answers, equal, 0.3), trim_mean(answers, 0.3))
    np.testing.assert_allclose(trimmed_mean(answers, equal, 0.5), np.median(answers, 0), atol=1e-6)


def test_no_claimed_size_gives_the_faulty_a_majority():
    weights = capped(np.array([1e9, 1e9, 100, 120, 80, 90, 110]), faulty=2)
    assert weights[:2].sum() < weights[2:].sum()
    assert weights[2:].tolist() == [100, 120, 80, 90, 110]


@pytest.mark.parametrize(
    ("model", "rule", "lie"),
    [
        *[("trees", "multi-krum", lie) for lie in get_args(Lie)],
        *[(model, rule, "flip-signs") for model in ("trees", "logistic") for rule in RULES[1:]],
    ],
)
def test_a_third_of_the_banks_may_lie(model, rule, lie, honest_auc):
    run = train(model=model, aggregate=rule, faulty=3, liars=LIARS, lie=lie)
    assert auc(run.shared) > honest_auc[model] - (0.02 if rule == "krum" else 0.008)
    assert run.shared.record.protection.set_aside == LIARS
    assert any(", ".join(LIARS) in note and "set aside" in note for note in run.report.notes)


def test_plain_sums_are_poisoned_but_an_honest_banks_own_model_is_not():
    run = train(liars=[*BANKS][1:], lie="flip-labels")
    assert auc(run.shared) < 0.4
    assert auc(run.models["bank-01"]) > auc(train({"a": BANKS["bank-01"]}).models["a"]) - 0.005


def test_a_small_honest_bank_is_no_outlier():
    ends = np.cumsum([0, 2500, 2000, 1500, 1200, 1000, 550, 250])
    banks = {f"bank-{k}": FRAME[ends[k] : ends[k + 1]] for k in range(7)}
    assert train(banks, aggregate="multi-krum").shared.record.protection.set_aside == ()


def test_a_private_robust_run_is_compared_under_the_same_lies():
    options = {"exact": False, "epsilon": 8, "model": "logistic", "compare": True}
    report = train(
        dealt(FRAME, 4), **options, aggregate="median", liars="bank-03", lie="scale"
    ).report
    assert "sealed answers" in report.protection.describe()
    assert report.mean["shared"].auc_roc.value > 0.7


def test_a_single_answer_is_sealed_and_carries_the_full_noise():
    runner = runner_for(dealt(FRAME[:90], 9))
    answer = runner.federation.each({"bank-04": ScoreCounts(cuts=np.arange(1.0, 2500), spend=1.0)})
    assert list(answer) == ["bank-04"]
    assert (answer["bank-04"][2:] / ONE).std() == pytest.approx(4.2247, rel=0.055)
    assert [len(asked) for asked in runner.answered.values()] == [0, 0, 0, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("fault", ["negative", "huge", "cut short", "changed on the way"])
def test_a_false_answer_to_a_set_up_query_counts_for_nothing(fault, monkeypatch):
    runner = runner_for(dealt(FRAME[:500], 5), budget=None, rule="median")
    door = runner.doors["bank-02"]
    respond = door.respond
    if fault in ("negative", "huge"):
        false = np.array([-5, 5] if fault == "negative" else [2**40, 0]) * ONE
        monkeypatch.setattr(door._holdings, "answer", lambda *_: false)
    else:
        spoil = (lambda m: m[:-8]) if fault == "cut short" else (lambda m: m[::-1])
        monkeypatch.setattr(door, "respond", lambda request: spoil(respond(request)))
    robust = Robust(runner.federation)
    assert robust.sum(LabelCounts(spend=1.0)).sum() == pytest.approx(400 * ONE)
    assert robust.set_aside == ("bank-02",)


def test_more_false_answers_than_allowed_for_stop_the_run(monkeypatch):
    monkeypatch.setattr(Holdings, "answer", lambda *_: np.array([-5, 5]))
    robust = Robust(runner_for(dealt(FRAME[:500], 5), budget=None, rule="median").federation)
    with pytest.raises(FederationError, match="bank-01"):
        robust.sum(LabelCounts(spend=1.0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aggregate": "krum", "faulty": 4}, "needs 11 banks"),
        ({"aggregate": "mean"}, "must be one of"),
        ({"faulty": 2}, "needs a robust"),
        ({"liars": "nobody"}, "--liars must name"),
        ({"lie": "noise"}, "needs --liars"),
    ],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(ringfence.RingfenceError, match=message):
        train(**options)
