from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from ringfence.data.rows import Rows
from ringfence.learn.thresholds import Tuning
from ringfence.metrics import Figure
from ringfence.models.blend import probabilities
from ringfence.workflows.compare.quality import RESAMPLES, figures, tune
from ringfence.workflows.compare.tally import GROUPS, STEP, Tally


def scored(n_rows, seed=0):
    """Rows, and their true log-odds."""
    rng = np.random.default_rng(seed)
    margins, keys = rng.normal(-4, 2, n_rows), rng.integers(2**64, size=n_rows, dtype=np.uint64)
    rows = Rows(
        features=np.zeros((0, n_rows), np.float32),
        labels=(rng.random(n_rows) < probabilities(margins)).astype(np.uint8),
        keys=keys,
        units=keys,
        amounts=rng.lognormal(4, 1, n_rows).astype(np.float32),
    )
    return rows, margins


@pytest.mark.parametrize("cut", [-2.0, 0.0, 50.0])
def test_figures_are_those_of_scikit_learn(cut):
    rows, margins = scored(5000)
    y, flagged, binned = rows.labels, margins >= cut, np.floor(margins / STEP)
    found = figures(Tally.of_margins(margins, rows), cut, Tuning(review_cost=7))
    specificity = metrics.recall_score(y, flagged, pos_label=0)
    expected = {
        "auc_pr": metrics.average_precision_score(y, binned),
        "auc_roc": metrics.roc_auc_score(y, binned),
        "accuracy": metrics.accuracy_score(y, flagged),
        "precision": metrics.precision_score(y, flagged, zero_division=0),
        "recall": metrics.recall_score(y, flagged),
        "f1": metrics.f1_score(y, flagged),
        "specificity": specificity,
        "false_positive_rate": 1 - specificity,
        "score": metrics.f1_score(y, flagged) * specificity,
        "cost": rows.amounts[(y == 1) & ~flagged].sum() + 7 * flagged.sum(),
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)
    assert found["auc_pr"] == pytest.approx(metrics.average_precision_score(y, margins), abs=2e-3)


def test_tallies_of_partitions_add_up_to_that_of_the_table_and_stay_small():
    rows, margins = scored(200_000)
    margins = margins.clip(-1, 0)
    first, empty, last = (
        Tally.of_margins(margins[at], rows.take(at))
        for at in np.split(np.arange(len(rows)), [70_000, 70_000])
    )
    whole = Tally.of_margins(margins, rows)
    for added, expected in zip((first + empty + last).dense(), whole.dense(), strict=True):
        np.testing.assert_allclose(added, expected)
    assert len(whole.slots) <= 2 * GROUPS * (1 / STEP + 1)


def test_intervals_hold_the_truth_about_as_often_as_they_claim():
    def auc_pr(n_rows, seed, n_resamples):
        rows, margins = scored(n_rows, seed)
        tally = Tally.of_margins(margins.round(1), rows)
        return Figure.of(figures(tally, 0.0, Tuning(), n_resamples)["auc_pr"])

    truth = auc_pr(400_000, 0, 0).value
    intervals = [auc_pr(3000, seed, RESAMPLES) for seed in range(1, 151)]
    assert 0.87 <= np.mean([i.low <= truth <= i.high for i in intervals]) < 1


def test_a_paired_gap_shows_what_two_intervals_hide():
    rows, margins = scored(8000)
    blurred = margins + np.random.default_rng(1).normal(0, 0.7, len(rows))
    sharp, blunt = (
        figures(Tally.of_margins(m, rows), 0.0, Tuning(), RESAMPLES)["auc_pr"]
        for m in (margins, blurred)
    )
    assert Figure.of(blunt).high > Figure.of(sharp).low
    assert Figure.of(sharp - blunt).low > 0


def test_copies_within_an_account_do_not_narrow_an_interval():
    rows, margins = scored(2000)
    at = np.tile(np.arange(len(rows)), 5)
    copied = replace(rows.take(at), keys=np.arange(len(at), dtype=np.uint64))
    once, five_times = (
        figures(tally, 0.0, Tuning(), 50)["auc_roc"]
        for tally in (Tally.of_margins(margins, rows), Tally.of_margins(margins[at], copied))
    )
    np.testing.assert_allclose(once, five_times)


def test_tuning_undoes_a_distortion_and_finds_the_best_f1():
    rows, margins = scored(60_000)
    tally = Tally.of_margins(2 * margins + 3, rows)
    tuned = tune(tally, Tuning())
    assert (tuned.slope, tuned.shift) == pytest.approx((0.5, -1.5), abs=0.06)
    precision, recall, _ = metrics.precision_recall_curve(rows.labels, margins)
    best = (2 * precision * recall / (precision + recall + 1e-12)).max()
    assert figures(tally, tuned.cut, Tuning())["f1"] == pytest.approx(best, abs=2e-3)


def test_thresholds_for_money_and_for_alerts():
    rows, margins = scored(60_000)
    tally, for_money = Tally.of_margins(margins, rows), Tuning(goal="money", review_cost=10)
    costs = [figures(tally, cut, for_money)["cost"][0] for cut in np.arange(-5, 1, 0.25)]
    assert figures(tally, tune(tally, for_money).cut, for_money)["cost"] < 1.01 * min(costs)
    cut = tune(tally, Tuning(goal="alerts", alert_budget=0.02)).cut
    assert np.mean(margins >= cut) == pytest.approx(0.02, abs=5e-4)
