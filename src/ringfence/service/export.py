"""Reviewed decisions as a CSV file that `ringfence train` takes."""

from collections.abc import Iterator
from typing import get_args

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from ringfence.data.formats.writing import defused
from ringfence.data.roles import fold
from ringfence.models.model import Model
from ringfence.service import limits
from ringfence.service.cards import Record
from ringfence.service.earlier import DEFAULT_LABEL
from ringfence.service.state import State
from ringfence.service.store import log
from ringfence.service.store.tables import decisions

_LABELS = {"fraud": 1, "genuine": 0}


def training_file(state: State, *, with_unlabelled: bool) -> Iterator[bytes]:
    """The log is read twice, first for the header, so memory does not grow with the file."""
    model, until = state.release.live.decider.model, state.head.seq
    given_label, label = _label_names(model) if model else (DEFAULT_LABEL, DEFAULT_LABEL)
    query = sa.select(*decisions.c["seq", "status", "inputs"])
    if not with_unlabelled:
        query = query.where(decisions.c.status.in_(get_args(log.Verdict)))

    def pages() -> Iterator[list[Record]]:
        for page in log.pages(state.database, query, 0, until):
            yield [msgspec.json.decode(row.inputs) | {"": row.status} for row in page]

    names = _names(pages(), without={"", fold(label), fold(given_label)})

    def lines() -> Iterator[bytes]:
        yield _csv([], names, label, header=True)
        yield from (_csv(page, names, label, header=False) for page in pages())

    return lines()


def _label_names(model: Model) -> tuple[str, str]:
    """The bank's label, and the export's, which differs where 1 and 0 would mean something else."""
    roles = model.schema.roles
    name = roles.label or DEFAULT_LABEL
    rule, own = model.mapping.rule_for(name), model.mapping.own_name(name)
    return own, DEFAULT_LABEL if roles.positive or (rule and rule.spellings) else own


def _names(pages: Iterator[list[Record]], without: set[str]) -> list[str]:
    names: dict[str, str] = {}
    for page in pages:
        for name in dict.fromkeys(name for record in page for name in record):
            is_pattern = name.startswith("^") and name.endswith("$")  # to Polars
            if fold(name) not in without and not is_pattern and len(names) < limits.FIELDS:
                names.setdefault(fold(name), name)
    return list(names.values())


def _csv(records: list[Record], names: list[str], label: str, *, header: bool) -> bytes:
    rows = [{fold(name): value for name, value in record.items()} for record in records]
    columns = {name: [_cell(record.get(fold(name))) for record in rows] for name in names}
    columns[label] = [_cell(_LABELS.get(record[""])) for record in records]
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    return defused(frame).write_csv(include_header=header).encode()


def _cell(value: object) -> str | None:
    if isinstance(value, float):  # with an exponent, a negative number would pass for a formula
        return np.format_float_positional(value, trim="-")
    return None if value is None else str(value)
