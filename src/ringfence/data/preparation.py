"""From one bank's table to the rows that it learns from."""

import msgspec
import numpy as np
import polars as pl

from ringfence.data.agreed.declarations import Declarations
from ringfence.data.columns import column, first_row, header
from ringfence.data.duplicates import are_duplicates, copy_numbers
from ringfence.data.encoding import (
    encode_amounts,
    encode_cells,
    encode_labels,
    encode_times,
    fill_history,
)
from ringfence.data.graph.building import connect
from ringfence.data.hashing import identities, row_keys
from ringfence.data.labels import UNLABELLED
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.kernels import kernel

_FEW_NUMBERS = 6


class FileSummary(msgspec.Struct, frozen=True, kw_only=True):
    """What became of a file's rows: `rows_read` = `duplicates` + `unlabelled` + `rows`."""

    rows_read: int
    duplicates: int
    unlabelled: int
    rows: int
    positives: int
    unreadable_cells: dict[str, int]  # by column; they count as gaps


def prepare(
    frame: pl.DataFrame,
    schema: Schema,
    *,
    drop_duplicates: bool = True,
    keep_unlabelled: bool = False,
    history: pl.DataFrame | None = None,
    edges: pl.DataFrame | None = None,
) -> tuple[Rows, FileSummary]:
    """The table's labelled rows, in order and without duplicates, and an account of the others.

    Unlabelled rows and those of `history` are not learned from, but are history for later rows.
    For work that reads no labels, `keep_unlabelled` keeps the former, as negatives.
    """
    roles = schema.roles
    labels = encode_labels(frame, roles)
    features, unreadable = encode_cells(frame, schema)
    times = None if roles.time is None else complete_times(frame, roles)
    # A file to test on may come without its ids.
    ids = _identities(frame, roles.id if roles.id and roles.id in header(frame) else None)
    accounts = _identities(frame, roles.account)
    amounts = None if roles.amount is None else encode_amounts(frame, roles)
    keys = _keys(features, schema, labels, [times, ids, accounts, _if_coded(amounts, roles)])
    copies = copy_numbers(frame, keys)
    distinct = ~(are_duplicates(frame, copies, roles) & drop_duplicates)
    keys[distinct] = _told_apart(keys[distinct], copies[distinct], schema)
    # A row with no account is a unit of its own.
    units = keys if accounts is None else np.where(accounts == 0, keys, accounts)

    fill_history(features, frame, schema, history, distinct)
    kept = np.flatnonzero(distinct & ((labels != UNLABELLED) | keep_unlabelled))
    around = connect(frame, features, schema, edges, labels=labels, counted=distinct)
    rows = Rows(
        features=_keep_in_place(features, kept),
        labels=labels[kept].clip(0).view(np.uint8),
        keys=keys[kept],
        units=units[kept],
        times=None if times is None else times[kept],
        amounts=None if amounts is None else amounts[kept],
        around=around and around.take(kept),
    )
    n_distinct = int(np.count_nonzero(distinct))
    return rows, FileSummary(
        rows_read=frame.height,
        duplicates=frame.height - n_distinct,
        unlabelled=n_distinct - len(rows),
        rows=len(rows),
        positives=int(np.count_nonzero(rows.labels)),
        unreadable_cells=unreadable,
    )


def complete_times(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """Every row's time. A row without one could be placed neither before nor after the others."""
    times = encode_times(frame, roles)
    if (absent := np.isnan(times)).any():
        raise RingfenceError(
            f"There is no time in {first_row(pl.Series(roles.time, absent))}. "
            "Fill it in, remove the row, or do without --time."
        )
    return times


def _identities(frame: pl.DataFrame, name: str | None) -> np.ndarray | None:
    return None if name is None else identities(column(frame, name))


def _if_coded(amounts: np.ndarray | None, roles: Roles) -> np.ndarray | None:
    """The amounts, where their feature has lost some of what they say."""
    coding = Declarations(roles).column_coding(roles.amount or "")
    return None if amounts is None or coding.is_plain() else amounts.astype(np.float64)


def _keys(
    features: np.ndarray, schema: Schema, labels: np.ndarray, others: list[np.ndarray | None]
) -> np.ndarray:
    """They cover all that a query reads of a row's cells.

    Look-alikes are numbered in order. Were they not quite alike, one row fewer would hand all their
    keys on, and so move many rows between folds.
    """
    own = np.flatnonzero([f.source in ("column", "special") for f in schema.features])
    given = [values.view(np.uint64) for values in others if values is not None]
    return row_keys(features, own, [labels.astype(np.uint64), *given])


def _told_apart(keys: np.ndarray, copies: np.ndarray, schema: Schema) -> np.ndarray:
    """Give look-alikes keys of their own, or they would all fall in one fold and one sample.

    With few numbers that is most rows, whatever the unused columns hold.
    """
    if sum(feature.kind != "category" for feature in schema.features) <= _FEW_NUMBERS:
        copies = copy_numbers(pl.DataFrame({"key": keys}), keys)
    return keys + copies * np.uint64(0x9E3779B97F4A7C15)


def _keep_in_place(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`features[:, kept]` in the same memory, as a second copy would set the run's peak."""
    if len(kept) == features.shape[1]:
        return features
    packed = features.reshape(-1)[: len(features) * len(kept)].reshape(len(features), len(kept))
    for source, target in zip(features, packed, strict=True):
        _gather(source, kept.view(np.uint64), target)
    return packed


@kernel
def _gather(source: np.ndarray, kept: np.ndarray, target: np.ndarray) -> None:
    """Safe when `target` overlaps `source`, provided that it starts no later."""
    for row in range(len(kept)):
        target[row] = source[kept[row]]
