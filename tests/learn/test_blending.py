import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve

from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.learn.blending import Candidate, blend_models
from ringfence.learn.mixing import fit_mix
from ringfence.learn.thresholds import Scored, Tuning, tune_threshold
from ringfence.models.blend import Blend, probabilities

RNG = np.random.default_rng(0)
MARGINS = RNG.normal(-4, 2, 40_000)
P = probabilities(MARGINS)
LABELS = (RNG.random(len(P)) < P).astype(np.uint8)


def threshold(amounts=None, **tuning):
    return tune_threshold(Scored.of_rows(MARGINS, LABELS, amounts), Tuning(**tuning))


def test_with_many_rows_the_mix_is_a_logistic_regression():
    margins = np.array([MARGINS + np.random.default_rng(k).normal(1, k, len(P)) for k in (1, 2)])
    weights, shift = fit_mix(margins, LABELS, 1.0, prior=[0.5, 0.5], doubt=0.25)
    reference = LogisticRegression(C=1e9).fit(margins.T, LABELS)
    np.testing.assert_allclose(
        [*weights, shift], [*reference.coef_[0], *reference.intercept_], atol=0.01
    )


@pytest.mark.parametrize("poisoned", [-8 - MARGINS, MARGINS[::-1]], ids=["flipped", "random"])
def test_a_bank_with_forty_positives_drops_a_poisoned_shared_model(poisoned):
    n = np.searchsorted(np.cumsum(LABELS), 40)
    keys = np.zeros(n, np.uint64)
    rows = Rows(features=np.empty((0, n), np.float32), labels=LABELS[:n], keys=keys, units=keys)
    own, shared = Candidate(Blend(0.0), MARGINS[:n]), Candidate(Blend(0.0), poisoned[:n])
    assert blend_models(rows, own, shared, Tuning(), private=False).shared_weight < 0.2


def test_the_f1_threshold_is_about_the_best_there_is():
    precision, recall, _ = precision_recall_curve(LABELS, P)
    best = (2 * precision * recall / (precision + recall + 1e-12)).max()
    assert f1_score(LABELS, threshold() <= P) > best - 0.002


def test_the_alert_threshold_fills_the_budget():
    assert (threshold(goal="alerts", alert_budget=0.02) <= P).sum() == 800


def test_the_money_threshold_is_where_an_alert_pays_for_itself():
    found = threshold(np.full(len(P), 100.0), goal="money", review_cost=5)
    assert found == pytest.approx(5 / 100, rel=0.25)


@pytest.mark.parametrize("bad", [{"goal": "auc"}, {"alert_budget": 5}, {"review_cost": np.nan}])
def test_senseless_tuning_is_refused(bad):
    with pytest.raises(RingfenceError):
        Tuning(**bad)
