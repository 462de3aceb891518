"""From a table on the workers to partitions of rows that are ready to learn from.

Rows are dealt so that each partition can be prepared by itself: an account's rows go to one, and so
do rows that look alike. Only the features that mix accounts are worked out elsewhere, and sent in.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pyspark import RDD, StorageLevel

from ringfence.data.columns import column, header
from ringfence.data.duplicates import are_duplicates, copy_numbers, require_single_export
from ringfence.data.encoding import encode_cells, encode_labels
from ringfence.data.hashing import identities, row_keys
from ringfence.data.labels import UNLABELLED
from ringfence.data.preparation import FileSummary, complete_times, prepare
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.spark.checks import require_no_graph, require_one_style
from ringfence.spark.history import Patch, apply_patches, history_patches, payments_of
from ringfence.spark.session import plain_errors
from ringfence.spark.shuffling import count_partitions, dealt, gathered, pack, unpack
from ringfence.spark.table import Block, Table

_CELLS_IN_A_PARTITION = 2**24
_MOST_ROWS_IN_A_PARTITION = 1_000_000
_POSITION = "ringfence position"


@dataclass(frozen=True)
class Prepared:
    """One `Rows` in each partition, maybe empty. An account's rows are all in the same one."""

    partitions: RDD[Rows]
    summary: FileSummary
    repeats: str | None  # the complaint, if the table seems to have been exported twice
    _kept: RDD

    def release(self) -> None:
        self._kept.unpersist()


class _Outcome(NamedTuple):
    summary: FileSummary
    repeats: str | None


class _Share(NamedTuple):
    """The rows that were dealt to one partition, in the table's order."""

    frame: pl.DataFrame
    positions: np.ndarray


def prepare_table(table: Table, schema: Schema) -> Prepared:
    """What `prepare` would make of the whole table, in another order. It is kept on disk."""
    require_no_graph(schema)
    require_one_style(table, schema)
    parts = _prepared(table, schema).persist(StorageLevel.DISK_ONLY)
    try:
        with plain_errors():
            outcomes = parts.values().collect()
    except RingfenceError:
        parts.unpersist()
        table.each(partial(_check_cells, schema=schema))  # this can tell the file and the row
        raise
    # A row's copies share its partition, so a table that repeats does so in each of them.
    complaints = [repeats for summary, repeats in outcomes if summary.rows_read]
    repeats = complaints[0] if complaints and all(complaints) else None
    return Prepared(parts.keys(), _summed([o.summary for o in outcomes]), repeats, parts)


def _prepared(table: Table, schema: Schema) -> RDD[tuple[Rows, _Outcome]]:
    most_rows = min(_CELLS_IN_A_PARTITION // len(schema.features), _MOST_ROWS_IN_A_PARTITION)
    n_parts = count_partitions(table.blocks, table.n_rows, most_rows)
    pieces = table.blocks.flatMap(partial(_deal, schema=schema, n_parts=n_parts))
    shares = gathered(pieces, n_parts).map(partial(_joined, columns=table.columns))
    if not any(feature.source == "network" for feature in schema.features):
        return shares.map(lambda share: _patched([share], schema))
    payments = shares.mapPartitionsWithIndex(partial(_payments, roles=schema.roles))
    patches: RDD = history_patches(payments, table.n_rows, schema, network_only=True)
    at_home: RDD = shares.mapPartitionsWithIndex(lambda home, found: ((home, s) for s in found))
    return gathered(at_home + patches, n_parts).map(partial(_patched, schema=schema))


def _deal(block: Block, schema: Schema, n_parts: int) -> Iterator[tuple[int, bytes]]:
    homes = block.read(partial(_home_hashes, schema=schema)) % np.uint64(n_parts)
    numbered = block.frame.with_columns(pl.Series(_POSITION, block.positions))
    return ((home, pack(piece)) for home, piece in dealt(numbered, homes))


def _home_hashes(frame: pl.DataFrame, schema: Schema) -> np.ndarray:
    """By account or, failing that, by id or, failing that, by the row's features."""
    hashes = np.zeros(frame.height, np.uint64)
    for name in (schema.roles.account, schema.roles.id):
        if name is not None and name in header(frame) and not hashes.all():
            hashes = np.where(hashes, hashes, identities(column(frame, name)))
    if hashes.all():
        return hashes
    own = np.flatnonzero([feature.source == "column" for feature in schema.features])
    return np.where(hashes, hashes, row_keys(encode_cells(frame, schema)[0], own, []))


def _joined(packed: list[bytes], columns: pl.DataFrame) -> _Share:
    if not packed:
        return _Share(columns, np.empty(0, np.int64))
    pieces = sorted(map(unpack, packed), key=lambda piece: piece[_POSITION][0])
    frame = pl.concat(pieces, how="vertical_relaxed", rechunk=True)
    return _Share(frame.drop(_POSITION), frame[_POSITION].to_numpy())


def _payments(home: int, shares: Iterable[_Share], roles: Roles) -> Iterator[pl.DataFrame]:
    """Those that count as history. The ones that `prepare` keeps each have their slot."""
    for frame, positions in shares:
        copies = copy_numbers(frame, frame.hash_rows().to_numpy())
        distinct = ~are_duplicates(frame, copies, roles)
        counted = frame.filter(distinct)
        kept = encode_labels(counted, roles) != UNLABELLED
        slots = np.where(kept, np.cumsum(kept) - 1, -1)
        yield payments_of(counted, roles, order=positions[distinct], home=home, slots=slots)


def _patched(pieces: list[_Share | Patch], schema: Schema) -> tuple[Rows, _Outcome]:
    (share,) = (piece for piece in pieces if isinstance(piece, _Share))
    rows, summary = prepare(share.frame, schema)
    apply_patches(rows.features, (piece for piece in pieces if isinstance(piece, Patch)))
    try:
        require_single_export(share.frame, schema.roles)
    except RingfenceError as error:
        return rows, _Outcome(summary, str(error))
    return rows, _Outcome(summary, None)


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
