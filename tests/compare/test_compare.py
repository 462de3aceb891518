import json
import subprocess
import time
from datetime import date

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup
from filelock import FileLock
from servers import COMMAND
from sklearn.metrics import roc_auc_score
from tables import payments

import ringfence
from ringfence import RingfenceError
from ringfence.learn.imbalance import STRATEGIES
from ringfence.workflows.compare.embedded import Embedded
from ringfence.workflows.compare.grid import MODELS

QUICK = {"label": "fraud", "models": "logistic", "strategies": "none,undersample"}


def timed(n_rows):
    return payments(n_rows).with_columns(at=pl.int_range(n_rows) * 600)


def with_frauds(n_frauds, n_others=120):
    frame = payments(400)
    return pl.concat([frame.filter(fraud=1).head(n_frauds), frame.filter(fraud=0).head(n_others)])


@pytest.fixture
def fits(monkeypatch):
    jobs, fit = [], Embedded.fit
    monkeypatch.setattr(Embedded, "fit", lambda self, job: jobs.append(job) or fit(self, job))
    return jobs


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    frame = payments(1500).rename({"z": "<script>z"})
    return ringfence.compare(frame, label="fraud", amount="amount", out=out), out


def test_the_report_has_25_cells_of_plain_numbers(grid):
    results = json.loads((grid[1] / "report.json").read_text())["results"]
    cells = sorted((result["model"], result["strategy"]) for result in results)
    assert cells == sorted((model, strategy) for model in MODELS for strategy in STRATEGIES)
    for result in results:
        assert all(0 < result[name] < 1 for name in ("precision", "recall", "f1", "auc_pr"))
        assert result["auc_roc"] > 0.7
        assert result["caught"] + result["missed"] == results[0]["caught"] + results[0]["missed"]


def test_balancing_raises_recall_at_one_half(grid):
    recall = {(r.model, r.strategy): r.at_half.recall for r in grid[0].report.results}
    assert all(recall[model, "undersample"] > recall[model, "none"] + 0.1 for model in MODELS)


def test_the_winner_has_the_best_out_of_fold_scores_of_those_that_lasted(grid):
    report = grid[0].report
    order = [(result.folds, result.validation.auc_pr) for result in report.results]
    assert order == sorted(order, reverse=True)
    assert (order[0][0], order[-1][0]) == (5, 1)
    assert report.winner.validation == report.results[0].validation


def test_the_page_has_no_script_and_keeps_names_as_text(grid):
    page = BeautifulSoup((grid[1] / "report.html").read_text(), "html.parser")
    assert not page.select("script")
    assert "<script>z" in page.text
    assert len(page.select(".whisker")) == len(page.select(".curves polyline")) == 25


def test_the_saved_model_gives_the_reported_figures(tmp_path):
    frame = timed(3000)
    options = {"models": "forest", "strategies": "hybrid", "folds": 2, "out": tmp_path}
    winner = ringfence.compare(frame, label="fraud", time="at", **options).report.winner
    found = ringfence.evaluate(ringfence.load(tmp_path / "best.model"), frame.tail(600))
    assert (found.precision, found.recall) == pytest.approx((winner.precision, winner.recall))
    assert found.auc_pr == pytest.approx(winner.auc_pr, abs=3e-3)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_probabilities_are_those_of_real_rows_under_any_strategy(strategy):
    frame = payments(8000).filter((pl.col("fraud") == 0) | (pl.int_range(8000) % 4 == 0))
    best = ringfence.compare(frame, **QUICK | {"strategies": strategy}).best
    assert best.predict_proba(frame)[:, 1].mean() == pytest.approx(frame["fraud"].mean(), rel=0.1)


def test_test_rows_take_no_part_in_any_choice():
    frame = timed(2000)
    late = pl.int_range(2000) >= 1600
    spoiled = frame.with_columns(
        pl.when(late).then(1 - pl.col("fraud")).otherwise("fraud").alias("fraud"),
        pl.when(late).then(pl.col("x") * 9).otherwise("x").alias("x"),
    )
    first, second = (ringfence.compare(f, time="at", **QUICK) for f in (frame, spoiled))
    assert first.best.version == second.best.version
    assert first.report.winner.auc_roc > 0.7 > 0.3 > second.report.winner.auc_roc


