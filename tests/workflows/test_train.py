import json
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from tables import PRIVATE_MODELS, brief, dealt, payments

import ringfence
from ringfence import RingfenceError
from ringfence.privacy.ledger import Ledger

BANKS = dealt(payments(2400), 3)


def train(banks=BANKS, **options):
    return ringfence.train(banks, **{"label": "fraud", "compare": False} | options)


def test_the_default_run_is_private_and_says_so(tmp_path):
    run = train(out=tmp_path, compare=True, amount="amount")
    written = {path.name for path in tmp_path.iterdir()}
    models = {f"{name}.model" for name in (*BANKS, "shared")}
    assert written == {*models, "report.html", "report.json", "ledger.db"}
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["protection"]["budget"] == {"epsilon": 1, "delta": 1e-6}
    assert sum(item["budget_share"] for item in report["left_each_bank"]) == pytest.approx(1)
    for bank in report["banks"]:
        assert list(bank["results"]) == ["alone", "federated", "shared", "exact", "pooled"]
        for result in bank["results"].values():
            assert sum(result["confusion"].values()) == bank["tested_rows"]
            assert 0 < result["catch"]["money"] <= bank["tested_money"]
    assert not run.shared.record.confidential
    assert all(model.record.confidential for model in run.models.values())
    page = (tmp_path / "report.html").read_text()
    assert "ε = 1" in page
    assert not re.search(r"<script|<link|src=|href=|url\(", page)


def test_the_report_tests_on_rows_that_were_not_trained_on():
    shuffled = dealt(payments(3000).with_columns(pl.col("fraud").shuffle(0)), 2)
    for quality in train(shuffled, exact=True, compare=True).report.mean.values():
        assert quality.auc_roc.value < 0.56


def test_with_a_time_the_report_tests_on_the_latest_rows():
    frame = payments(3000).with_columns(t=pl.int_range(3000))
    turned = frame.with_columns(x=pl.when(pl.col("t") < 2400).then("x").otherwise(-pl.col("x")))
    report = train(dealt(turned, 2), exact=True, compare=True, time="t").report
    assert [bank.tested_rows for bank in report.banks] == [300, 300]
    assert report.mean["pooled"].auc_roc.value < 0.45


def test_comparison_runs_never_change_the_models():
    first, second = (train(exact=True, compare=compare) for compare in (False, True))
    assert first.shared.version == second.shared.version
    assert first.models["bank-01"].version == second.models["bank-01"].version


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_a_bank_with_no_frauds_trains_and_its_auc_is_undefined(model, exact, tmp_path):
    banks = BANKS | {"clean": payments(300, seed=3).filter(fraud=0), "one": payments(1, seed=4)}
    run = train(banks, model=model, exact=exact, compare=True, out=tmp_path, **brief(model))
    assert run.report.banks[3].results["federated"].auc_roc is None
    assert "undefined" in (tmp_path / "report.html").read_text()
    assert np.array_equal(
        *(m.predict_proba(banks["one"]) for m in (run.models["clean"], run.shared))
    )


def test_a_category_at_one_bank_only_is_learned_by_all():
    special = payments(400, seed=2).with_columns(channel=pl.lit("crypto"), fraud=1)
    model = train(BANKS | {"odd": special}, exact=True).models["bank-01"]
    assert model.predict_proba(special)[:, 1].mean() > 0.7


@pytest.mark.parametrize("stray", ["n/a", "#DIV/0!", "about 5"])
def test_a_stray_cell_is_missing_and_counted(stray):
    typed = BANKS["bank-01"].with_columns(pl.col("x").cast(pl.String))
    typed[7, "x"] = stray
    run = train(BANKS | {"bank-01": typed}, exact=True)
    assert {f.name: f.kind for f in run.shared.schema.features}["x"] == "number"
    assert run.report.banks[0].file.unreadable_cells == {"x": 1}


def test_duplicates_are_dropped_and_counted():
    doubled = BANKS | {"bank-01": pl.concat([BANKS["bank-01"], BANKS["bank-01"].head(50)])}
    run = train(doubled, exact=True)
    assert run.report.banks[0].file.duplicates == 50
    assert run.shared.version == train(exact=True).shared.version


