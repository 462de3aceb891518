"""Dates and times in their common spellings. A time with no zone is taken as UTC."""

import re
from datetime import UTC, date, datetime, timedelta

import polars as pl

from ringfence.data.cells import BLANKS, as_text
from ringfence.data.columns import first_row
from ringfence.errors import RingfenceError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 9)
}

_UP_TO_31 = "[12][0-9]|3[01]|0?[1-9]"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_LONG_YEAR = "(?P<year>[0-9]{4})"
_MONTH = "(?P<month>1[0-2]|0?[1-9])"
_DAY = f"(?P<day>{_UP_TO_31})(?:st|nd|rd|th)?"
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_EITHER_ORDER = f"(?P<first>{_UP_TO_31})[/-](?P<second>{_UP_TO_31})[/-]{_YEAR}"
_DATES = (
    f"{_LONG_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    _EITHER_ORDER,
    rf"{_DAY}\. ?{_MONTH}\. ?{_LONG_YEAR}",
    r"(?P<day>[0-3][0-9])\.(?P<month>[01][0-9])\.(?P<year>[0-9]{2})",
    rf"{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}",
    f"{_NAME}[ /-]{_DAY},?[ /-]{_YEAR}",
    f"{_NAME}[ /-]{_LONG_YEAR}",
    "(?P<year>(?:19|20)[0-9]{2})[-/](?P<month>1[0-2]|0[1-9])",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = (
    r"(?:(?:t|,? +|:| at )(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<seconds>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?\s?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[+-][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_FROM_CLOCK = "(?i)(?:t|,? +|:| at )[0-9]{1,2}:[0-9]{2}.*$"
_PACKED_ISO = r"[0-9]{8}t[0-9]{6}(?:\.[0-9]+)?(?:z|[+-][0-9]{2,4})?"
_SPELLINGS = [re.compile(_WEEKDAY + spelling + _CLOCK) for spelling in _DATES]
_ANY_SPELLING = re.sub(
    r"\?P<\w+>", "?:", f"(?i)^(?:{_WEEKDAY}(?:{'|'.join(_DATES)}){_CLOCK}|{_PACKED_ISO})$"
)
_STRICT_ISO = (
    r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,9})?(?:Z|[+-][01][0-9]:[0-5][0-9])?)?$"
)
_any_iso = re.compile(f"{_STRICT_ISO}|{_PACKED_ISO.upper()}$")
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.f%:z")
_SORT_CODE = "^[0-9]{2}-[0-9]{2}-[0-9]{2}$"
_FEW = 100  # cells, up to which Python is done before Polars has started


def looks_like_date(text: pl.Series) -> pl.Series:
    """Which cells of trimmed text look like dates, even ambiguous ones, and like nothing else."""
    return (text.str.contains(_ANY_SPELLING) & ~text.str.contains(_SORT_CODE)).fill_null(False)


def day_first_proofs(text: pl.Series) -> set[bool]:
    """True if some cell is like 31/01/2024, and False if some cell is like 01/31/2024."""
    first, second = _leading_fields(text)
    proofs = {True: (first > 12) & (second <= 12), False: (second > 12) & (first <= 12)}
    return {day_first for day_first, proof in proofs.items() if proof.any()}


