"""A bank's mapping file, and what it means under an agreed schema."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from ringfence.data.agreed.declarations import Declarations
from ringfence.data.agreed.mapping import NO_MAPPING, BankMapping, Rule
from ringfence.data.agreed.units import factor, is_percent
from ringfence.data.cells import canonical_text
from ringfence.data.columns import Header, blaming
from ringfence.data.formats.toml_files import read_toml
from ringfence.data.roles import Roles, fold
from ringfence.errors import RingfenceError

# A file's path, its tables as a dictionary, or what was read from either.
MappingSource: TypeAlias = "str | PathLike[str] | Mapping[str, Any] | BankMapping | None"

SERIAL_DATES = "spreadsheet date"

Cell = str | bool | int | float


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The table of one agreed column."""

    column: str | None = None
    unit: str | None = None
    times: float | None = None
    values: dict[str, Cell] = {}
    gaps: tuple[Cell, ...] = ()


def read_mapping(source: MappingSource, roles: Roles) -> BankMapping:
    """The mapping onto the schema that `roles` declare."""
    if source is None or isinstance(source, BankMapping):
        return source or NO_MAPPING
    declared, rules = Declarations(roles), []
    for agreed, entry in read_entries(source).items():
        with blaming(f"{_name_of(source)}, under [{agreed}]"):
            rules.append(to_rule(agreed, entry, declared))
    return BankMapping(tuple(rules))


def read_entries(source: "str | PathLike[str] | Mapping[str, Any]") -> dict[str, Entry]:
    """Each table by its agreed column. This much can be checked without a schema."""
    tables = source if isinstance(source, Mapping) else read_toml(Path(source))
    with blaming(_name_of(source)):
        Header(tables)  # refuses a column that is mapped twice
        return {name.strip(): _entry(name, table) for name, table in tables.items()}


def _name_of(source: object) -> str:
    return "The mapping" if isinstance(source, Mapping) else str(source)


def _entry(name: str, table: Any) -> Entry:
    if isinstance(table, str):
        return Entry(column=table)
    if isinstance(table, Mapping):
        table = {fold(key): value for key, value in table.items()}
        if isinstance(values := table.get("values"), Mapping):  # from Python, keys may be numbers
            table["values"] = {str(own): agreed for own, agreed in values.items()}
    try:
        return msgspec.convert(table, Entry)
    except msgspec.ValidationError as error:
        raise RingfenceError(
            f"Cannot read [{name}]: {error}. A table has the name of an agreed column, and may "
            'hold column = "Own name", unit = "thousands", times = 1.08, values = { Have = "Yes" } '
            "and gaps = [-999]. Put quotes around a name or a value that has a dot."
        ) from None


def to_rule(agreed: str, entry: Entry, declared: Declarations) -> Rule:
    own = (entry.column or agreed).strip()
    if not declared.may_use(agreed):  # one mapping serves jobs that use only some of its columns
        return Rule(agreed=agreed, own=own)
    serial_dates = fold(entry.unit or "") in (SERIAL_DATES, SERIAL_DATES + "s")
    ratio = Fraction(1) if serial_dates else _ratio(agreed, entry, declared)
    _require_agreed_values(agreed, entry, declared)
    # An agreed code is no quantity, so it keeps its value in any unit.
    codes = declared.get("special", agreed, ()) if ratio != 1 else ()
    return Rule(
        agreed=agreed,
        own=own,
        spellings={_word(code): _word(code) for code in codes} | _spellings(entry),
        times=float(ratio.numerator),
        over=float(ratio.denominator),
        percent=is_percent(entry.unit or declared.get("units", agreed)),
        serial_dates=serial_dates,
        outliers=declared.role_of(agreed) in ("amount", "time"),
    )


def _ratio(agreed: str, entry: Entry, declared: Declarations) -> Fraction:
    if entry.unit is None and entry.times is None:
        return Fraction(1)
    role = declared.role_of(agreed)
    if declared.kinds.get(fold(agreed), "number") != "number" or role not in (
        None,
        "amount",
        "time",
    ):
        raise RingfenceError("Only a number can be converted. Remove unit and times.")
    if entry.times is None:
        if role == "time":  # the ledger adds up by it, so a job must have no say in its scale
            raise RingfenceError(f'For the time, give times = ... or unit = "{SERIAL_DATES}".')
        return factor(entry.unit or "", declared.get("units", agreed))
    if entry.unit is not None:
        raise RingfenceError("unit and times each give the factor. Keep one of them.")
    if not (math.isfinite(entry.times) and 1e-30 < abs(entry.times) < 1e30):
        raise RingfenceError(f"times must be a finite number other than 0, got {entry.times}.")
    return Fraction(str(entry.times))


def _require_agreed_values(agreed: str, entry: Entry, declared: Declarations) -> None:
    kind, special = declared.kinds.get(fold(agreed)), declared.get("special", agreed, ())
    for own, value in entry.values.items():
        word = canonical_text(value) or ""
        if word == "...":
            raise RingfenceError(f"'{own}' has no meaning yet. Put an agreed value in place of ...")
        if kind == "number" and re.fullmatch("-9{2,}[0-9]", word) and float(word) not in special:
            raise RingfenceError(
                f"'{own}' becomes {word}, which would count as a quantity. List {word} under "
                f"[special] in the schema, or '{own}' under gaps here."
            )


def _spellings(entry: Entry) -> dict[str, str | None]:
    pairs = [(own, str(agreed).strip() or None) for own, agreed in entry.values.items()]
    spellings: dict[str, str | None] = {}
    for own, agreed in (*pairs, *((str(code), None) for code in entry.gaps)):
        if spellings.setdefault(_word(own), agreed) != agreed:
            raise RingfenceError(f"'{own}' is given two meanings, letter case aside. Keep one.")
    return spellings


def _word(cell: Cell) -> str:
    if (word := canonical_text(cell)) is None:
        raise RingfenceError("An empty cell is always a gap. The schema's [gaps] can fill it.")
    return word
