"""From tables on the workers to a schema, and to partitions of rows that are ready to learn from.

spark = session("local[4]")
table = open_table(spark, "payments/*.parquet")
prepared = prepare_table(table, infer_table_schema({"north": table}, roles))
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pyspark import RDD, StorageLevel

from ringfence.data.columns import column, header
from ringfence.data.encoding import encode_cells, encode_labels
from ringfence.data.hashing import identities
from ringfence.data.inference import count_kinds, infer_schema
from ringfence.data.preparation import FileSummary, complete_times, prepare
from ringfence.data.roles import Roles, fold
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.spark.session import plain_errors
from ringfence.spark.table import Block, Table

_CELLS_IN_A_PARTITION = 2**24
_MOST_ROWS_IN_A_PARTITION = 1_000_000
_ROWS_GLIMPSED = 2000
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Prepared:
    """One `Rows` in each partition, maybe empty. An account's rows are all in the same one."""

    partitions: RDD[Rows]
    summary: FileSummary
    _kept: RDD

    def release(self) -> None:
        self._kept.unpersist()


class Glimpse(NamedTuple):
    rows: pl.DataFrame  # a few from all over the table, and one with each label
    counts: dict[str, Counter[str]]  # the kinds of all its cells, by folded name


def infer_table_schema(tables: Mapping[str, Table], roles: Roles) -> Schema:
    """What `infer_schema` would make of the whole tables."""
    return schema_of({bank: glimpse(table, roles) for bank, table in tables.items()}, roles)


def schema_of(glimpses: Mapping[str, Glimpse], roles: Roles) -> Schema:
    counts = _added(seen.counts for seen in glimpses.values())
    return infer_schema({bank: seen.rows for bank, seen in glimpses.items()}, roles, counts)


def glimpse(table: Table, roles: Roles) -> Glimpse:
    found = table.each(partial(_glimpse, roles=roles, step=table.n_rows // _ROWS_GLIMPSED + 1))
    rows = pl.concat([seen.rows for seen in found] or [table.columns], how="vertical_relaxed")
    return Glimpse(rows, _added(seen.counts for seen in found))


def _glimpse(frame: pl.DataFrame, roles: Roles, step: int) -> Glimpse:
    shown = np.arange(0, frame.height, step)
    if roles.label is not None:
        encode_labels(frame, roles)
        shown = np.union1d(shown, column(frame, roles.label).arg_unique()[:_MOST_LABELS])
    others = [name for role, name in roles.columns().items() if role != "amount"]
    unread = {fold(name) for name in (*others, *roles.ignore, *roles.types)}
    counts = {fold(c.name): count_kinds(c) for c in frame if fold(c.name) not in unread}
    return Glimpse(frame[shown], counts)


def _added(counts: Iterable[dict[str, Counter[str]]]) -> dict[str, Counter[str]]:
    total: dict[str, Counter[str]] = {}
    for by_name in counts:
        for name, kinds in by_name.items():
            total.setdefault(name, Counter()).update(kinds)
    return total


def prepare_table(table: Table, schema: Schema) -> Prepared:
    """What `prepare` would make of the whole table, in another order. It is kept on disk."""
    require_partitionable(schema)
    parts = by_account(table, schema).map(lambda frame: prepare(frame, schema))
    parts.persist(StorageLevel.DISK_ONLY)
    try:
        with plain_errors():
            summaries = parts.values().collect()
    except RingfenceError:
        table.each(partial(_check_cells, schema=schema))  # this can tell the file and the row
        raise
    return Prepared(parts.keys(), _summed(summaries), parts)


def require_partitionable(schema: Schema) -> None:
    if schema.relations is not None or any(f.source == "network" for f in schema.features):
        raise RingfenceError(
            "A graph, or a counterparty's history, joins rows of all partitions. Leave out --spark."
        )


def by_account(table: Table, schema: Schema) -> RDD[pl.DataFrame]:
    n_rows = min(_CELLS_IN_A_PARTITION // len(schema.features), _MOST_ROWS_IN_A_PARTITION)
    n_parts = max(math.ceil(table.n_rows / n_rows), table.spark.sparkContext.defaultParallelism)
    columns, homes = table.columns, partial(_homes, roles=schema.roles)
    pieces = table.blocks.flatMap(partial(_dealt, homes=homes, n_parts=n_parts))

    def joined(found: Iterable[tuple[int, tuple[int, pl.DataFrame]]]) -> list[pl.DataFrame]:
        frames = [frame for _, (_, frame) in sorted(found, key=lambda piece: piece[1][0])]
        return [pl.concat(frames or [columns], how="vertical_relaxed", rechunk=True)]

    return pieces.partitionBy(n_parts, int).mapPartitions(joined)


def _homes(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    if roles.account is None or roles.account not in header(frame):
        return frame.hash_rows().to_numpy()
    accounts = identities(column(frame, roles.account))
    return accounts if accounts.all() else np.where(accounts, accounts, frame.hash_rows())


def _dealt(
    block: Block, homes: Callable[[pl.DataFrame], np.ndarray], n_parts: int
) -> Iterator[tuple[int, tuple[int, pl.DataFrame]]]:
    parts = block.read(homes) % np.uint64(n_parts)
    for part in np.unique(parts).tolist():
        yield part, (block.first, block.frame.filter(parts == part))


def _check_cells(frame: pl.DataFrame, schema: Schema) -> None:
    encode_labels(frame, schema.roles)
    encode_cells(frame, schema)
    if schema.roles.time is not None:
        complete_times(frame, schema.roles)


def _summed(summaries: list[FileSummary]) -> FileSummary:
    counts = [name for name in FileSummary.__struct_fields__ if name != "unreadable_cells"]
    return FileSummary(
        **{name: sum(getattr(summary, name) for summary in summaries) for name in counts},
        unreadable_cells=dict(sum((Counter(s.unreadable_cells) for s in summaries), Counter())),
    )
