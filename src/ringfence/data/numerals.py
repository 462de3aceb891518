"""Numbers as people write them: `1.234,50 €`, `$1,234.50`, `(12)`, `7%`."""

import math
import re
from typing import Literal

import polars as pl

from ringfence.data.cells import BLANKS, GAP_WORDS, as_text
from ringfence.data.columns import first_row
from ringfence.errors import RingfenceError

Mark = Literal[".", ","]  # the decimal mark

_TRUTH = {"true": 1.0, "false": 0.0}
_CURRENCY = (
    r"(?:(?:US|[ACRS]|HK|NZ)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|CZK|BRL"
    r"|MXN|ZAR|kr\.?|zł|Kč|Rs\.?|Fr\.)"
)
_WIDE_TO_ASCII = dict(zip("０１２３４５６７８９．，％＋－−–", "0123456789.,%+---", strict=True))
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_WRITTEN_WITH: dict[Mark, str] = {
    # Groups of two as well, for lakhs and crores.
    ".": r"^[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?"
    + f"{_EXPONENT}%?$",
    ",": r"^[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]+)?" + f"{_EXPONENT}%?$",
}
_plain_number = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)")


class Numerals:
    """A column of text, read both with a decimal point and with a decimal comma."""

    def __init__(self, text: pl.Series) -> None:
        self._bare = _undecorated(text)
        has_digit = self._bare.str.contains("[0-9]")
        self._fits = {
            mark: (self._bare.str.contains(pattern) & has_digit).fill_null(False)
            for mark, pattern in _WRITTEN_WITH.items()
        }
        self.is_number = self._fits["."] | self._fits[","]

    def marks(self) -> set[Mark]:
        """The decimal marks that some cell proves, as `0.5` and `1.234,5` do and `1,234` cannot."""
        return {mark for mark in self._fits if (self._fits[mark] & ~self._fits[_other(mark)]).any()}

    def ambiguous(self, separator: Mark) -> pl.Series:
        """The cells in which `separator` may be the decimal mark or may group thousands."""
        return self._fits["."] & self._fits[","] & self._bare.str.contains(separator, literal=True)

    def plain(self, mark: Mark) -> pl.Series:
        """The numbers as a program writes them, else null. `mark` settles ambiguous cells."""
        by_mark = {
            ".": self._bare.str.replace_all(",", "", literal=True),
            ",": self._bare.str.replace_many({".": "", ",": "."}),
        }
        plain = by_mark[mark].zip_with(self._fits[mark], by_mark[_other(mark)])
        return plain.set(~self.is_number, None)


def _other(mark: Mark) -> Mark:
    return "," if mark == "." else "."


def _undecorated(text: pl.Series) -> pl.Series:
    """Without currency signs or spaced thousands, and with any minus sign in front."""
    if not text.str.contains("[^0-9.,eE+-]|-$").any():
        return text
    return (
        text.str.replace_many(_WIDE_TO_ASCII)
        .str.replace(rf"^([(+-]?)\s*{_CURRENCY}\s*", "${1}")
        .str.replace(rf"\s*{_CURRENCY}(\)?)$", "${1}")
        .str.replace(r"^\((.+)\)$|^([0-9.,]+)-$", "-${1}${2}")
        .str.replace_all(r"[\s'’]([0-9]{3})\b", "${1}")
        .str.replace(r"\s%$", "%")
    )


def read_numbers(series: pl.Series) -> pl.Series:
    """The cells as numbers, null where they are none."""
    if series.dtype.is_float() or series.dtype.is_integer():
        return series
    if series.dtype == pl.String:
        numbers = series.cast(pl.Float64, strict=False)
        if numbers.null_count() == series.null_count():
            return numbers
    text = as_text(series)
    numbers = text.cast(pl.Float64, strict=False)
    truths = text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
    numbers = numbers.fill_null(truths)
    if not text.filter(numbers.is_null()).str.contains(r"\d").any():
        return numbers
    return _read_styled(text).fill_null(numbers)


def plain_numbers(cells: pl.Series) -> pl.Series:
    """The cells that are numbers as a program writes them, and null for the rest."""
    readable = cells if cells.dtype.is_numeric() else as_text(cells)
    return readable.cast(pl.Float64, strict=False).fill_nan(None)


def _read_styled(text: pl.Series) -> pl.Series:
    numerals = Numerals(text)
    marks = numerals.marks()
    if len(marks) != 1 and (unclear := numerals.ambiguous(",")).any():
        raise RingfenceError(ambiguous_number(unclear))
    plain = numerals.plain("," if marks == {","} else ".")
    return plain.str.replace("%$", "e-2").cast(pl.Float64, strict=False)


def without_percent_sign(cells: pl.Series) -> pl.Series:
    """For a column that is in percent, where 7% and 7 are the same."""
    return cells if cells.dtype.is_numeric() else as_text(cells).str.replace(r"\s*%", "")


def ambiguous_number(unclear: pl.Series) -> str:
    return (
        f"The number in {first_row(unclear)} is ambiguous: its separator may be a decimal mark "
        "or a thousands separator. Save the numbers with a decimal point and no thousands "
        "separators."
    )


def count_truths(text: pl.Series) -> int:
    return int(text.str.to_lowercase().is_in(list(_TRUTH)).sum())


def count_numbers(text: pl.Series) -> int:
    """How many cells of trimmed text are numbers, ambiguous ones included."""
    rest = text.filter(text.cast(pl.Float64, strict=False).is_null())
    with_digits = rest.filter(rest.str.contains(r"\d"))
    styled = Numerals(with_digits).is_number.sum() if len(with_digits) else 0
    return len(text) - len(rest) + count_truths(rest) + int(styled)


def read_number(text: str) -> float | None:
    """`read_numbers` for one cell: NaN for a gap, None for anything that is no number."""
    word = text.strip(BLANKS).lower()
    if _plain_number.fullmatch(word):
        return float(word)
    if not word or word in GAP_WORDS:
        return math.nan
    if not any(map(str.isdecimal, word)):
        return _TRUTH.get(word)
    return read_numbers(pl.Series([text])).item()
