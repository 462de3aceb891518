"""A user's table on the workers, in blocks that know their place."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, SparkSession

from ringfence.data.columns import header
from ringfence.data.formats.reading import as_frame
from ringfence.data.roles import fold
from ringfence.errors import RingfenceError
from ringfence.spark.files import Place, Placed, read_files, read_frame
from ringfence.spark.session import plain_errors
from ringfence.spark.shuffling import pack, unpack

Result = TypeVar("Result")

_ROWS_SENT_AT_ONCE = 100_000


class Block(NamedTuple):
    number: int
    first: int  # the position of its first row in the table
    frame: pl.DataFrame
    file: str
    first_in_file: int

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.frame.height)

    def read(self, reader: Callable[[pl.DataFrame], Result]) -> Result:
        """`reader(frame)`, with any fault placed in the file rather than in the block."""
        try:
            return reader(self.frame)
        except RingfenceError as error:
            fault = re.sub(
                r"(?<=row )\d+(?= of column)",
                lambda row: str(int(row[0]) + self.first_in_file),
                str(error),
            )
            raise RingfenceError(f"{self.file}: {fault}") from None


@dataclass(frozen=True)
class Table:
    spark: SparkSession
    blocks: RDD[Block]  # none is empty, and all have the columns of `columns`
    columns: pl.DataFrame  # with no rows
    n_rows: int
    n_blocks: int
    files: tuple[str, ...]
    _kept: RDD[Placed]

    def each(self, reader: Callable[[pl.DataFrame], Result]) -> list[Result]:
        """What `reader` makes of each block, in order. It should be small."""
        with plain_errors():
            found = self.blocks.map(lambda block: (block.first, block.read(reader))).collect()
        return [result for _, result in sorted(found, key=lambda pair: pair[0])]

    def sample(self, most_rows: int) -> pl.DataFrame:
        """Evenly spaced rows from all over the table."""
        found = self.each(partial(pl.DataFrame.gather_every, n=self.n_rows // most_rows + 1))
        return pl.concat([self.columns, *found], how="vertical_relaxed")

    def mapped(self, convert: Callable[[pl.DataFrame], pl.DataFrame]) -> "Table":
        """With each block converted, row for row."""
        blocks = self.blocks.map(lambda block: block._replace(frame=block.read(convert)))
        return replace(self, blocks=blocks, columns=convert(self.columns))

    def release(self) -> None:
        self._kept.unpersist()


def open_table(spark: SparkSession, source: Any) -> Table:
    """Read a file, a folder, a pattern or a frame once, and keep it on the workers' disks."""
    with plain_errors():
        placed = _placed(spark, source)
        shapes = placed.map(_shape).collect()
    shapes.sort(key=lambda shape: shape[0])
    columns = _common_columns(shapes) if shapes else _columns_of_empty(spark, source)
    starts, in_file, n_rows, n_blocks = {}, dict[str, int](), 0, 0
    for place, height, _ in shapes:
        starts[place] = (n_blocks, n_rows, in_file.get(place.file, 0), height)
        n_blocks += height > 0
        in_file[place.file], n_rows = in_file.get(place.file, 0) + height, n_rows + height

    def numbered(pairs: Iterable[Placed]) -> Iterator[Block]:
        for place, packed in pairs:
            frame = unpack(packed)
            number, first, first_in_file, height = starts.get(place, (0, 0, 0, -1))
            if height != frame.height:
                raise RingfenceError(f"{place.file} changed while it was in use. Start again.")
            if height:
                yield Block(number, first, _aligned(frame, columns), place.file, first_in_file)

    blocks = placed.mapPartitions(numbered)
    return Table(spark, blocks, columns, n_rows, n_blocks, tuple(in_file), placed)


@contextmanager
def opened(spark: SparkSession, source: Any) -> Iterator[Table]:
    table = open_table(spark, source)
    try:
        yield table
    finally:
        table.release()


def _placed(spark: SparkSession, source: Any) -> RDD[Placed]:
    if isinstance(source, str | PathLike):
        return read_files(spark, fspath(source)).persist(StorageLevel.DISK_ONLY)
    if isinstance(source, DataFrame):
        # Computed again, a DataFrame may give other rows. Better to fail if a worker is lost.
        placed = read_frame(source).persist(StorageLevel.DISK_ONLY)
        placed.localCheckpoint()
        return placed
    frame = as_frame(source)
    if objects := frame.select(pl.col(pl.Object)).columns:
        raise RingfenceError(f"Spark cannot carry the Python objects in '{objects[0]}'. Drop it.")
    firsts = range(0, max(frame.height, 1), _ROWS_SENT_AT_ONCE)
    pairs = [
        (Place("The frame", at, 0), pack(frame.slice(at, _ROWS_SENT_AT_ONCE))) for at in firsts
    ]
    return spark.sparkContext.parallelize(pairs, len(pairs))


def _shape(placed: Placed) -> tuple[Place, int, pl.DataFrame]:
    block = pl.scan_ipc(placed[1])  # which unpacks no cells
    return placed[0], block.select(pl.len()).collect().item(), block.clear().collect()


def _columns_of_empty(spark: SparkSession, source: Any) -> pl.DataFrame:
    frame = source if isinstance(source, DataFrame) else spark.read.parquet(fspath(source))
    return pl.DataFrame(frame.limit(0).toArrow())


def _common_columns(shapes: list[tuple[Place, int, pl.DataFrame]]) -> pl.DataFrame:
    """A JSON object may lack a key. In any other format, a missing column is a mistake."""
    names = {fold(name): name for _, _, empty in reversed(shapes) for name in empty.columns}
    for place, _, empty in shapes:
        lacking = [name for name in names.values() if name not in header(empty)]
        if lacking and not re.search(r"\.(nd)?jsonl?(\.\w+)?$", place.file.lower()):
            raise RingfenceError(
                f"{place.file} has no column '{lacking[0]}', which another of the files has. "
                "Give files that have the same columns."
            )
    empties = [empty.rename(lambda name: names[fold(name)]) for _, _, empty in shapes]
    try:
        return pl.concat(empties, how="diagonal_relaxed")
    except pl.exceptions.PolarsError:
        raise RingfenceError(
            "The files give one column types that do not mix. Export them all in the same way."
        ) from None


def _aligned(frame: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    names = header(frame)
    return pl.DataFrame(
        [
            frame.get_column(names.find(cells.name)).alias(cells.name).cast(cells.dtype)
            if cells.name in names
            else cells.clear(frame.height)
            for cells in columns
        ]
    )
