"""The schema of tables on the workers, from a sample of rows and counts of all cells."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence.data.columns import column
from ringfence.data.inference import count_kinds, infer_schema
from ringfence.data.labels import encode_labels, require_known_classes
from ringfence.data.roles import Roles, fold
from ringfence.data.schema import Schema
from ringfence.spark.table import Table

_ROWS_GLIMPSED = 2000
_MOST_LABELS = 1000


class Glimpse(NamedTuple):
    rows: pl.DataFrame  # a few from all over the table, and one with each label
    counts: dict[str, Counter[str]]  # the kinds of all its cells, by folded name


def schema_of(glimpses: Mapping[str, Glimpse], roles: Roles) -> Schema:
    """What `infer_schema` would make of the whole tables."""
    counts = _added(seen.counts for seen in glimpses.values())
    return infer_schema({bank: seen.rows for bank, seen in glimpses.items()}, roles, counts)


def glimpse(table: Table, roles: Roles) -> Glimpse:
    found = table.each(partial(_glimpse, roles=roles, step=table.n_rows // _ROWS_GLIMPSED + 1))
    rows = pl.concat([table.columns, *(seen.rows for seen in found)], how="vertical_relaxed")
    return Glimpse(rows, _added(seen.counts for seen in found))


def _glimpse(frame: pl.DataFrame, roles: Roles, step: int) -> Glimpse:
    shown = np.arange(0, frame.height, step)
    if roles.label is not None:
        encode_labels(frame, roles)  # a fault is found here, where its row is known
        require_known_classes(frame, roles)
        shown = np.union1d(shown, column(frame, roles.label).arg_unique()[:_MOST_LABELS])
    others = [name for role, name in roles.columns().items() if role != "amount"]
    unread = {fold(name) for name in (*others, *roles.ignore, *roles.types)}
    features = [c for c in frame if fold(c.name) not in unread and roles.other_columns == "use"]
    return Glimpse(frame[shown], {fold(cells.name): count_kinds(cells) for cells in features})


def _added(counts: Iterable[dict[str, Counter[str]]]) -> dict[str, Counter[str]]:
    total: dict[str, Counter[str]] = {}
    for by_name in counts:
        for name, kinds in by_name.items():
            total.setdefault(name, Counter()).update(kinds)
    return total
