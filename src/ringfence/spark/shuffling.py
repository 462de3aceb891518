"""Moving rows between workers in whole pieces, each addressed to a partition by its number."""

import math
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
import polars as pl
from pyspark import RDD

Piece = TypeVar("Piece")


def pack(frame: pl.DataFrame) -> bytes:
    """For Spark to carry. It is a quarter of the frame's pickle, and made in half the time."""
    return frame.write_ipc(None, compression="lz4").getvalue()


def unpack(packed: bytes) -> pl.DataFrame:
    return pl.read_ipc(packed)


def count_partitions(rows: RDD, n_rows: int, most_rows: int) -> int:
    """Enough for each to fit in a worker's memory, and for each core to have one."""
    return max(math.ceil(n_rows / most_rows), rows.context.defaultParallelism)


def dealt(frame: pl.DataFrame, addresses: np.ndarray) -> Iterator[tuple[int, pl.DataFrame]]:
    """The rows for each address, in their order."""
    order = np.argsort(addresses, kind="stable")
    distinct, starts = np.unique(addresses[order], return_index=True)
    for address, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        yield address, frame[rows]


def gathered(pieces: RDD[tuple[int, Piece]], n_partitions: int) -> RDD[list[Piece]]:
    """In each partition, one list of the pieces that were addressed to it, in no fixed order."""
    return pieces.partitionBy(n_partitions, int).values().glom()
