import gzip
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from tables import payments

pytest.importorskip("pyspark")

from ringfence.data.formats.reading import read_table
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import prepare
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.spark import files
from ringfence.spark.inference import glimpse, schema_of
from ringfence.spark.reading import prepare_table
from ringfence.spark.table import open_table

ROLES = Roles(label="fraud")


@pytest.fixture
def cut_up(spark, monkeypatch):
    """Treat every file as large, and have Spark cut it into shares of 40 kB."""
    monkeypatch.setattr(files, "WHOLE_FILE_BYTES", 0)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "40000")
    yield
    spark.conf.unset("spark.sql.files.maxPartitionBytes")


def whole(table):
    blocks = sorted(table.blocks.collect(), key=lambda block: block.first)
    return pl.concat([block.frame for block in blocks])


def assert_prepared_alike(table, frame, roles=ROLES):
    schema = infer_schema({"bank": frame}, roles)
    assert schema_of({"bank": glimpse(table, roles)}, roles) == schema
    prepared, (expected, summary) = prepare_table(table, schema), prepare(frame, schema)
    assert prepared.summary == summary
    found = Rows.join(prepared.partitions.collect())
    ours, theirs = (rows.take(np.argsort(rows.keys)) for rows in (found, expected))
    for name in ("features", "labels", "keys", "units"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))


def test_a_folder_reads_as_its_files_end_to_end_with_each_row_once(spark, tmp_path):
    frame = payments(900).with_columns(fraud=pl.when(pl.col("visits") < 5).then("fraud"))
    parts = [frame[:500], frame[:0], frame[400:]]
    for number, part in enumerate(parts):
        part.write_parquet(tmp_path / f"part [{number}] 100%.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = open_table(spark, tmp_path)
    assert whole(table).equals(pl.concat(parts))
    assert_prepared_alike(table, pl.concat(parts))


def test_large_parquet_keeps_its_order_and_its_types(spark, tmp_path, cut_up):
    moments = [datetime(2024, 1, 1) + timedelta(minutes=n) for n in range(3000)]
    frame = payments(3000).with_columns(
        pl.Series("when.ns", moments).dt.cast_time_unit("ns"),
        utc=pl.Series(moments).dt.replace_time_zone("UTC"),
        big=pl.col("visits").cast(pl.UInt64),
    )
    frame.write_parquet(tmp_path / "a.parquet", row_group_size=500)
    table = open_table(spark, f"{tmp_path}/*.parquet")
    assert table.blocks.getNumPartitions() > 1
    assert whole(table)["x"].equals(frame["x"])
    assert_prepared_alike(table, frame)


def as_saved_in_germany(n_rows):
    """Only late in the file does a date show that the day comes first."""
    lines = ["Export vom Montag", "Betrag;Datum;Ort;fraud"]
    for n in range(n_rows):
        amount = f"{n % 9 + 1}.{n % 1000:03}" if n % 50 else f"{n},5"
        lines.append(f'{amount};{1 + n * 27 // n_rows:02}/03/2024;"Köln; {n % 7}";{n % 11 == 0}')
    return "\ufeff" + "\r\n".join(lines) + "\r\n"


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl"])
def test_large_text_reads_as_it_does_without_spark(spark, tmp_path, cut_up, name):
    plain = tmp_path / name.removesuffix(".gz")
    text = payments(1000).write_ndjson() if "json" in name else as_saved_in_germany(3000)
    plain.write_bytes(text.encode())
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    table, frame = open_table(spark, tmp_path / name), read_table(plain)
    assert whole(table).equals(frame.cast(pl.String))
    if "json" in name:
        assert_prepared_alike(table, frame)


@pytest.mark.parametrize(
    ("last_line", "cause"),
    [
        (b"Total,4498500,0", "looks like a total"),
        (b"K\xf6ln,1,0", "not in UTF-8"),
        (b"web,1", "A line has 2 cell"),
        (b'"web\r\nshop",1,0', "line break"),
        (b'web,"1,5",0', "'amount' is not written alike"),
    ],
)
def test_large_text_that_parts_cannot_settle_is_refused(spark, tmp_path, cut_up, last_line, cause):
    lines = [b"shop,amount,fraud", *(b"web,%d,%d" % (n, n % 2) for n in range(3000)), last_line]
    (tmp_path / "a.csv").write_bytes(b"\n".join(lines))
    with pytest.raises(RingfenceError, match=rf"^\S+a\.csv: [^\n]*{cause}[^\n]*$"):
        open_table(spark, tmp_path / "a.csv")


def test_a_fault_is_placed_by_its_row_in_the_file(spark, tmp_path, cut_up):
    frame = payments(3000).with_columns(time=pl.int_range(3000).replace(2900, None))
    frame.write_csv(tmp_path / "a.csv")
    table, roles = open_table(spark, tmp_path / "a.csv"), Roles(label="fraud", time="time")
    with pytest.raises(RingfenceError, match=r"a\.csv: There is no time in row 2901 of column"):
        prepare_table(table, infer_schema({"bank": frame}, roles))


def test_a_dataframe_may_have_empty_partitions(spark):
    frame = payments(300)
    spread = spark.createDataFrame(frame.to_arrow()).repartition(4, "fraud")
    assert_prepared_alike(open_table(spark, spread), frame)


def test_paths_that_are_no_table_are_refused(spark, tmp_path):
    with pytest.raises(RingfenceError, match="No such file"):
        open_table(spark, tmp_path / "absent.csv")
    payments(5).write_csv(tmp_path / "a.csv")
    payments(5).drop("z").write_csv(tmp_path / "b.csv")
    with pytest.raises(RingfenceError, match=r"b\.csv has no column 'z'"):
        open_table(spark, tmp_path)
    (tmp_path / "notes.txt").write_text("a note")
    with pytest.raises(RingfenceError, match="several kinds"):
        open_table(spark, tmp_path)
