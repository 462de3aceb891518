"""Writing blocks in their order: as one file on this machine, or as a folder at a URL."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetWriter
from pyspark import RDD
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from ringfence.data.formats.writing import check_writable, defused, require_distinct
from ringfence.errors import RingfenceError
from ringfence.files import replacing
from ringfence.spark.shuffling import pack, unpack


def require_writable(out: str) -> None:
    if not _is_url(out):
        check_writable(out)
    elif not out.lower().endswith((".csv", ".parquet")):
        raise RingfenceError(f"Cannot tell how to write {out}. End its name in .csv or .parquet.")


def require_free(spark: SparkSession, out: str, inputs: Iterable[str]) -> None:
    """A file is replaced unless it is an input. A folder is never replaced."""
    if _is_url(out):
        path = spark._jvm.org.apache.hadoop.fs.Path(out)  # type: ignore[union-attr]
        if path.getFileSystem(spark._jsc.hadoopConfiguration()).exists(path):
            raise RingfenceError(f"{out} exists already. Remove it, or choose another name.")
    else:
        require_distinct(out, *inputs)


def write_blocks(
    spark: SparkSession, blocks: RDD[pl.DataFrame], headings: pl.DataFrame, out: str
) -> None:
    """`headings` has the blocks' columns and no rows. CSV is made safe for spreadsheets."""
    is_csv = out.lower().endswith(".csv")
    if is_csv:
        blocks, headings = blocks.map(defused), defused(headings)
    if _is_url(out):
        _write_folder(spark, blocks, headings, out, is_csv=is_csv)
        return
    with replacing(Path(out)) as scratch, scratch.open("wb") as file:
        if is_csv:
            headings.write_csv(file)
            for text in blocks.map(_csv_lines).toLocalIterator(prefetchPartitions=True):
                file.write(text)
        else:
            with ParquetWriter(file, headings.to_arrow().schema, compression="zstd") as writer:
                for block in blocks.toLocalIterator(prefetchPartitions=True):
                    writer.write_table(block.to_arrow())


def _is_url(out: str) -> bool:
    return "://" in out


def _csv_lines(block: pl.DataFrame) -> bytes:
    return block.write_csv(include_header=False).encode()


def _write_folder(
    spark: SparkSession,
    blocks: RDD[pl.DataFrame],
    headings: pl.DataFrame,
    out: str,
    *,
    is_csv: bool,
) -> None:
    """One file for each partition, so the files' names sort in the order of the rows."""
    # Spark has no unsigned integers, and would write times in a CSV in its own way.
    types: dict = {
        pl.UInt8: pl.Int16,
        pl.UInt16: pl.Int32,
        pl.UInt32: pl.Int64,
        pl.UInt64: pl.String,
    }

    def fitting(block: pl.DataFrame) -> pa.Table:
        return (block.cast(pl.String) if is_csv else block.cast(types)).to_arrow()

    schema = from_arrow_schema(fitting(headings).schema, prefer_timestamp_ntz=True)
    expected = to_arrow_schema(schema, timezone="UTC")

    def unpacking(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for packed in (cell for batch in batches for cell in batch["block"].to_pylist()):
            yield from fitting(unpack(packed)).cast(expected).to_batches()

    packed = spark.createDataFrame(blocks.map(lambda block: (pack(block),)), "block binary")
    writer = packed.mapInArrow(unpacking, schema).write
    if is_csv:
        as_typed = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        writer.options(header=True, escape='"', **as_typed).csv(out)
    else:
        writer.parquet(out)
