"""Finding the table in a grid of text: below any title, and above any total row."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, starmap

import polars as pl

from ringfence.data.cells import GAP_WORDS
from ringfence.errors import RingfenceError

MAX_COLUMNS = 10_000
HEAD_ROWS = 60  # how far down the header is looked for

Row = Sequence[str | None]

_log = logging.getLogger(__name__)
_total = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|gesamt)\b.{0,24}", re.IGNORECASE)
_figure = re.compile(r"[-+($€£ ]*[.,]?[0-9][0-9.,:/T' -]*([eE][+-]?[0-9]+)?[ %)€Z]*")


def require_few_columns(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise RingfenceError(
            f"The table has {n_columns:,} columns or more, and the limit is {MAX_COLUMNS:,}. "
            "Keep one row a payment or customer, and only the columns to learn from."
        )


def filled(row: Row) -> list[str]:
    return list(filter(None, map(str.strip, filter(None, row))))


def is_total(row: Row) -> bool:
    """Whether the row is a word such as `Total` and otherwise only figures."""
    words = [cell for cell in filled(row) if not _figure.fullmatch(cell)]
    return len(words) == 1 and _total.fullmatch(words[0]) is not None


def first_table_row(head: Sequence[Row]) -> int:
    """The position of the header, or of the first row where there is none."""
    widths = [len(filled(row)) for row in head]
    usual = Counter(width for width in reversed(widths) if width).most_common(1)
    if not usual:
        return 0
    start = next(at for at, width in enumerate(widths) if width > usual[0][0] / 2)
    # A line such as `Exported,2024-01-31` may fill much of a narrow table.
    for at in range(start, min(start + 8, len(head))):
        if widths[at] >= usual[0][0]:
            is_short_note = all(width <= 2 for width in widths[start:at])
            return at if is_short_note and not _has_figures(head[at]) else start
    return start


def table_from_grid(grid: pl.DataFrame, source: object) -> pl.DataFrame:
    """Name the columns of a grid of text, and drop the rows around the table."""
    require_few_columns(grid.width)
    grid = _without_empty_rows(grid)
    if grid.is_empty():
        return pl.DataFrame()
    start = first_table_row(grid.head(HEAD_ROWS).rows())
    if not _is_header(grid.slice(start, HEAD_ROWS).rows()):
        return _without_total(_named(grid, [None] * grid.width), source)
    if start:
        _log.warning("%s: skipped %d line(s) above the header.", source, start)
    names = grid.row(start)
    body = _without_rows_equal_to(grid.slice(start + 1), names, source)
    return _without_total(_named(_without_units(body, source), names), source)


def _without_empty_rows(grid: pl.DataFrame) -> pl.DataFrame:
    empty = pl.repeat(True, grid.height, eager=True)
    for cells in grid.iter_columns():
        empty &= cells.str.strip_chars().fill_null("") == ""
        if not empty.any():
            return grid
    return grid.filter(~empty)


def _without_rows_equal_to(body: pl.DataFrame, names: Row, source: object) -> pl.DataFrame:
    """Files that were joined end to end repeat their header."""
    repeats = pl.repeat(True, body.height, eager=True)
    for cells, name in zip(body.iter_columns(), names, strict=True):
        repeats &= cells.eq_missing(name)
        if not repeats.any():
            return body
    _log.warning("%s: skipped %d repeat(s) of the header.", source, repeats.sum())
    return body.filter(~repeats)


def _without_units(body: pl.DataFrame, source: object) -> pl.DataFrame:
    if body.height < 3 or _has_figures(first := body.row(0)):
        return body
    rest = body.slice(1)
    if not (
        _are_units(first, rest)
        or (_is_rule(first) and not any(map(_is_rule, rest.head(HEAD_ROWS).rows())))
    ):
        return body
    _log.warning("%s: skipped a row of units or dashes below the header.", source)
    return rest


def _are_units(row: Row, rest: pl.DataFrame) -> bool:
    """Mostly words above columns of figures, and nothing that any other row has."""
    cells = [(c, below) for c, below in zip(row, rest, strict=True) if _says_something(c)]
    n_over_figures = sum(_are_figures(below) for _, below in cells)
    return n_over_figures >= max(1, len(cells) / 2) and not any((b == c).any() for c, b in cells)


def _is_rule(row: Row) -> bool:
    return len(row) > 2 and not "".join(filled(row)).strip("-–—=")


def _says_something(cell: str | None) -> bool:
    return (cell or "").strip().lower() not in ("", *GAP_WORDS)


def _are_figures(cells: pl.Series) -> bool:
    head = [cell for cell in cells.head(HEAD_ROWS) if _says_something(cell)]
    return bool(head) and all(_has_figures([cell]) for cell in head)


def _has_figures(row: Row) -> bool:
    return any(_figure.fullmatch(cell) for cell in filled(row))


def _is_header(head: Sequence[Row]) -> bool:
    """The first row is data if it has figures just where the rows below have them."""
    if not _has_figures(head[0]) or counts_upwards(filled(head[0])):
        return True
    return any(
        _has_figures([name]) != _has_figures(below)
        for name, *below in zip(*head, strict=True)
        if filled([name]) and filled(below) and name.strip().lower() not in GAP_WORDS
    )


def counts_upwards(cells: list[str]) -> bool:
    """As the names that pandas gives to a bare array's columns do."""
    return len(cells) > 2 and all(
        a.isdecimal() and len(a) < 6 and b == str(int(a) + 1) for a, b in pairwise(cells)
    )


def _named(body: pl.DataFrame, names: Row) -> pl.DataFrame:
    """Columns with no name are numbered, or dropped if they are empty too."""
    columns: dict[str, pl.Series] = {}
    for position, (name, cells) in enumerate(zip(names, body.iter_columns(), strict=True), 1):
        name = " ".join((name or "").split())
        if name or (cells.str.strip_chars() != "").any():
            name = name or f"column{position}"
            if name in columns:
                raise RingfenceError(f"Two columns are named '{name}'. Rename or remove one.")
            columns[name] = cells
    return pl.DataFrame(columns)


def _without_total(table: pl.DataFrame, source: object) -> pl.DataFrame:
    """A shop may be called Total too, so the row must also be unlike the others, or add up."""
    if table.height < 2 or not is_total(last := table.row(-1)):
        return table
    body = table.head(-1)
    cells = list(zip(last, body.iter_columns(), strict=True))
    word_recurs = any(c and _total.fullmatch(c) and (above == c).any() for c, above in cells)
    if word_recurs or not any(starmap(_marks_total, cells)):
        return table
    _log.warning("%s: skipped the total row at the end.", source)
    return body


def _marks_total(cell: str | None, above: pl.Series) -> bool:
    if not filled([cell]):
        return above.null_count() < len(above) / 10
    if not _has_figures([cell]):
        return all(_has_figures([value]) for value in filled(above.head(HEAD_ROWS).to_list()))
    numbers = pl.concat([above, pl.Series([cell])]).cast(pl.Float64, strict=False).fill_null(0)
    total = numbers[-1]
    return (numbers != 0).sum() > 3 and abs(numbers.sum() - 2 * total) <= 1e-6 * abs(total)
