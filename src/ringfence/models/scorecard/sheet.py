"""A card as a table, for a spreadsheet: one row for each bin, and for each category in a bin."""

from collections.abc import Iterator

import polars as pl

from ringfence.data.schema import Schema
from ringfence.models.scorecard.card import Card
from ringfence.models.scorecard.lines import Line, lines, shown
from ringfence.models.scorecard.sections import Section, sections

_TEXTS = ("column", "reason_code", "kind", "bin", "from", "below", "value")
_COLUMNS = dict.fromkeys(_TEXTS, pl.String) | dict.fromkeys(("bucket", "points"), pl.Int64)


def sheet(card: Card, schema: Schema) -> pl.DataFrame:
    base = {"kind": "base", "bin": card.scaling.describe(), "points": card.base_points}
    rows = [
        row for each in sections(card, schema) for line in lines(each) for row in _rows(each, line)
    ]
    return pl.DataFrame([base, *rows], schema=_COLUMNS)


def _rows(section: Section, line: Line) -> Iterator[dict[str, object]]:
    row: dict[str, object] = {"column": section.coding.column, "reason_code": section.reason_code}
    row |= {"kind": line.kind, "bin": line.bin, "points": line.points}
    if line.kind == "category":
        bucket = int(line.low or 0) if section.is_hashed else None
        yield from (row | {"value": name, "bucket": bucket} for name in line.names or [None])
    elif line.kind == "special":
        yield row | {"value": shown(line.low, section)}
    else:
        yield row | {"from": shown(line.low, section), "below": shown(line.high, section)}