def test_separate_cases_that_look_alike_are_pointed_out_if_dropped():
    alike = payments(2000).select("channel", "visits", "fraud")
    notes = train({"a": alike}, duplicates="drop").report.notes
    assert any("--duplicates keep" in note and "probabilities" in note for note in notes)


def test_with_no_rows_set_aside_the_report_gives_no_verdict(tmp_path):
    train(out=tmp_path)
    assert "no rows set aside" in (tmp_path / "report.html").read_text()


def test_one_file_shares_nothing(tmp_path):
    run = train({"only": payments(1500)}, out=tmp_path, compare=True)
    assert run.shared is None
    assert {path.name for path in tmp_path.iterdir()} == {
        "only.model",
        "report.html",
        "report.json",
    }
    assert run.report.protection.mode == "alone"


def test_simulated_banks_are_called_simulated():
    run = train(payments(1500), simulate_banks=3, exact=True)
    assert list(run.models) == list(BANKS)
    assert "simulated" in run.report.notes[0]


def test_the_ledger_keeps_adding_up_and_a_damaged_one_changes_nothing(tmp_path):
    train(out=tmp_path)
    assert train(out=tmp_path, epsilon=0.5).report.banks[0].epsilon_in_total == 1.5
    ledger = Ledger(tmp_path / "ledger.db")
    asked = ledger.answers(ledger.debits()[0].run, "bank-02")
    assert sum(answer.spend for answer in asked) == pytest.approx(1)
    ledger.path.write_bytes(b"")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(RingfenceError, match="damaged"):
        train(out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_runs_on_separate_periods_do_not_add_up(tmp_path):
    timed = {bank: frame.with_columns(t=pl.int_range(800)) for bank, frame in BANKS.items()}
    for period in ("0..400", "400..800"):
        bank = train(timed, out=tmp_path, time="t", period=period).report.banks[0]
        assert (bank.epsilon_in_total, bank.tested_rows) == (1, 400)


def test_markup_in_a_name_stays_text(tmp_path):
    label = "<img src=x onerror=alert(1)>"
    train({"a&b": payments(500).rename({"fraud": label})}, label=label, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<img" not in page
    assert "&lt;img" in page


@pytest.mark.parametrize(
    ("banks", "options", "message"),
    [
        *[(["unread.csv"], {"epsilon": e}, "epsilon must be") for e in (0, -1, np.nan)],
        (["unread.csv"], {"epsilon": 1, "exact": True}, "one or the other"),
        (["unread.csv"], {"model": "forest"}, "Choose from"),
        (["unread.csv"], {"label": None}, "--label"),
        (["unread.csv"], {"tune": "money"}, "--amount"),
        (["unread.csv"], {"time": "t", "period": "soon"}, "--period must be"),
        (["unread.csv"], {"lable": "fraud"}, "lable"),
        (["a/north.csv", "b/North.csv"], {}, "Two models"),
        (["shared.csv", "b.csv"], {}, "Two models"),
        ({"../up": payments(9)}, {}, "cannot name a bank"),
        (BANKS | {"empty": payments(0)}, {}, "empty.*no rows"),
        ({"a": payments(99).filter(fraud=0)}, {}, "No row is positive"),
        (BANKS, {"simulate_banks": 4}, "just one file"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(banks, options, message, tmp_path):
    with pytest.raises(RingfenceError, match=message):
        train(banks, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_evaluation_agrees_with_scikit_learn():
    model, test = train(exact=True).shared, payments(2000, seed=9)
    found, p = ringfence.evaluate(model, test), model.predict_proba(test)[:, 1]
    assert found.auc_roc == pytest.approx(roc_auc_score(test["fraud"], p))
    assert found.auc_pr == pytest.approx(average_precision_score(test["fraud"], p))
    assert found.f1 == pytest.approx(f1_score(test["fraud"], model.predict(test)))
    assert ringfence.evaluate(model, test.filter(fraud=0)).auc_roc is None
