"""Files of any size, as Polars frames spread over the workers.

A small file goes whole to the reader that runs without Spark. A large one is cut up by Spark. The
frames then travel as opaque blocks, so that the JVM never works cell by cell again.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from ringfence.data.formats.reading import read_table
from ringfence.errors import RingfenceError
from ringfence.spark.listing import (
    File,
    as_literal,
    as_pattern,
    binary_files,
    file_code,
    list_files,
    name_of,
)
from ringfence.spark.shuffling import pack
from ringfence.spark.text import FORMATS, LargeText

WHOLE_FILE_BYTES = 32 * 2**20

_BLOCK_BYTES = 16 * 2**20
_HEAD_LINES = 200
_SAMPLE_BYTES = 2**18
_PARQUET = (".parquet", ".pq")
_NANOSECONDS_AS_NUMBERS = "spark.sql.legacy.parquet.nanosAsLong"
_FILE, _START = "ringfence file", "ringfence start"


class Place(NamedTuple):
    """Where a block lies. Places sort in the order of the table's rows."""

    file: str
    start: int  # of Spark's share of the file, in bytes
    number: int  # within that share


Placed = tuple[Place, bytes]  # the block is packed


def read_files(spark: SparkSession, path: str) -> RDD[Placed]:
    """The blocks of a file, of a folder's files, or of those that match a pattern."""
    files = list_files(spark, path)
    large = [file for file in files if file.size > WHOLE_FILE_BYTES or file.is_compressed]
    if files[0].ending in _PARQUET:
        # Folders such as month=2024-01 are columns, which only Spark's reader adds.
        if large or any("=" in file.name.rpartition("/")[0] for file in files):
            return _read_parquet(spark, path, files)
    elif large and large[0].ending not in FORMATS:
        raise RingfenceError(f"{large[0].name}: Spark cannot cut this up. Save it as Parquet.")
    small = [file for file in files if file not in large]
    parts = [_read_whole(spark, small)] if small else []
    return spark.sparkContext.union(parts + [_read_lines(spark, file) for file in large])


def read_frame(frame: DataFrame) -> RDD[Placed]:
    """The blocks of a Spark DataFrame, in the order of its partitions."""
    return _blocks(frame, sql.lit(0), sql.spark_partition_id(), {0: "The DataFrame"})


def _read_whole(spark: SparkSession, files: list[File]) -> RDD[Placed]:
    contents = binary_files(spark, [as_literal(file.name) for file in files])
    return contents.select("_metadata.file_path", "content").rdd.flatMap(lambda row: _parse(*row))


def _parse(uri: str, content: bytes) -> Iterator[Placed]:
    name = name_of(uri)
    with TemporaryDirectory(dir=scratch_folder()) as folder:
        copy = Path(folder, PurePosixPath(name).name)
        copy.write_bytes(content)
        try:
            frame = read_table(copy)
        except RingfenceError as error:
            raise RingfenceError(str(error).replace(str(copy), name)) from None
    n_rows = max(int(_BLOCK_BYTES * frame.height / (frame.estimated_size() + 1)), 1)
    for number, first in enumerate(range(0, max(frame.height, 1), n_rows)):
        yield Place(name, 0, number), pack(frame.slice(first, n_rows))


def scratch_folder() -> Path:
    """On a worker: the executor's own folder, which Spark removes when the application ends."""
    return Path(os.environ["SPARK_LOCAL_DIRS"].split(",")[0])


def _read_parquet(spark: SparkSession, path: str, files: list[File]) -> RDD[Placed]:
    moments = _nanosecond_columns(spark, files[0])

    def restore(_: Place, block: pl.DataFrame) -> pl.DataFrame:
        return block.with_columns(block[name].cast(kind) for name, kind in moments.items())

    earlier = spark.conf.get(_NANOSECONDS_AS_NUMBERS) or "false"
    spark.conf.set(_NANOSECONDS_AS_NUMBERS, bool(moments))
    try:
        frame = spark.read.parquet(as_pattern(path), mergeSchema=True)
        if len(frame.inputFiles()) != len(files):  # plain folders within the folder
            frame = spark.read.parquet(*(as_literal(file.name) for file in files), mergeSchema=True)
        start, names = sql.col("_metadata.file_block_start"), {f.code: f.name for f in files}
        return _blocks(frame, file_code(), start, names, parse=restore)
    finally:
        spark.conf.set(_NANOSECONDS_AS_NUMBERS, earlier)


