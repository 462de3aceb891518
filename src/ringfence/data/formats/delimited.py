"""Cutting delimited text into a grid of cells, with no row padded or cut short unnoticed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ringfence.data.formats.layout import (
    HEAD_ROWS,
    filled,
    first_table_row,
    is_total,
    require_few_columns,
)
from ringfence.errors import RingfenceError

if TYPE_CHECKING:
    from _csv import Reader

# On a tie the earlier wins: commas also occur in numbers, and spaces in anything.
_SEPARATORS = ("\t", ";", "|", ",")
_HEAD_CHARACTERS = 1 << 20
_ROWS_AT_A_TIME = 20_000
_lone_return = re.compile(r"\r(?!\n)")
_one_line_end = re.compile(r"[^\r\n]\r?\n\Z")
_excel_hint = re.compile(r'"?sep=(.)"?[,;]*\r?\n', re.IGNORECASE)


def read_grid(text: str) -> tuple[pl.DataFrame, str]:
    """All the cells as text, null where empty, and the separator that parts them."""
    separator, rows = find_shape(text)
    if not any(map(filled, rows)):
        return pl.DataFrame(), separator
    text, start = _without_hint(text), first_table_row(rows)
    grid = _read_regular(text, separator, len(rows[start]))
    if grid is None:
        grid = _from_rows(_even_rows(text, separator, start, rows[start]), len(rows[start]))
    return grid, separator


def find_shape(text: str) -> tuple[str, list[list[str]]]:
    """The separator and the first rows. The beginning of the text is enough for that."""
    hint, head = _excel_hint.match(text), _without_hint(text[:_HEAD_CHARACTERS])
    separator = hint[1] if hint else _separator(head)
    if rows := _head_rows(head, separator):
        require_few_columns(len(rows[first_table_row(rows)]))
    return separator, rows


def _without_hint(text: str) -> str:
    hint = _excel_hint.match(text)
    return "\n" + text[hint.end() :] if hint else text  # the blank line keeps line numbers true


def _reader(text: str, separator: str, *, strict: bool = False) -> "Reader":
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _head_rows(head: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(islice(_reader(head, separator), HEAD_ROWS))
    except csv.Error:  # the wrong separator, or a fault that the full reading will report
        return rows or [["?"]]
    return rows


def _separator(head: str) -> str:
    """The one that gives the most lines the same number of cells."""
    rows = {
        separator: _head_rows(head, separator) for separator in _SEPARATORS if separator in head
    }
    best = max(rows, key=lambda separator: _regular_lines(rows[separator]), default=",")
    lines = rows.get(best) or _head_rows(head, best)
    n_regular, n_lines = _regular_lines(lines), sum(any(map(str.strip, row)) for row in lines)
    if n_regular <= n_lines / 2 and _regular_lines(_head_rows(head, " ")) >= max(2, 0.9 * n_lines):
        return " "
    return best if n_regular else ","


def _regular_lines(rows: list[list[str]]) -> int:
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _read_regular(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """Polars is ten times as fast, but pads short rows: None unless every cell is accounted for."""
    if separator == " " or not separator.isascii():
        return None
    if not _one_line_end.search(text[-3:]):  # only then, as it copies the text twice
        text = text.rstrip("\r\n") + "\n"
    content = text.encode()
    try:
        grid = pl.read_csv(content, has_header=False, separator=separator, infer_schema=False)
    except (pl.exceptions.PolarsError, OSError):
        return None
    n_separators = _count(content, separator)
    # Polars takes a carriage return for the end of a line only if a line feed follows.
    if '"' in text or ("\r" in text and _lone_return.search(text)):
        joined = pl.all().str.join("")
        if any(grid.select(joined.str.contains('["\r\n]')).row(0)):
            return None
        n_separators -= sum(grid.select(joined.str.count_matches(separator, literal=True)).row(0))
        grid = grid.select(pl.all().replace("", None))
    return grid if grid.width == width and n_separators == grid.height * (width - 1) else None


def _count(content: bytes, character: str) -> int:
    """Four times as fast as `bytes.count`. Blocks keep the comparison's memory small."""
    blocks = np.array_split(np.frombuffer(content, np.uint8), len(content) // 2**20 + 1)
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _from_rows(rows: Iterator[list[str]], width: int) -> pl.DataFrame:
    schema = {str(position): pl.String for position in range(width)}
    batches = iter(lambda: list(islice(rows, _ROWS_AT_A_TIME)), [])
    grid = pl.concat(pl.DataFrame(batch, schema=schema, orient="row") for batch in batches)
    return grid.select(pl.all().replace("", None))


def _even_rows(text: str, separator: str, start: int, names: list[str]) -> Iterator[list[str]]:
    """Rows of one width. Only titles, a final total and empty cells at the end may differ."""
    width = len(names)
    n_named = max(at for at, name in enumerate(names, 1) if filled([name]))
    rows = _numbered_rows(text, separator)
    for position, (line, row) in enumerate(rows):
        if len(row) != width:
            harmless = position < start or not filled(row[width:] if len(row) >= n_named else row)
            if not harmless and not (len(row) < width and is_total(row) and _all_blank(rows)):
                raise RingfenceError(
                    f"Line {line:,} has {len(row)} cell(s) where the table has {width} columns. "
                    "Complete or remove the line, and put quotes around any cell that holds "
                    f"the separator {separator!r}."
                )
            row = (row + [""] * width)[:width]
        yield row


def _all_blank(rows: Iterator[tuple[int, list[str]]]) -> bool:
    return not any(filled(row) for _, row in rows)


def _numbered_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = _reader(text, separator, strict=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise RingfenceError(
            f"Line {line:,} has a quote that is not closed where its cell ends, or a cell of over "
            f"{csv.field_size_limit():,} characters. Close the quote, and double any quote "
            "inside a quoted cell."
        ) from None
