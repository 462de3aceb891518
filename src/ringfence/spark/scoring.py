"""`ringfence score --spark`: each block is scored on a worker, and written in the table's order."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pyspark import RDD, Broadcast
from pyspark.sql import SparkSession

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.encoding import MOST_STRAYS, encode_cells, warn_of_unreadable
from ringfence.data.history import places
from ringfence.data.roles import Roles
from ringfence.models.model import Model
from ringfence.spark.checks import (
    require_no_graph,
    require_one_style,
    require_one_style_to_scale,
    stray_notes,
)
from ringfence.spark.history import Patch, apply_patches, history_patches, payments_of
from ringfence.spark.session import plain_errors, session
from ringfence.spark.shuffling import gathered
from ringfence.spark.table import Block, Table, opened
from ringfence.spark.writing import require_free, require_writable, write_blocks

log = logging.getLogger(__name__)

_ROWS_WRITTEN_AT_ONCE = 250_000


class Scored(NamedTuple):
    number: int  # of the block
    scores: pl.DataFrame
    actions: Counter[str]
    unreadable: Counter[str]


def score(
    model: Model,
    table: Any,
    *,
    out: str | PathLike[str],
    spark: str | SparkSession,
    history: Any = None,
    reasons: bool = False,
) -> Counter[str]:
    """Write what `Model.score_table` would give, and return the count of each action.

    `table` and `history` are paths or frames. `out` is a .csv or .parquet file on this machine, or
    the URL of a new folder of such files, which the workers then write themselves.
    """
    require_no_graph(model.schema)
    require_writable(out := fspath(out))
    running = session(spark)
    with ExitStack() as held, plain_errors():
        given = [source for source in (table, history) if source is not None]
        rows, *earlier = (held.enter_context(opened(running, source)) for source in given)
        require_free(running, out, (file for read in (rows, *earlier) for file in read.files))
        headings = model.score_table(rows.columns, with_reasons=reasons)  # finds missing columns
        scored = _in_order(_scored(model, rows, earlier, reasons), rows)
        counts = scored.map(lambda block: (block.actions, block.unreadable)).collect()
        write_blocks(running, scored.map(lambda block: block.scores), headings, out)
    warn_of_unreadable(sum((unreadable for _, unreadable in counts), Counter[str]()))
    return sum((actions for actions, _ in counts), Counter[str]())


def _scored(model: Model, table: Table, earlier: list[Table], reasons: bool) -> RDD[Scored]:
    for read in (table, *earlier):
        require_one_style_to_scale(read, model.mapping)
    agreed, *earlier = (read.mapped(model.mapping.apply) for read in (table, *earlier))
    for read in (agreed, *earlier):
        require_one_style(read, model.schema)
    for note in stray_notes(agreed, model.schema.roles, MOST_STRAYS):
        log.warning("%s", note)
    packed = table.spark.sparkContext.broadcast(model.to_bytes())
    score_each = partial(_score_each, packed=packed, mapping=model.mapping, reasons=reasons)
    if not len(places(model.schema)[0]) or not table.n_rows:
        return table.blocks.map(lambda block: [block]).mapPartitions(score_each)
    roles = model.schema.roles
    payments = agreed.blocks.map(partial(_payments, roles=roles, shift=0))
    for before in earlier:
        payments += before.blocks.map(partial(_payments, roles=roles, shift=-before.n_rows))
    n_payments = sum(read.n_rows for read in (table, *earlier))
    patches: RDD = history_patches(payments, n_payments, model.schema)
    pieces = table.blocks.keyBy(lambda block: block.number) + patches
    return gathered(pieces, table.n_blocks).mapPartitions(score_each)


def _payments(block: Block, roles: Roles, shift: int) -> pl.DataFrame:
    """Rows that are shifted to before the table's first are history only."""
    slots = np.full(block.frame.height, -1) if shift else np.arange(block.frame.height)
    order = block.positions + shift
    return block.read(
        partial(payments_of, roles=roles, order=order, home=block.number, slots=slots)
    )


def _score_each(
    groups: Iterable[list[Block | Patch]],
    packed: Broadcast[bytes],
    mapping: BankMapping,
    reasons: bool,
) -> Iterator[Scored]:
    model = Model.from_bytes(packed.value).with_mapping(mapping)
    for pieces in groups:
        (block,) = (piece for piece in pieces if isinstance(piece, Block))
        features, unreadable = block.read(lambda f: encode_cells(model.agreed(f), model.schema))
        apply_patches(features, (piece for piece in pieces if isinstance(piece, Patch)))
        scores = model.score_encoded(block.frame, features, with_reasons=reasons)
        actions = Counter(dict(scores["action"].value_counts().iter_rows()))
        yield Scored(block.number, scores, actions, Counter(unreadable))


def _in_order(scored: RDD[Scored], table: Table) -> RDD[Scored]:
    """The shuffle also keeps the scores, so that reading them twice scores nothing twice."""
    n_blocks = table.n_blocks
    n_parts = min(table.n_rows // _ROWS_WRITTEN_AT_ONCE + 1, max(n_blocks, 1))
    addressed = scored.keyBy(lambda block: block.number * n_parts // n_blocks)
    return gathered(addressed, n_parts).flatMap(lambda found: sorted(found, key=lambda s: s.number))
