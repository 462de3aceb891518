import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from spread_tables import HISTORY, transfers, write_parts
from tables import dealt, payments, rows_and_terms

pytest.importorskip("pyspark")

import ringfence
from ringfence.bank.holdings import Holdings
from ringfence.data.agreed.mapping import NO_MAPPING
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError
from ringfence.federation.queries import ONE
from ringfence.learn.boosting.fit import Settings
from ringfence.learn.census import LabelCounts, PositiveAccounts
from ringfence.learn.fitting import Rescale
from ringfence.learn.resampling import Synthesise
from ringfence.spark import intake, reading, shelf
from ringfence.workflows.plan import Plan


@pytest.fixture
def few_trees(monkeypatch):
    brief = Settings(most_rounds=3, depth=3)
    monkeypatch.setattr(Settings, "suited_to", classmethod(lambda *_: brief))


def test_exact_trees_equal_the_embedded_ones_bit_for_bit(spark, tmp_path, few_trees):
    frames = dealt(payments(4000), 2)
    north, south = frames.values()
    spread = [write_parts(north, tmp_path / "bank-01", 2), spark.createDataFrame(south.to_arrow())]
    options = {"label": "fraud", "exact": True, "compare": False, "imbalance": "undersample"}
    found = ringfence.train(dict(zip(frames, spread, strict=True)), spark=spark, **options)
    expected = ringfence.train(frames, **options)
    assert found.shared.to_bytes() == expected.shared.to_bytes()
    for bank, model in expected.models.items():  # the blend adds up floats in another order
        assert_allclose(found.models[bank].predict_proba(north), model.predict_proba(north), 1e-6)
        assert found.models[bank].threshold == pytest.approx(model.threshold)


def test_only_a_named_sample_reaches_the_driver(spark, tmp_path, monkeypatch, few_trees):
    monkeypatch.setattr(intake, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(reading, "_MOST_ROWS_IN_A_PARTITION", 2000)
    frame = transfers(6000).with_columns(fraud=pl.when(pl.col("visits") < 5).then("fraud"))
    frame = pl.concat([frame, frame[:50]])
    write_parts(frame, tmp_path / "north", 2)
    options = {"label": "fraud", "test_from": 400 * 3600, "label_delay": "1d", **HISTORY}
    found = ringfence.train([f"{tmp_path}/north/*.parquet"], spark=spark, **options)
    expected = ringfence.train({"north": frame}, **options)
    ours, theirs = found.models["north"], expected.models["north"]
    assert_array_equal(ours.predict_proba(frame), theirs.predict_proba(frame))
    assert any("A sample of" in note for note in found.report.notes)
    assert 0 < found.report.banks[0].tested_rows < expected.report.banks[0].tested_rows / 2


@pytest.mark.parametrize("run", [ringfence.train, ringfence.compare])
def test_a_plain_table_that_was_exported_twice_is_refused(spark, tmp_path, run):
    n = pl.int_range(600)
    frame = pl.select(a=n % 10, b=n // 10 % 10, c=n // 100, fraud=n % 7 == 0)
    for name in ("monday", "monday again"):
        frame.write_csv(tmp_path / f"{name}.csv")
    with pytest.raises(RingfenceError, match="Every row is there 2 times"):
        run(tmp_path, label="fraud", spark="local[2]")


@pytest.fixture(scope="module")
def private_bank(spark):
    """Its rows on Spark and at hand. One account is all but everything, so a partition is empty."""
    frame = payments(900).with_columns(account=pl.lit("a"))
    plan = Plan(roles=Roles(label="fraud", account="account"))
    rows, terms = rows_and_terms({"a": frame, "b": frame}, plan)
    with intake.Cluster(spark) as cluster:
        table, _ = cluster.open(spark.createDataFrame(frame.to_arrow()), NO_MAPPING)
        yield cluster.take_in({"a": table}, terms, plan, {}).spread["a"], rows["a"], terms


def test_an_account_is_clipped_as_a_whole_and_workers_add_no_noise(private_bank):
    spread, rows, terms = private_bank
    holdings = spread.holdings(terms)
    for query in (LabelCounts(spend=0.1), PositiveAccounts(spend=0.1)):
        answer = holdings.answer([], query)
        assert_array_equal(answer, Holdings(rows, terms).answer([], query))
        assert 0 < np.linalg.norm(answer) <= ONE


def test_state_that_is_lost_or_ahead_is_made_again(private_bank):
    spread, rows, terms = private_bank
    holdings, step = spread.holdings(terms), Rescale(slope=2.0, shift=1.0)
    holdings.answer([step], None)
    earlier = dict(holdings._states)
    holdings.answer([step], None)
    holdings._states = earlier  # as if the replies had been lost, and the tasks were run again
    holdings.answer([step], None)
    for state in holdings._states.values():
        shutil.rmtree(state.stamp.parent)
    assert_array_equal(holdings.margins(), np.full(len(rows), 7.0))


def test_a_step_that_needs_all_rows_is_refused_whatever_the_plan_said(private_bank):
    step = Synthesise(label=1, made=1.0, categories=(), seed=0)
    with pytest.raises(RingfenceError, match="all rows in one place"):
        private_bank[0].holdings(private_bank[2]).answer([step], None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "mlp"}, "trains mlp by itself"),
        ({"imbalance": "smote"}, "seeks neighbours"),
        ({"link": "visits"}, "--link needs"),
        ({"simulate_banks": 3}, "--simulate-banks needs"),
    ],
)
def test_what_is_no_sum_is_refused_before_spark_starts(options, cause):
    with pytest.raises(RingfenceError, match=cause):
        ringfence.train("absent.csv", label="fraud", spark="spark://unused:1", **options)


def test_a_shelf_keeps_changes_and_views_and_only_the_files_in_use(tmp_path):
    grid = np.arange(60_000.0).reshape(3, -1)
    first = shelf.put({"grid": grid, "column": grid[::-1, 1], "none": grid[:0]}, tmp_path)
    kept = shelf.take(first)
    kept["grid"] += 1
    second = shelf.put(kept | {"new": np.ones(5, bool)}, tmp_path, first)
    kept = shelf.take(second)
    assert kept["column"].tolist() == [40_002, 20_002, 2]
    assert len(second.outline) < 1000
    assert shelf.take(shelf.put(kept["new"], tmp_path, second)).tolist() == [True] * 5
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [5]