def _nanosecond_columns(spark: SparkSession, file: File) -> dict[str, pl.Datetime]:
    """pandas writes times so, and Spark can read them only as bare numbers."""
    apache = spark._jvm.org.apache  # type: ignore[union-attr]
    location = apache.hadoop.fs.Path(f"file:{file.name}" if file.name[0] == "/" else file.name)
    settings = spark._jsc.hadoopConfiguration()
    footer = apache.parquet.hadoop.ParquetFileReader.readFooter(settings, location)
    fields = footer.getFileMetaData().getSchema().toString()
    found = re.findall(r"^  \w+ int64 (.+) \(TIMESTAMP\(NANOS,(\w+)\)\)", fields, re.MULTILINE)
    return {name: pl.Datetime("ns", "UTC" if is_utc == "true" else None) for name, is_utc in found}


def _read_lines(spark: SparkSession, file: File) -> RDD[Placed]:
    text = spark.read.text(as_literal(file.name))
    as_bytes = sql.col("value").cast("binary").alias("line")  # Spark would let bad UTF-8 pass
    lines = text.select(as_bytes)
    drawn = lines.sample(fraction=min(_SAMPLE_BYTES / file.size, 0.1), seed=0).collect()
    head, sample = ([bytes(line) for (line,) in rows] for rows in (lines.head(_HEAD_LINES), drawn))
    large = LargeText.of(file.name, file.ending, head, sample)

    def parse(place: Place, lines: pl.DataFrame) -> pl.DataFrame:
        return large.parse(lines["line"].to_list(), is_first=place[1:] == (0, 0))

    start = sql.col("_metadata.file_block_start")
    return _blocks(text, sql.lit(0), start, {0: file.name}, as_bytes, parse)


def _blocks(
    frame: DataFrame,
    code: Column,
    start: Column,
    names: dict[int, str],
    cells: Column | str = "*",
    parse: Callable[[Place, pl.DataFrame], pl.DataFrame] = lambda _, block: block,
) -> RDD[Placed]:
    if repeated := [name for name, n in Counter(frame.columns).items() if n > 1]:
        raise RingfenceError(f"Two columns are named '{repeated[0]}'. Rename or remove one.")

    def packing(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for (file, offset), runs in groupby(_runs(batches), key=lambda run: run[0]):
            for number, block in enumerate(_gathered(rows for _, rows in runs)):
                place = Place(names[file], offset, number)
                packed = pack(parse(place, block.rename(real_names)))
                yield pa.RecordBatch.from_pylist([place._asdict() | {"block": packed}])

    marked = frame.select(cells, code.alias(_FILE), start.alias(_START))
    # mapInArrow would take a dot in a name for a path.
    real_names = {f"c{at}": name for at, name in enumerate(marked.columns[:-2])}
    packed = marked.toDF(*real_names, _FILE, _START).mapInArrow(
        packing, "file string, start long, number long, block binary"
    )
    return packed.rdd.map(lambda row: (Place(*row[:3]), bytes(row[3])))


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[int, int], pl.DataFrame]]:
    """One of Spark's batches may span several files."""
    for batch in batches:
        rows = pl.DataFrame(batch)
        yield from rows.partition_by(_FILE, _START, include_key=False, as_dict=True).items()


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting, n_bytes = [], 0.0
    for frame in frames:
        waiting.append(frame)
        if (n_bytes := n_bytes + frame.estimated_size()) >= _BLOCK_BYTES:
            yield pl.concat(waiting, rechunk=True)
            waiting, n_bytes = [], 0
    if waiting:
        yield pl.concat(waiting, rechunk=True)
