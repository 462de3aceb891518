"""The options of `train` that credit risk needs, and the figures that it reports."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import brier_score_loss, f1_score, precision_recall_curve, roc_auc_score
from tables import PRIVATE_MODELS, brief, dealt, payments

import ringfence
from ringfence import RingfenceError

JULY = date(2024, 7, 1)
DATED = {"label": "fraud", "time": "opened", "test_from": "2024-07-01"}


def loans(n_rows, seed=0):
    days = np.random.default_rng(seed).integers(300, size=n_rows).tolist()
    opened = pl.Series([date(2024, 1, 1) + timedelta(days=day) for day in days])
    return payments(n_rows, seed).with_columns(opened=opened)


@pytest.fixture(scope="module")
def banks():
    return dealt(loans(9000), 3)


@pytest.mark.parametrize("mode", [{"exact": True}, {"epsilon": 2}])
def test_the_report_measures_the_saved_models_on_the_later_rows(banks, mode):
    run = ringfence.train(banks, **DATED, **mode)
    for reported in run.report.banks:
        later = banks[reported.name].filter(pl.col("opened") >= JULY)
        model, y = run.models[reported.name], later["fraud"].to_numpy()
        p, found = model.predict_proba(later)[:, 1], reported.results["federated"]
        precision, recall, _ = precision_recall_curve(y, p)
        assert reported.tested_rows == len(later)
        assert found.gini.value == pytest.approx(2 * roc_auc_score(y, p) - 1)
        assert found.ks == pytest.approx(ks_2samp(p[y == 1], p[y == 0]).statistic)
        assert found.f1 == pytest.approx(f1_score(y, model.predict(later)))
        assert found.recall_at_80_precision == pytest.approx(recall[precision >= 0.8].max())
        assert found.calibration.brier == pytest.approx(brier_score_loss(y, p))
        assert found.calibration.error < 0.05
        assert found.stability < 0.1


def test_later_rows_never_reach_a_model(banks):
    later = pl.col("opened") >= JULY
    flipped = {
        name: frame.with_columns(fraud=pl.when(later).then(1 - pl.col("fraud")).otherwise("fraud"))
        for name, frame in banks.items()
    }
    runs = [ringfence.train(b, **DATED, exact=True, compare=False) for b in (banks, flipped)]
    assert runs[0].models["bank-01"].to_bytes() == runs[1].models["bank-01"].to_bytes()
    assert runs[0].report.held_out


def test_labels_that_had_not_come_by_then_are_not_trained_on(banks):
    bank = banks["bank-01"]
    known = bank.filter(pl.col("opened") < JULY - timedelta(days=30))
    delayed = ringfence.train(bank, **DATED, label_delay="30d").models["bank"]
    cut = ringfence.train(known, label="fraud", time="opened", compare=False).models["bank"]
    assert np.array_equal(delayed.predict_proba(bank), cut.predict_proba(bank))


def test_the_stability_index_shows_that_the_later_applicants_differ(banks):
    drifted = banks["bank-01"].with_columns(x=pl.col("x") + 1.5 * (pl.col("opened") >= JULY))
    report = ringfence.train(drifted, **DATED).report
    assert report.banks[0].results["alone"].stability > 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_from": "2030-01-01"}, "No labelled row is as late"),
        ({"test_from": "2020-01-01"}, "bank-01, bank-02, bank-03: no row's label"),
        ({"test_from": "soon"}, "must be a time"),
        ({"time": None}, "needs the rows' times"),
    ],
)
def test_a_time_that_leaves_nothing_to_do_is_refused(banks, options, message):
    with pytest.raises(RingfenceError, match=message):
        ringfence.train(banks, **DATED | options)


def unlike_banks():
    """`code` marks bad loans at the large bank only, and shows which bank it is."""
    banks = {"large": payments(12_000, 1), "small": payments(1200, 2)}
    for (name, frame), sign, level in zip(banks.items(), (3, 0), (0, 2), strict=True):
        noise = np.random.default_rng(level).normal(size=len(frame))
        banks[name] = frame.with_columns(code=noise + sign * frame["fraud"].to_numpy() + level)
    return banks


@pytest.mark.parametrize(
    ("model", "mode"), [("trees", {"exact": True}), *((m, {"epsilon": 3}) for m in PRIVATE_MODELS)]
)
def test_the_shared_model_does_not_read_a_shifted_column(model, mode):
    banks = unlike_banks()
    options = {"model": model, "compare": False, **brief(model), **mode}
    run = ringfence.train(banks, label="fraud", drop_shifted=True, **options)
    assert run.report.dropped == ["code"]
    moved = banks["small"].with_columns(code=-pl.col("code"))
    assert np.array_equal(run.shared.predict_proba(moved), run.shared.predict_proba(banks["small"]))
    spent = sum(asked.budget_share for asked in run.report.left_each_bank)
    assert spent == pytest.approx(0 if "exact" in mode else 1)


def test_the_report_says_whether_the_drop_helped_each_bank(tmp_path):
    options = {"label": "fraud", "model": "logistic", "exact": True, "out": tmp_path}
    report = ringfence.train(unlike_banks(), drop_shifted=True, **options).report
    large, small = (bank.gain_from_drop.auc_pr for bank in report.banks)
    assert small.value > 0
    assert large.high < 0.01
    assert "Did dropping the shifted columns help?" in (tmp_path / "report.html").read_text()