def test_a_real_gap_is_told_from_noise():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1500))
    frame = pl.DataFrame({"a": a, "b": b, "fraud": (a * b + rng.normal(0, 0.2, 1500) > 0.8) * 1})
    options = {"models": "logistic,xgboost", "strategies": "none,weights", "folds": 2}
    results = ringfence.compare(frame, label="fraud", **options).report.results
    assert [(r.model, r.verdict) for r in results] == [
        ("xgboost", "first"),
        ("xgboost", "noise"),
        *[("logistic", "worse")] * 2,
    ]


def test_many_frauds_of_two_accounts_prove_no_gap():
    frame = timed(1500).with_columns(
        card=pl.int_range(1500) % pl.when(fraud=1).then(2).otherwise(50)
    )
    report = ringfence.compare(frame, time="at", account="card", folds=2, **QUICK).report
    assert report.rows["test"].positives > 30
    assert "only a few accounts" in " ".join(report.notes)
    assert [cell.verdict for cell in (*report.results, *report.finalists)] == ["first", "noise"] * 2


def test_the_winner_remembers_the_mapping_of_its_table(tmp_path):
    frame = payments(500)
    own = frame.rename({"x": "own_x"})
    mapping = {"x": {"column": "own_x"}}
    ringfence.compare(own, mapping=mapping, out=tmp_path, **QUICK)
    saved = ringfence.load(tmp_path / "best.model")
    assert "x" in saved.feature_names
    assert saved.score_table(own).equals(ringfence.compare(frame, **QUICK).best.score_table(frame))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("signal", ["category", "gap", "date", "history"])
def test_every_model_reads_every_kind_of_feature(model, signal):
    rng = np.random.default_rng(0)
    fraud, noise = rng.random(600) < 0.2, rng.normal(size=600)
    frame = pl.DataFrame({"fraud": fraud, "noise": noise, "empty": [1.0, *[None] * 599]})
    cells = {
        "category": np.where(fraud, rng.choice(["a", "c"], 600), rng.choice(["b", "d"], 600)),
        "gap": pl.Series(np.where(fraud, np.nan, rng.normal(size=600)), nan_to_null=True),
        "date": np.datetime64(date(2024, 1, 1)) + 400 * fraud + rng.integers(100, size=600),
        "history": np.cumsum(np.where(fraud, 5, 4000)),  # a fraud follows at once
    }[signal]
    frame = frame.with_columns(signal=pl.Series(cells), card=pl.lit("one"))
    roles = {"time": "signal", "account": "card"} if signal == "history" else {}
    options = {"models": model, "strategies": "hybrid", "folds": 2}
    best = ringfence.compare(frame, label="fraud", **options, **roles).best
    assert roc_auc_score(fraud, best.predict_proba(frame)[:, 1]) > 0.95


def test_ranking_by_cost_puts_the_cheapest_first():
    report = ringfence.compare(payments(2000), amount="amount", tune="money", **QUICK).report
    costs = [result.validation.cost for result in report.results]
    assert costs[0] < costs[1]
    assert report.winner.cost < report.money_at_stake / 2


def test_a_search_keeps_to_its_budget_and_replays_without_fitting(tmp_path, fits):
    frame = payments(1000)
    report = ringfence.compare(frame, out=tmp_path, folds=2, search="0.5s", **QUICK).report
    assert len({job.settings["penalty"] for job in fits}) > 1
    assert report.search.seconds >= 0.5 and report.search.tried <= 13
    assert [finalist.searched for finalist in report.finalists].count(True) == 1
    fits.clear()
    again = ringfence.compare(frame, out=tmp_path, folds=2, search=0.5, **QUICK).report
    assert (fits, again.winner) == ([], report.winner)


