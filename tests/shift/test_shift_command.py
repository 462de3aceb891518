"""`ringfence shift` as people use it: files in, and a report out."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
from tables import dealt, payments
from typer.testing import CliRunner

import ringfence
from ringfence.cli import app
from ringfence.privacy.ledger import Ledger

MARKUP = "<script>alert(1)</script>"


def run(*arguments):
    return CliRunner().invoke(app, ["shift", *map(str, arguments)], catch_exceptions=False).output


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """South counts in cents, and has a channel of its own."""
    folder, (north, south) = tmp_path_factory.mktemp("banks"), dealt(payments(12_000), 2).values()
    north.write_csv(folder / "north.csv")
    south.with_columns(pl.col("amount") * 100, pl.col("channel").replace("web", MARKUP)).write_csv(
        folder / "south.csv"
    )
    return [folder / "north.csv", folder / "south.csv"]


@pytest.fixture(scope="module")
def year():
    """From July on x has drifted, and from October on no label is known yet."""
    days = [date(2024, 1, 1) + timedelta(days=k % 366) for k in range(6000)]
    month = pl.col("day").dt.month()
    frame = payments(6000).with_columns(day=pl.Series(days))
    return frame.with_columns(
        pl.col("x") + 2 * (month > 6), fraud=pl.when(month < 10).then("fraud")
    )


def test_it_is_private_by_default_and_writes_a_report_and_a_ledger(files, tmp_path):
    printed = run(*files, "--label", "fraud", "--out", tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["dropped"] == ["amount", "channel"]
    assert report["auc_before"] > 0.9 and report["auc_after"] < 0.55
    assert "Without amount, channel" in printed and "ε = 1" in printed
    assert Ledger(tmp_path / "ledger.db").spent("south").epsilon == 1
    assert sum(asked["budget_share"] for asked in report["left_each_bank"]) <= 1 + 1e-9
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert" in page and "<script" not in page


def test_a_mapping_mends_the_shift(files, tmp_path):
    (tmp_path / "south.toml").write_text(
        f'[amount]\ntimes = 0.01\n[channel.values]\n"{MARKUP}" = "web"\n'
    )
    mapping = f"south={tmp_path / 'south.toml'}"
    printed = run(*files, "--label", "fraud", "--exact", "--mapping", mapping, "--out", tmp_path)
    assert "can barely be told apart" in printed


@pytest.mark.parametrize(
    ("times", "later", "dropped"),
    [
        ({"since": "2024-07-01"}, "2024-07-01 to 2024-12-31", ("x",)),
        ({"since": "2024-04-01", "period": "2024-01-01..2024-07-01"}, "04-01 to 2024-06-30", ()),
        (
            {"period": "2024-10-01..2025-01-01", "against": "2024-01-01..2024-04-01"},
            "2024-10-01 to 2024-12-31",
            ("x",),
        ),
        ({}, "to 2024-12-31", ("x",)),
    ],
)
def test_two_periods_of_one_file_share_nothing(year, tmp_path, times, later, dropped):
    report = ringfence.shift(year, label="fraud", time="day", out=tmp_path, **times)
    assert (report.dropped, report.protection) == (dropped, None)
    assert later in report.banks[1].name
    assert not Ledger(tmp_path / "ledger.db").debits()
    assert "Nothing shared" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time": None}, "only one file"),
        ({"since": "soon"}, "--since must be a time"),
        ({"since": "2030-01-01"}, "no rows: the file runs from 2024-01-01 to 2024-12-31"),
        ({"against": "2024-01-01..2024-04-01"}, "together"),
        ({"period": "2024-01-01..2024-04-01", "against": "2024-03-01..2024-05-01"}, "overlap"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"ignore": "x,z,amount,visits,channel"}, "no feature|No column"),
    ],
)
def test_a_mistake_is_named(year, options, cause):
    with pytest.raises(ringfence.RingfenceError, match=cause):
        ringfence.shift(year, **{"label": "fraud", "time": "day"} | options)


def test_too_many_banks_and_periods_of_several_are_refused_before_any_file_is_read():
    with pytest.raises(ringfence.RingfenceError, match="from 2 to 100 banks"):
        ringfence.shift([f"{k}.csv" for k in range(101)], label="fraud")
    with pytest.raises(ringfence.RingfenceError, match="one file"):
        ringfence.shift(["a.csv", "b.csv"], label="fraud", time="day", since="2024-07-01")


def test_a_private_run_that_drops_shifted_columns_writes_its_report(tmp_path):
    banks = dealt(payments(2000), 2)
    ringfence.train(
        banks, label="fraud", model="logistic", drop_shifted=True, compare=False, out=tmp_path
    )
    assert 0.2 < json.loads((tmp_path / "report.json").read_text())["rounds"][0]["spent"] < 1