def _leading_fields(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    fields = text.str.extract_groups(f"(?i)^{_WEEKDAY}{_EITHER_ORDER}").struct
    first, second = (fields[name].cast(pl.Int8).alias(text.name) for name in ("first", "second"))
    return first, second


def with_year_first(text: pl.Series, *, day_first: bool) -> pl.Series:
    """Rewrite dates such as 01/02/2024, so that no cell needs its neighbours to be understood."""
    # A NUL marks the rewritten cells until their short years have been given a century.
    month_and_day = "${second}-${first}" if day_first else "${first}-${second}"
    return (
        text.str.replace(rf"(?i)^{_WEEKDAY}{_EITHER_ORDER}\b", "${year}-" + month_and_day + "\0")
        .str.replace(r"^((?:69|[7-9][0-9])-.*\x00)", "19${1}")  # the century as POSIX has it
        .str.replace(r"^([0-9]{2}-.*\x00)", "20${1}")
        .str.replace("\0", "", literal=True)
    )


def read_moments(series: pl.Series) -> pl.Series:
    """The cells as microseconds since 1970, null where they are no dates."""
    if series.dtype in (pl.Date, pl.Datetime):
        return series.dt.epoch("us")
    if series.dtype == pl.String and len(series) <= _FEW:
        cells = series.to_list()
        if all(cell and _any_iso.match(cell) for cell in cells):
            return pl.Series(series.name, map(_parse_iso, cells), dtype=pl.Int64)
    text = as_text(series)
    moments = _read_strict_iso(text)
    rest = text.set(moments.is_not_null(), None)
    if not rest.str.contains(_ANY_SPELLING).any():
        return moments
    # Dates and times of day each repeat far more often than the two together.
    day_first = _day_first(rest)
    dates = rest.str.replace(_FROM_CLOCK, "")
    clocks = "1970-01-01" + rest.str.extract(_FROM_CLOCK, 0).fill_null("")
    return moments.fill_null(_parse_each(dates, day_first) + _parse_each(clocks, day_first))


def _parse_each(text: pl.Series, day_first: bool) -> pl.Series:
    cells = text.drop_nulls().unique()
    parsed = pl.Series([_parse(cell, day_first=day_first) for cell in cells], dtype=pl.Int64)
    return text.replace_strict(cells, parsed, default=None)


def _read_strict_iso(text: pl.Series) -> pl.Series:
    """The spellings that programs write, at Polars' speed."""
    strict = text.set(~text.str.contains(_STRICT_ISO).fill_null(False), None)
    uniform = strict.str.replace(" ", "T", literal=True).str.strip_suffix("Z")
    moments = pl.repeat(None, len(text), dtype=pl.Int64, eager=True).alias(text.name)
    for iso_format in _ISO_FORMATS:
        if moments.count() < strict.count():
            parsed = uniform.str.to_datetime(iso_format, time_unit="us", strict=False)
            moments = moments.fill_null(parsed.dt.epoch("us"))
    return moments


def _day_first(text: pl.Series) -> bool:
    if not text.str.contains(f"(?i)^{_WEEKDAY}{_EITHER_ORDER}").any():
        return False
    proofs = day_first_proofs(text)
    first, second = _leading_fields(text)
    unclear = (first <= 12) & (second <= 12) & (first != second)
    if len(proofs) == 2:
        cause = f"Column '{text.name}' has dates with the day first and dates with the month first"
    elif not proofs and unclear.any():
        cause = f"The date in {first_row(unclear)} is ambiguous: day or month may come first"
    else:
        return True in proofs
    raise RingfenceError(f"{cause}. Write the dates as year-month-day (ISO 8601).")


def read_moment(value: str | date) -> int | None:
    """`read_moments` for one value. A date whose day and month could be swapped is no date."""
    if isinstance(value, datetime):
        return _microseconds(value)
    text = str(value).strip(BLANKS)
    if _any_iso.match(text):
        return _parse_iso(text)
    readings = {_parse(text, day_first=day_first) for day_first in (True, False)} - {None}
    return readings.pop() if len(readings) == 1 else None


def _parse(text: str, *, day_first: bool) -> int | None:
    lower = text.lower()
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(lower):
            fields = {name: field for name, field in match.groupdict().items() if field}
            return _parse_iso(f"{_iso_date(fields, day_first)}T{_iso_clock(fields)}")
    return _parse_iso(text.upper()) if re.fullmatch(_PACKED_ISO, lower) else None


def _iso_date(fields: dict[str, str], day_first: bool) -> str:
    if "first" in fields:
        day, month = (fields["first"], fields["second"])[:: 1 if day_first else -1]
    else:
        day, month = fields.get("day", "1"), fields["month"]
    year = fields["year"]
    century = "" if len(year) == 4 else "19" if year >= "69" else "20"
    return f"{century}{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}"


def _iso_clock(fields: dict[str, str]) -> str:
    hour = int(fields.get("hour", 0))
    if "half" in fields and hour <= 12:
        hour = hour % 12 + 12 * (fields["half"] == "pm")
    minute, seconds, fraction = (fields.get(key, "00") for key in ("minute", "seconds", "fraction"))
    return f"{hour:02}:{minute}:{seconds}.{fraction}{fields.get('zone', '')}"


def _parse_iso(text: str) -> int | None:
    try:
        return _microseconds(datetime.fromisoformat(text))
    except ValueError:
        return None


def _microseconds(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
