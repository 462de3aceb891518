"""What each column of a bank's table is for."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypedDict, get_args

import msgspec

from ringfence.data.formats.toml_files import read_toml
from ringfence.errors import RingfenceError

Kind = Literal["number", "category", "date"]

COLUMN_ROLES = ("label", "id", "time", "amount", "account", "counterparty")
_JOB_TABLES = ("training", "patience")
_TABLES: dict[str, tuple[Any, str]] = {  # what each holds for a column, and an example
    "types": (str, 'zip_code = "category"'),
    "values": (tuple[str | bool | int | float, ...], 'owns_house = ["Yes", "No"]'),
    "units": (str, 'term = "months"'),
    "ranges": (tuple[float, float], "age = [18, 120]"),
    "intervals": (tuple[float, ...], "age = [30, 55]"),
    "special": (tuple[float, ...], "months_since_arrears = [-999]"),
    "gaps": (float | str, "dependants = 0"),
}
DECLARATIONS = tuple(_TABLES)

_log = logging.getLogger(__name__)

_SECONDS = {
    spelling: seconds
    for spellings, seconds in {
        "ms millisecond milliseconds": 0.001,
        "s sec second seconds": 1.0,
        "m min minute minutes": 60.0,
        "h hour hours": 3600.0,
        "d day days": 86400.0,
        "w week weeks": 604800.0,
    }.items()
    for spelling in spellings.split()
}


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The form in which column names are compared: letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split()).casefold()


class Roles(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The columns with a job of their own. Every other column is a feature."""

    label: str | None = None
    positive: tuple[str, ...] = ()  # the label's values that mean fraud or default
    ignore: tuple[str, ...] = ()
    id: str | None = None
    time: str | None = None
    amount: str | None = None
    account: str | None = None
    counterparty: str | None = None
    label_delay: float = 0.0  # seconds until a row's label is known
    time_unit: float = 1.0  # seconds in one step of a numeric time
    clock: Literal["auto", "hour", "day", "none"] = "auto"  # the finest feature made of the time
    types: dict[str, Kind] = {}  # declared kinds, which win over inferred ones
    other_columns: Literal["use", "ignore"] = "use"  # those that have no role and no type
    duplicates: Literal["auto", "keep", "drop"] = "auto"
    # What people have agreed about columns. `declarations.py` checks it and puts it to use.
    # Ask its `level_names` for a value's bucket: one that would share its hash gets another.
    values: dict[str, tuple[str, ...]] = {}  # of a category or the label; or names of intervals
    units: dict[str, str] = {}
    ranges: dict[str, tuple[float | None, float | None]] = {}  # None is no limit
    intervals: dict[str, tuple[float, ...]] = {}  # cut points, which make a number a category
    special: dict[str, tuple[float, ...]] = {}  # codes in a number that are levels of their own
    gaps: dict[str, float | str] = {}  # what stands in for a gap

    def __post_init__(self) -> None:
        if not 0 <= self.label_delay < math.inf:  # written this way so NaN fails too
            raise RingfenceError(
                f"--label-delay must be zero or a positive duration such as 7d, "
                f"got {self.label_delay}."
            )
        if not 0 < self.time_unit < math.inf:
            raise RingfenceError(
                f"time_unit must be a positive duration such as 1d, got {self.time_unit}."
            )
        self._require_one_job_each()
        self._require_known_types()

    def columns(self) -> dict[str, str]:
        """The column of each role that has one."""
        return {role: name for role in COLUMN_ROLES if (name := getattr(self, role)) is not None}

    def declared(self) -> list[str]:
        """The columns that [types] or another table names."""
        return list(dict.fromkeys(name for table in _TABLES for name in getattr(self, table)))

    def _require_one_job_each(self) -> None:
        jobs = {fold(name): "ignore" for name in self.ignore}
        for role, name in self.columns().items():
            if not fold(name):
                raise RingfenceError(f"--{role} is empty. Give it a column's name.")
            other = jobs.setdefault(fold(name), role)
            # A table of borrowers has one row an account, so one column may well be both.
            if other != role and {other, role} != {"id", "account"}:
                raise RingfenceError(
                    f"Column '{name}' is given to both --{other} and --{role}. Keep one of them."
                )

    def _require_known_types(self) -> None:
        for name, kind in self.types.items():
            if kind not in get_args(Kind):
                raise RingfenceError(
                    f"The type of column '{name}' is {kind!r}. Use number, category or date."
                )