def test_a_killed_comparison_goes_on_to_the_same_model(tmp_path, fits):
    payments(1000).write_csv(file := tmp_path / "rows.csv")
    options = {"label": "fraud", "models": "xgboost", "strategies": "none,weights"}
    command = [*COMMAND, "compare", file, "--out", tmp_path / "grid"]
    command += [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen(command) as process:
        while process.poll() is None and len(list(tmp_path.glob("grid/.cells/*.cell"))) < 3:
            time.sleep(0.002)
        process.kill()
    assert not (tmp_path / "grid/best.model").exists()
    resumed = ringfence.compare(file, out=tmp_path / "grid", **options)
    assert 2 <= resumed.report.fits_reused == 10 - len(fits) < 10
    assert resumed.best.version == ringfence.compare(file, **options).best.version
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "10 fits came from an earlier run" in printed and "Best: XGBoost" in printed


@pytest.mark.parametrize(
    ("edit", "options", "n_reused"),
    [
        (lambda frame: frame.reverse(), {}, 10),
        (lambda frame: frame, {"tune": "alerts"}, 10),
        (lambda frame: frame, {"strategies": "none,weights"}, 5),
        (lambda frame: frame.with_columns(frame["x"].clone().scatter(7, 0.123)), {}, 0),
        (lambda frame: frame.with_columns(frame["fraud"].clone().scatter(7, None)), {}, 0),
        (lambda frame: frame, {"seed": 1}, 0),
        (lambda frame: frame, {"test": 0.3}, 0),
        (lambda frame: frame, {"folds": 3}, 0),
        (lambda frame: frame, {"ignore": "z"}, 0),
        (lambda frame: frame, {"positive": "0"}, 0),
    ],
)
def test_only_fits_that_still_hold_are_reused(tmp_path, edit, options, n_reused):
    frame = payments(500)
    ringfence.compare(frame, out=tmp_path, **QUICK)
    again = ringfence.compare(edit(frame), out=tmp_path, **QUICK | options)
    assert again.report.fits_reused == n_reused
    assert again.best.version == ringfence.compare(edit(frame), **QUICK | options).best.version


def test_damaged_cells_are_fitted_again(tmp_path):
    first = ringfence.compare(payments(500), out=tmp_path, **QUICK)
    for path in tmp_path.glob(".cells/*.cell"):
        path.write_bytes(path.read_bytes()[:-3] + b"abc")
    second = ringfence.compare(payments(500), out=tmp_path, **QUICK)
    assert (second.report.fits_reused, second.best.version) == (0, first.best.version)


def test_two_comparisons_cannot_share_a_folder(tmp_path):
    with FileLock(tmp_path / ".cells/lock"), pytest.raises(RingfenceError, match="Another"):
        ringfence.compare(payments(500), out=tmp_path, **QUICK)


@pytest.mark.parametrize(("n_frauds", "note"), [(3, "used copies"), (5, "2 neighbours, not 5")])
def test_smote_makes_do_with_few_frauds_and_says_so(tmp_path, n_frauds, note):
    frame = with_frauds(n_frauds)
    report = ringfence.compare(frame, label="fraud", strategies="smote", out=tmp_path).report
    assert note in " ".join(report.notes) and "mostly luck" in " ".join(report.notes)
    assert {result.verdict for result in report.results} == {"first", "noise"}


def test_the_smallest_table_with_nothing_to_learn(tmp_path):
    frame = pl.DataFrame({"ref": range(6), "same": 1.0, "fraud": [0, 1] * 3})
    options = {"label": "fraud", "id": "ref", "strategies": "none", "out": tmp_path}
    results = ringfence.compare(frame, **options).report.results
    assert {result.auc_roc for result in results} == {0.5}


def test_a_strategy_with_nothing_to_do_costs_no_fit_and_says_so(fits):
    report = ringfence.compare(payments(600), **QUICK | {"strategies": "none,smote"}).report
    assert len(fits) == 5
    assert "as even as 'smote' would make them" in " ".join(report.notes)


def test_huge_numbers_spoil_no_model():
    frame = payments(1200).filter((pl.col("fraud") == 0) | (pl.int_range(1200) % 3 == 0))
    wild = [3e38, -3e38, 1e300, float("inf"), 1e-40] * 20
    frame = frame.with_columns(frame["z"].clone().scatter(range(100), wild))
    report = ringfence.compare(frame, label="fraud", strategies="smote", folds=2).report
    assert min(result.auc_roc for result in report.results) > 0.6


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (with_frauds(1), {}, "needs 3 positive .* has 1 and 120"),
        (with_frauds(9).with_columns(card=pl.col("fraud")), {"account": "card"}, "only 1 of the"),
        (with_frauds(9).with_columns(at=pl.int_range(129)), {"time": "at"}, "--split random"),
        (None, {"label": None}, "--label"),
        (None, {"models": "svm"}, "'svm'. Choose from logistic"),
        (None, {"strategies": ""}, "nothing. Choose from none"),
        (None, {"folds": 1}, "from 2 to 20"),
        (None, {"test": float("nan")}, "--test"),
        (None, {"split": "time"}, "--time"),
        (None, {"rank_by": "cost"}, "--amount"),
        (None, {"search": "soon"}, "not a duration"),
    ],
)
def test_mistakes_get_a_cause_and_a_remedy(frame, options, message):
    with pytest.raises(RingfenceError, match=message):
        ringfence.compare(frame, **QUICK | options)
