import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from ringfence.metrics import Confusion, Figure, Ranking


def scored(seed, n_rows=2000, digits=1):
    rng = np.random.default_rng(seed)
    labels = (rng.random(n_rows) < 0.1).astype(np.uint8)
    return labels, (rng.normal(size=n_rows) + 1.5 * labels).round(digits)


@pytest.mark.parametrize("digits", [0, 1, 9])
@pytest.mark.parametrize("seed", range(3))
def test_areas_and_curves_agree_with_scikit_learn(seed, digits):
    labels, scores = scored(seed, digits=digits)
    ranking = Ranking(labels, scores)
    expected = average_precision_score(labels, scores), roc_auc_score(labels, scores)
    np.testing.assert_allclose(ranking.point_areas(), expected)
    precision, recall, _ = precision_recall_curve(labels, scores)
    assert set(ranking.curve()) <= set(zip(recall.round(4), precision.round(4), strict=True))


def test_resamples_vary_as_much_as_fresh_samples_do():
    fresh = np.array([Ranking(*scored(seed)).point_areas() for seed in range(200)])
    resampled = np.array(Ranking(*scored(0)).areas())
    np.testing.assert_allclose(resampled.std(axis=1), fresh.std(axis=0), rtol=0.25)


@pytest.mark.parametrize("label", [0, 1])
def test_areas_of_one_label_are_undefined(label):
    areas = Ranking(np.full(5, label), np.arange(5.0)).areas()
    assert [Figure.of(samples) for samples in areas] == [None, None]


def test_an_alert_budget_that_ends_in_a_tie_takes_a_fair_share_of_it():
    ranking = Ranking(np.array([1, 0, 1, 0]), np.array([9.0, 5, 5, 1]))
    catch = ranking.catch(0.5, np.array([10.0, 20, 30, 40]))
    assert (catch.alerts, catch.positives, catch.money) == (2, 1.5, 25)


def test_confusion_counts():
    found = Confusion.of(np.array([1, 1, 1, 0, 0]), np.array([1, 0, 0, 1, 0], bool))
    assert (found.precision, found.recall, found.f1, found.cleared) == (0.5, 1 / 3, 0.4, 1)
