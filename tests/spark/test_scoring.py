import polars as pl
import pytest
from spread_tables import HISTORY, transfers, write_parts
from tables import payments

pytest.importorskip("pyspark")

import ringfence
from ringfence.cli import scoring as commands
from ringfence.errors import RingfenceError
from ringfence.spark import history
from ringfence.spark.scoring import score


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring")
    frame = payments(1500).with_columns(ref=pl.format('=A{}, "b"', pl.int_range(1500)))
    frame.write_csv(folder / "all.csv")
    write_parts(frame, folder / "parts", 3)
    run = ringfence.train(frame, label="fraud", id="ref", compare=False)
    run.models["bank"].save(folder / "bank.model")
    return folder


def test_the_command_writes_the_same_bytes_with_and_without_spark(spark, folder, capsys):
    for table, master in (("all.csv", None), ("parts", "local[2]")):
        out = str(folder / f"scores of {table}.csv")
        commands.score(folder / "bank.model", str(folder / table), out, reasons=True, spark=master)
    embedded, on_spark = (path.read_text() for path in sorted(folder.glob("scores of *")))
    assert on_spark == embedded
    assert "\n\"'=A1499," in on_spark
    assert len({line.partition(":")[2] for line in capsys.readouterr().out.splitlines()}) == 1


def test_a_url_gets_a_new_folder_and_no_folder_or_input_is_replaced(spark, folder):
    model, out = ringfence.load(folder / "bank.model"), folder / "new.parquet"
    score(model, folder / "parts", out=out.as_uri(), spark=spark)
    assert pl.read_parquet(out / "*.parquet").equals(model.score_table(folder / "all.csv"))
    for taken, cause in (
        (out.as_uri(), "exists already"),
        (out, "is a folder"),
        (folder / "parts/part-1.parquet", "would overwrite the input"),
    ):
        with pytest.raises(RingfenceError, match=cause):
            score(model, folder / "parts", out=taken, spark=spark)


def test_a_table_with_no_rows_gets_only_a_header(spark, folder):
    model = ringfence.load(folder / "bank.model")
    assert not score(model, payments(0), out=folder / "none.csv", spark=spark)
    assert (folder / "none.csv").read_text() == "probability,risk,action\n"


def test_history_crosses_partitions(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_PAYMENTS_IN_A_PARTITION", 1500)
    frame = transfers(6000)
    model = ringfence.train(frame, label="fraud", model="logistic", compare=False, **HISTORY)
    model, earlier, later = model.models["bank"], frame[:2000], frame[2000:].drop("fraud")
    later = later.with_columns(pl.col("time").replace(0, None))
    cycles = model.encode(later, history=earlier)[:, model.feature_names.index(history.NAMES[20])]
    assert {0, 2, 3} <= set(cycles)
    parts, out = write_parts(later, tmp_path / "parts", 3), tmp_path / "scores.parquet"
    score(model, parts, history=earlier, out=out, spark=spark)
    assert pl.read_parquet(out).equals(model.score_table(later, history=earlier))


def test_a_graph_is_refused_before_spark_starts(tmp_path):
    run = ringfence.train(payments(500), label="fraud", link="visits", compare=False)
    with pytest.raises(RingfenceError, match="neighbours may lie in any partition"):
        score(run.models["bank"], "absent.csv", out=tmp_path / "a.csv", spark="spark://unused:1")


@pytest.mark.parametrize("mapping", [None, {"x": {"times": 1000}}])
def test_numbers_that_partitions_would_read_in_different_ways_are_refused(
    spark, folder, tmp_path, mapping
):
    frame = payments(4).with_columns(x=pl.Series(["1.234", "2.345", "0,5", "1,5"]))
    model, parts = ringfence.load(folder / "bank.model"), write_parts(frame, tmp_path / "parts", 2)
    with pytest.raises(RingfenceError, match="Column 'x' has decimal commas"):
        score(model.with_mapping(mapping), parts, out=tmp_path / "a.csv", spark=spark)
    assert not (tmp_path / "a.csv").exists()


def test_a_mapping_is_applied_on_the_workers(spark, folder, tmp_path):
    mapping = {"x": {"column": "own_x"}, "ref": {"column": "own_ref"}}
    model = ringfence.load(folder / "bank.model").with_mapping(mapping)
    frame = pl.read_parquet(folder / "parts").rename({"x": "own_x", "ref": "own_ref"})
    out = tmp_path / "scores.csv"
    score(model, frame, out=out.as_uri(), spark=spark)
    found, expected = pl.read_csv(out / "*.csv"), model.score_table(frame)
    assert found["own_ref"].equals("'" + expected["own_ref"])
    assert found["probability"].equals(expected["probability"])
