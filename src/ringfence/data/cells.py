"""One spelling for each cell, whichever file format it came in.

Each rule has two forms that must agree: one for a column and one for a single value.
"""

import math
import re
import unicodedata
from typing import Any

import polars as pl

from ringfence.errors import RingfenceError

# What programs write for a missing value, and then what people and spreadsheets do.
NULL_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>", "nat", "\\n")
MEANT_GAPS = ("missing", "unknown", "none", "nil")  # never the trace of a failed look-up or sum
GAP_WORDS = (
    *NULL_WORDS,
    *MEANT_GAPS,
    *("n.a.", "?", ".", "-", "--", "–", "—"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)

# White space, the NUL of fixed-width exports, and the marks of no width that pasting leaves.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u200e\u200f\ufeff"

_TYPEWRITER = str.maketrans("‘’“”–—", "''\"\"--")
_PADDED_DECIMAL = r"^(-?[0-9]+)(?:\.0*|(\.[0-9]*[1-9])0+)$"
_padded_decimal = re.compile(_PADDED_DECIMAL)


def as_text(series: pl.Series) -> pl.Series:
    """The cells as trimmed text, null where empty."""
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise RingfenceError(
            f"Column '{series.name}' holds lists, records or bytes rather than plain values. "
            "Flatten it, or leave it out with --ignore."
        )
    if series.dtype.is_float():
        series = series.fill_nan(None)
    if series.dtype == pl.Duration:
        series = series.dt.total_seconds(fractional=True)
    return series.cast(pl.String).str.strip_chars(BLANKS).replace("", None)


def is_filled(text: pl.Series) -> pl.Series:
    """Which cells of trimmed text say something, unlike `n/a`."""
    return ~text.str.to_lowercase().is_in(GAP_WORDS).fill_null(True)


def canonical_texts(series: pl.Series) -> pl.Series:
    """Trimmed and case-folded text in which 5, 5.0 and "5.00" are all `5`. Null for a gap."""
    if series.dtype.is_integer():
        return series.cast(pl.String)
    text = as_text(series)
    foreign = text.str.len_bytes() != text.str.len_chars()
    folded = text.str.to_lowercase()
    if foreign.any():  # Polars has no case folding, which differs from lower case beyond ASCII
        rare = text.filter(foreign).unique()
        replacements = [_fold_case(cell) for cell in rare]
        folded = text.replace(rare, replacements).zip_with(foreign.fill_null(False), folded)
    return folded.str.replace(_PADDED_DECIMAL, "${1}${2}").replace({"-0": "0", "nan": None})


def canonical_text(value: Any) -> str | None:
    """`canonical_texts` for one value."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    text = str(value).strip(BLANKS)
    if not isinstance(value, str | int) and not _is_plain_decimal(value, text):
        return canonical_texts(pl.Series([value])).item()
    text = _fold_case(text)
    if "." in text and (number := _padded_decimal.fullmatch(text)):
        text = number[1] + (number[2] or "")
    return None if text in ("", "nan") else "0" if text == "-0" else text


def _is_plain_decimal(value: Any, text: str) -> bool:
    """Python and Polars spell a float alike unless it has an exponent."""
    return isinstance(value, float) and "e" not in text


def _fold_case(text: str) -> str:
    """Also undoes what editors do unasked: curly quotes, long dashes and unbreakable spaces."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold().translate(_TYPEWRITER)
