"""Settling a file's decimal mark and its order of day and month, on the evidence of all of it.

The cells are rewritten, still as text, so that each keeps its meaning when the rows are split up.
What the file cannot settle is left as it is, and is refused only if the column is used.
"""

import re
from collections.abc import Callable
from typing import TypeVar

import polars as pl

from ringfence.data.cells import as_text, is_filled
from ringfence.data.dates import day_first_proofs, looks_like_date, with_year_first
from ringfence.data.numerals import Mark, Numerals, ambiguous_number
from ringfence.errors import RingfenceError

Convention = TypeVar("Convention")

_CELLS_A_COMMA_SPEAKS_FOR = 20
_SAMPLE_ROWS = 1000
_GLANCE_ROWS = 100
_SEPARATORS = r",|\.[0-9]*\."  # a comma, or points that can only group thousands
_not_plain = re.compile(r"[^0-9.eE+-]|[0-9]-|\.[0-9]*\.")
_decimal_point = re.compile(r"\.(?![0-9]{3}\b)")


def standardise(
    table: pl.DataFrame, *, points_may_group: bool = False, has_commas: bool = True
) -> pl.DataFrame:
    """Rewrite text with plain numbers, and with dates that start with the year.

    `points_may_group` is for files with semicolons, where `1.234` is often a thousand and more.
    A caller who knows that no cell `has_commas` spares the search for one.
    """
    texts = table.select(pl.col(pl.String))
    is_styled = _styled_columns(texts, has_commas)
    styled = [as_text(cells) for cells in texts if cells.name in is_styled]
    numeric = [text for text in styled if _is_mostly(_are_numbers, text)]
    if points_may_group or any(text.str.contains(",", literal=True).any() for text in numeric):
        numeric += [cells for cells in texts if cells.name not in is_styled]
    return table.with_columns(*_plain_numbers(numeric, points_may_group), *_iso_dates(styled))


def _styled_columns(texts: pl.DataFrame, has_commas: bool) -> set[str]:
    """Those that are not just numbers as a program writes them.

    A sample shows what most cells are. One cell can settle a decimal mark, so separators are looked
    for in all, joined into one text: that is five times as fast as a search of each.
    """
    sample = pl.all().drop_nulls().gather_every(texts.height // _GLANCE_ROWS + 1).str.join("+")
    seen = next(texts.select(sample).iter_rows(), ())
    plain = {at: text for at, text in enumerate(seen) if not _not_plain.search(text)}
    pointed = {at for at, text in plain.items() if _decimal_point.search(text)}
    searched = [at for at in plain if has_commas or at not in pointed]
    found = texts.select(
        pl.nth(at).str.join("+").str.contains("," if at in pointed else _SEPARATORS)
        for at in searched
    )
    unusual = {at for at, hit in zip(searched, found, strict=True) if hit.item()}
    return {name for at, name in enumerate(texts.columns) if at not in plain or at in unusual}


def _are_numbers(text: pl.Series) -> pl.Series:
    return Numerals(text).is_number


def _is_mostly(test: Callable[[pl.Series], pl.Series], text: pl.Series) -> bool:
    sample = text.drop_nulls()
    sample = sample.gather_every(len(sample) // _SAMPLE_ROWS + 1)
    return test(sample).sum() > is_filled(sample).sum() / 2


def _settled(own: set[Convention], everywhere: set[Convention]) -> Convention | None:
    """What the column proves or, if it proves nothing, what the rest of the file agrees on."""
    proofs = own or everywhere
    return next(iter(proofs)) if len(proofs) == 1 else None


def _plain_numbers(columns: list[pl.Series], points_may_group: bool) -> list[pl.Series]:
    columns = [text for text in columns if text.str.contains("[^0-9-]").any()]
    readings = [Numerals(text) for text in columns]
    marks = [numerals.marks() for numerals in readings]
    everywhere: set[Mark] = set().union(*marks)
    n_commas = sum(int(text.str.contains(",", literal=True).sum()) for text in columns)
    rewritten = []
    for text, numerals, own in zip(columns, readings, marks, strict=True):
        mark = _settled(own, everywhere)
        if mark == "," or (mark is None and points_may_group):
            unclear = numerals.ambiguous(".")
            # A stray 0,5 must not turn a whole column of 5.495 into thousands.
            stray = not points_may_group and unclear.sum() > _CELLS_A_COMMA_SPEAKS_FOR * n_commas
            if stray or (mark is None and unclear.any()):
                raise RingfenceError(ambiguous_number(unclear))
        # Other columns stay as typed, since an id may be written 123 456 or 12.345.678.
        if mark is not None and _needs_rewriting(text, numerals, mark):
            rewritten.append(numerals.plain(mark).fill_null(text))
    return rewritten


def _needs_rewriting(text: pl.Series, numerals: Numerals, mark: Mark) -> bool:
    if mark == ".":
        return numerals.ambiguous(",").any()
    return text.str.contains(",", literal=True).any() or numerals.ambiguous(".").any()


def _iso_dates(columns: list[pl.Series]) -> list[pl.Series]:
    dated = [text for text in columns if _is_mostly(looks_like_date, text)]
    dated = [text for text in dated if not text.str.contains("^[0-9]{4}").all()]
    proofs = [day_first_proofs(text) for text in dated]
    everywhere: set[bool] = set().union(*proofs)
    return [
        with_year_first(text, day_first=day_first)
        for text, own in zip(dated, proofs, strict=True)
        if (day_first := _settled(own, everywhere)) is not None
    ]
