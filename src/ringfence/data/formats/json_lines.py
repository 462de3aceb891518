"""Tables from flat JSON objects: one a line, or all in one array."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from ringfence.data.formats.layout import require_few_columns
from ringfence.errors import RingfenceError

_key_end = re.compile(r'(?<!\\)"\s*:')
_between_records = re.compile(r"[\s,]*")


def read_records(text: str) -> pl.DataFrame:
    """One row an object. A key that an object lacks is an empty cell."""
    columns: dict[str, list[Any]] = {}
    for n_earlier, record in enumerate(_records(text)):
        for name in record:
            if name not in columns:
                require_few_columns(len(columns) + 1)
                columns[name] = [None] * n_earlier
        for name, values in columns.items():
            values.append(record.get(name))
    try:
        return pl.DataFrame({name: from_values(values) for name, values in columns.items()})
    except UnicodeError:
        raise RingfenceError("Some text has half of a \\u escape pair. Export it again.") from None


def require_few_keys(head: str) -> None:
    """Count the first object's keys without parsing it, as it may go on for ever."""
    require_few_columns(len(_key_end.findall(head.partition("}")[0])))


def from_values(values: list[Any]) -> pl.Series:
    """A typed column if the values are all of one plain type, and otherwise their text."""
    types = {type(value) for value in values} - {type(None)}
    if types in ({float}, {bool}, {str}) or (
        types == {int} and all(abs(value or 0) < 2**63 for value in values)
    ):
        return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _records(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_flat_record)
    position, end = _inside_any_brackets(text)
    while (position := _skip_separators(text, position)) < end:
        try:
            record, after = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            line = text.count("\n", 0, position) + 1
            raise RingfenceError(
                f"Line {line:,} is not a flat JSON object. Write one object a line, with each key "
                "once and only text, numbers, true, false and null as values."
            )
        yield record
        position = after


def _inside_any_brackets(text: str) -> tuple[int, int]:
    is_array = re.match(r"\s*\[", text) and text.rstrip().endswith("]")
    return (text.index("[") + 1, text.rindex("]")) if is_array else (0, len(text))


def _skip_separators(text: str, position: int) -> int:
    separators = _between_records.match(text, position)
    return separators.end() if separators else position


def _flat_record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs) or not {dict, list}.isdisjoint(map(type, record.values())):
        raise ValueError("a repeated key or a nested value")
    return record
