"""Telling a row that was exported twice from two cases that merely look alike.

Each row is judged by its own cells alone. A rule that looked at the whole table would let one row
decide the fate of thousands, which no privacy bound allows for.
"""

import math

import numpy as np
import polars as pl

from ringfence.data.cells import as_text, canonical_texts
from ringfence.data.columns import column, header
from ringfence.data.dates import looks_like_date
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

_COMMON_DIGITS = 1  # of a number: a flag, a count or a round sum recurs by chance
_MOST_DIGITS = 6  # that one cell counts for, as 0.142857143 is a single level
_DIGITS_OF_A_DAY = 2  # a file seldom spans more than some hundreds
_TELLING_DIGITS = 7
_ENOUGH_ROWS = 40  # different ones, whose counts could not all be even by chance
_NEARLY_ONCE = 1.05
_RUN = "|".join(f"{digit}{{4,}}" for digit in range(10))  # as in 0.9999999, which is a code
_ONE_NUMBER = r"^[^0-9]*[0-9][0-9.,]*(?:e-?[0-9]+)?[^0-9]*$"  # unlike a band such as 1001-4999


def copy_numbers(frame: pl.DataFrame, keys: np.ndarray) -> np.ndarray:
    """How many earlier rows each row equals. Equal rows must have equal `keys`."""
    numbers = np.zeros(len(keys), np.uint64)
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):  # only these few are compared cell by cell
        suspects = pl.Series(keys).is_in(pl.Series(repeated).implode()).arg_true()
        rows = frame.select(pl.exclude(pl.Object))[suspects].to_struct("row").to_frame()
        counted = rows.select(pl.int_range(pl.len()).over("row"))
        numbers[suspects.to_numpy()] = counted.to_series().to_numpy()
    return numbers


def are_duplicates(frame: pl.DataFrame, copies: np.ndarray, roles: Roles) -> np.ndarray:
    """Mark the repeats that cannot be separate cases. `copies` is from `copy_numbers`."""
    marked = (copies > 0) & (roles.duplicates != "keep")
    if roles.duplicates == "auto" and marked.any():
        repeats = frame.filter(marked)
        marked[marked] = _are_identified(repeats, roles) | (_detail(repeats) >= _TELLING_DIGITS)
    return marked


def without_duplicates(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    copies = copy_numbers(frame, frame.hash_rows().to_numpy())
    return frame.filter(~are_duplicates(frame, copies, roles))


def require_single_export(frame: pl.DataFrame, roles: Roles) -> None:
    """Refuse a table that holds all its rows twice or more, if they are too plain to be dropped.

    This looks at the whole table, so it only ever stops a run, and never picks rows.
    """
    if roles.duplicates != "auto" or (times := _times_exported(frame)) < 2:
        return
    if without_duplicates(frame, roles).height > _NEARLY_ONCE * frame.height / times:
        raise RingfenceError(
            f"Every row is there {times} times, or a multiple of that, as if the table had been "
            "exported more than once. Export it once, or decide with --duplicates keep or drop."
        )


def _times_exported(frame: pl.DataFrame) -> int:
    """The greatest number that divides each row's count, given enough rows to rule out chance."""
    plain, times = frame.select(pl.exclude(pl.Object)), 0
    for cells in plain:  # the first row's cells nearly always settle it
        if (times := math.gcd(times, int(cells.eq_missing(cells.head(1)).sum()))) == 1:
            return 1
    counts = plain.hash_rows().unique_counts().to_numpy()
    return int(np.gcd.reduce(counts)) if len(counts) >= _ENOUGH_ROWS else 1


def _are_identified(rows: pl.DataFrame, roles: Roles) -> np.ndarray:
    def has(name: str | None) -> np.ndarray:
        if name is None or name not in header(rows):
            return np.zeros(rows.height, bool)
        return as_text(column(rows, name)).is_not_null().to_numpy()

    return has(roles.id) | (has(roles.time) & (has(roles.account) | has(roles.counterparty)))


def _detail(rows: pl.DataFrame) -> np.ndarray:
    """The significant digits in each row, beyond those that recur by chance."""
    detail = np.zeros(rows.height, np.int64)
    for cells in rows:
        if not (cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary)):
            text = as_text(cells).fill_null("")
            distinct = text.unique()
            detail += text.replace_strict(distinct, _digits(canonical_texts(distinct))).to_numpy()
    return detail


def _digits(words: pl.Series) -> pl.Series:
    figures = words.set(~words.str.contains(_ONE_NUMBER).fill_null(False), None)
    numerals = figures.str.replace_all("[^0-9]", "").str.strip_chars("0")
    significant = numerals.str.replace_all(_RUN, "1").str.len_bytes()
    digits = (significant.fill_null(0).cast(pl.Int64) - _COMMON_DIGITS).clip(0, _MOST_DIGITS)
    is_date = looks_like_date(words)
    has_clock = is_date & words.str.contains(":") & ~words.str.contains("[ t]00:00:00")
    return digits.set(is_date, _DIGITS_OF_A_DAY).set(has_clock.fill_null(False), _MOST_DIGITS)
