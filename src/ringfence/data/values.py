"""The number that stands for a cell of each kind, for a column and for a single value."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.cells import BLANKS, GAP_WORDS, MEANT_GAPS, as_text, is_filled
from ringfence.data.columns import first_row
from ringfence.data.dates import read_moment, read_moments
from ringfence.data.hashing import bucket, buckets
from ringfence.data.numerals import read_number, read_numbers
from ringfence.data.roles import Kind
from ringfence.data.serials import serial_moment, serial_moments
from ringfence.errors import RingfenceError
from ringfence.kernels import kernel

DAY = 86400.0

# Parts of a time in seconds, in UTC. Monday is 0, and 1970 began on a Thursday.
CLOCK: dict[str, Callable[[Any], Any]] = {
    "hour of day": lambda seconds: np.floor(seconds / 3600.0) % 24.0,
    "day of week": lambda seconds: (np.floor(seconds / DAY) + 3.0) % 7.0,
}

OVERFLOW = 2.0**128 - 2.0**103  # the least number that float32 rounds to infinity

_UNDERFLOW = 2.0**-150  # the greatest number that float32 rounds to zero
_LATEST_TIME = 1e15  # seconds, far beyond any calendar, within which whole seconds are exact
_NUMBER_TYPES = (Real, Decimal, np.bool_)


class WrongTypeError(Exception):
    """A value is not of its field's kind. The message says what was wanted."""


def fill_feature(out: np.ndarray, cells: pl.Series, kind: Kind) -> int:
    """Write a column's values into float32 `out`, and count the cells that could not be read."""
    if kind == "category":
        out[:] = buckets(cells)
        return 0
    values = _read_values(cells, kind)
    if kind == "date":
        out[:] = _as_floats(values) / (DAY * 1e6)
        n_overflowing = 0
    else:
        n_overflowing = _narrow_chunks(values, out)
    return n_overflowing + (0 if values is cells else _count_unreadable(cells, values, kind))


def unreadable(cells: pl.Series, kind: Kind) -> pl.Series:
    """Mark the filled cells that are no number, or no date."""
    return (_read_values(cells, kind).is_null() & is_filled(as_text(cells))).alias(cells.name)


def _read_values(cells: pl.Series, kind: Kind) -> pl.Series:
    if kind == "number":
        return read_numbers(cells)
    moments = read_moments(cells)
    return moments if moments.count() == cells.count() else moments.fill_null(serial_moments(cells))


def _as_floats(values: pl.Series) -> np.ndarray:
    floats = (values if values.dtype == pl.Float64 else values.cast(pl.Float64)).to_numpy()
    floats.flags.writeable = False  # as Polars' own buffers are, so that kernels compile once
    return floats


def _narrow_chunks(values: pl.Series, out: np.ndarray) -> int:
    """Chunk by chunk, which spares Polars a copy of the whole column."""
    n_overflowing = start = 0
    for chunk in values.get_chunks() if 1 < values.n_chunks() < len(out) // 4096 else [values]:
        floats = _as_floats(chunk)
        n_overflowing += _narrow(floats, out[start : start + len(floats)])
        start += len(floats)
    return n_overflowing


@kernel
def _narrow(values: np.ndarray, out: np.ndarray) -> int:
    n_overflowing = 0
    for row in range(len(values)):
        size = abs(values[row])
        # Adding zero turns -0.0 into 0.0.
        out[row] = np.float32(values[row]) + np.float32(0) if size < OVERFLOW else np.nan
        n_overflowing += size >= OVERFLOW
    return n_overflowing


def _count_unreadable(cells: pl.Series, values: pl.Series, kind: Kind) -> int:
    if values.null_count() == cells.null_count():
        return 0
    text = as_text(cells)
    foreign = values.is_null() & is_filled(text)
    if foreign.sum() > values.count():
        raise RingfenceError(
            f"Column '{cells.name}' should hold {kind}s, but {foreign.sum():,} of its "
            f"{text.count():,} filled cells do not, first {first_row(foreign)}. "
            "Check that it is the right column, and correct or empty those cells."
        )
    return int((values.is_null() & ~text.str.to_lowercase().is_in(MEANT_GAPS)).sum())


def read_times(cells: pl.Series, unit: float) -> np.ndarray:
    """float64 seconds from dates, or from numbers that count steps of `unit` seconds."""
    if cells.dtype.is_numeric():
        seconds = _as_floats(cells) * unit
    else:
        seconds = _as_floats(read_moments(cells)) / 1e6
        if not cells.dtype.is_temporal() or cells.dtype in (pl.Time, pl.Duration):
            seconds = _with_numeric_times(seconds, cells, unit)
    return np.where(np.abs(seconds) < _LATEST_TIME, seconds + 0.0, np.nan)


def _with_numeric_times(seconds: np.ndarray, cells: pl.Series, unit: float) -> np.ndarray:
    undated = np.isnan(seconds)
    if not undated.any():
        return seconds
    text = as_text(cells).set(pl.Series(~undated), None)
    numbers = read_numbers(text)
    unreadable = is_filled(text) & (numbers.is_null() | (not undated.all()))
    if unreadable.any():
        raise RingfenceError(
            f"Cannot read the time in {first_row(unreadable)}. Write every time as ISO 8601, "
            "such as 2024-01-31T09:30:00, or every time as a number."
        )
    return _as_floats(numbers) * unit if undated.all() else seconds


def read_time(value: Any, unit: float) -> float:
    """`read_times` for one value."""
    if isinstance(value, str | date) and (moment := read_moment(value)) is not None:
        return moment / 1e6
    try:
        seconds = read_float(value) * unit
    except WrongTypeError:
        raise WrongTypeError("an ISO 8601 time or a number") from None
    return seconds + 0.0 if abs(seconds) < _LATEST_TIME else math.nan


def _number(value: Any) -> float:
    number = value if type(value) is float else read_float(value)
    size = abs(number)
    return number if _UNDERFLOW < size < OVERFLOW else 0.0 if size <= _UNDERFLOW else math.nan


def read_float(value: Any) -> float:
    """A number or its text, unrounded. NaN for a gap."""
    try:
        if type(value) is int or isinstance(value, _NUMBER_TYPES):
            return float(value)
        if isinstance(value, str) and (number := read_number(value)) is not None:
            return number
    except OverflowError:
        return math.nan
    except ValueError:
        pass
    raise WrongTypeError("a number")


def _category(value: Any) -> float:
    try:
        if isinstance(value, (str, date, *_NUMBER_TYPES)):
            return bucket(value)
    except ValueError:  # half of a surrogate pair, or an integer of thousands of digits
        pass
    raise WrongTypeError("text or a number")


def _date(value: Any) -> float:
    if isinstance(value, str | date) and (moment := read_moment(value)) is not None:
        return float(moment) / (DAY * 1e6)
    if isinstance(value, str | float) and str(value).strip(BLANKS).lower() in ("", *GAP_WORDS):
        return math.nan
    with suppress(TypeError, ValueError, OverflowError):
        if (moment := serial_moment(float(value))) is not None:
            return float(moment) / (DAY * 1e6)
    raise WrongTypeError("an ISO 8601 date")


VALUE_READERS: dict[Kind, Callable[[Any], float]] = {
    "number": _number,
    "category": _category,
    "date": _date,
}