def parse_duration(duration: str | float) -> float:
    """Seconds in a duration such as `7d`, `12 hours` or `90`. A bare number is seconds."""
    parts = re.fullmatch(r"(.*?)\s*([a-z]*)", str(duration).strip().lower())
    try:
        seconds = float(parts[1]) * _SECONDS[parts[2] or "s"] if parts else math.nan
    except (ValueError, KeyError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise RingfenceError(
            f"'{duration}' is not a duration. Write a number that is not negative and one of "
            "the units ms, s, m, h, d or w, as in 7d."
        )
    return seconds


class RoleOptions(TypedDict, total=False):
    """The roles as keywords, spelled as the command's options take them."""

    config: Path | str | None
    label: str | None
    positive: Any
    ignore: str | Sequence[str] | None
    id: str | None
    time: str | None
    amount: str | None
    account: str | None
    counterparty: str | None
    label_delay: str | float | None
    duplicates: str | None


def resolve_roles(config: Path | str | None = None, **options: Any) -> Roles:
    """The roles in the file `config`, if any, overridden by the options that are not None."""
    from_file = {} if config is None else _read_settings(Path(config))
    given = {key: value for key, value in options.items() if value is not None}
    return Roles(**(from_file | _as_fields(given)))


def _read_settings(path: Path) -> dict[str, Any]:
    settings = read_toml(path)
    for table in _JOB_TABLES:
        if settings.pop(table, None):
            _log.warning("%s: [%s] is for consortium jobs. Here, options decide.", path, table)
    try:
        return _as_fields(settings)
    except RingfenceError as error:
        raise RingfenceError(f"{path}: {error}") from None


def _as_fields(settings: dict[str, Any]) -> dict[str, Any]:
    named = {fold(key).replace("-", "_"): value for key, value in settings.items()}
    return {key: _as_field(key, value) for key, value in named.items()}


def _as_field(key: str, value: Any) -> Any:
    if key in COLUMN_ROLES:
        return _as_word(key, value)
    if key in ("positive", "ignore"):
        return as_words(key, value)
    if key in ("label_delay", "time_unit"):
        return parse_duration(value)
    if key in ("other_columns", "duplicates", "clock"):
        return _as_choice(key, value)
    if key not in _TABLES:
        known = ", ".join(Roles.__struct_fields__)
        raise RingfenceError(f"There is no setting '{key}'. The settings are {known}.")
    return _as_table(key, value)


def _as_choice(key: str, value: Any) -> str:
    choices = get_args(Roles.__annotations__[key])
    if fold(str(value)) not in choices:
        raise RingfenceError(f"{key} is {value!r}. Use one of: {', '.join(choices)}.")
    return fold(value)


def _as_table(key: str, table: Any) -> dict[str, Any]:
    entry, example = _TABLES[key]
    if not isinstance(table, dict):
        raise RingfenceError(f"{key} must be a table of lines such as {example}.")
    entries = {}
    for name, value in table.items():
        try:
            entries[name.strip()] = _tidied(key, msgspec.convert(value, entry))
        except msgspec.ValidationError:
            raise RingfenceError(
                f"Cannot read '{name}' under [{key}]. Write a line such as {example}, with "
                "quotes around a name that has a dot."
            ) from None
    if len(set(map(fold, entries))) < len(table):
        raise RingfenceError(f"[{key}] names a column twice, letter case aside. Keep one line.")
    return entries


def _tidied(key: str, value: Any) -> Any:
    if key == "values":
        return tuple(str(item).strip() for item in value)
    if key == "ranges":  # a model file is JSON, which has no infinity
        return tuple(None if math.isinf(limit) else limit for limit in value)
    return fold(value) if key == "types" else value


def as_words(key: str, value: Any) -> tuple[str, ...]:
    """Text is split at commas. The items of a list are not, so they may hold one."""
    if isinstance(value, str):
        value = value.split(",")
    elif not isinstance(value, Iterable) or isinstance(value, dict):
        value = [value]
    return tuple(dict.fromkeys(word for item in value if (word := _as_word(key, item))))


def _as_word(key: str, value: Any) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise RingfenceError(f"{key} takes plain names or values, not a {type(value).__name__}.")
    return str(value).strip()
