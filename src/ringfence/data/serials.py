"""Dates as a spreadsheet keeps them, which is how they come out of a cell with no date format."""

import re

import numpy as np
import polars as pl

from ringfence.data.numerals import plain_numbers

SERIAL_1970 = 25569  # days since 30 December 1899

_1920, _2100 = 7306, 73051
_ENOUGH_TIMES = 20
_date_name = re.compile(
    r"(?i:(?<![a-z])(?<!to[\W_])(date|datetime|timestamp|datum|fecha|dob)(?![a-z])"
    r"|[\W_](dt?|at|on)$|[a-z]datum$)|[a-z](?<!To)Date"
)


def serial_moments(cells: pl.Series) -> pl.Series:
    """Microseconds since 1970, to the second. Null for a cell that is no such date."""
    days = plain_numbers(cells).to_numpy()
    seconds = np.round((days - SERIAL_1970) * 86400)
    moments = np.where((days >= _1920) & (days < _2100), seconds, np.nan)
    return pl.Series(cells.name, moments, nan_to_null=True).cast(pl.Int64) * 10**6


def serial_moment(days: float) -> int | None:
    """`serial_moments` for one number."""
    return round((days - SERIAL_1970) * 86400) * 10**6 if _1920 <= days < _2100 else None


def are_serial_dates(cells: pl.Series) -> bool:
    """Only the name can tell them from quantities of the same size."""
    if not _date_name.search(cells.name):
        return False
    return 0 < serial_moments(cells).count() == plain_numbers(cells).count()


def are_serial_times(cells: pl.Series, seconds: np.ndarray) -> bool:
    """Whether times that were read as `seconds` are more likely days, with their fractions."""
    if not len(seconds) or not _1920 <= np.fmin.reduce(seconds) <= np.fmax.reduce(seconds) < _2100:
        return False
    has_fractions = np.count_nonzero(seconds % 1 > 0) >= _ENOUGH_TIMES
    return are_serial_dates(cells) or bool(has_fractions and np.fmin.reduce(seconds) > SERIAL_1970)


def counts_from_zero(cells: pl.Series) -> bool:
    """Whether some of the numbers are too small to be dates."""
    return not cells.dtype.is_temporal() and bool((plain_numbers(cells) < _1920).any())
