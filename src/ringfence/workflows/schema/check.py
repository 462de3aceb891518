"""`ringfence schema check`: all that does not fit between one bank's file and the agreed schema.

It runs at the bank and for the bank's eyes, so unlike any other message it quotes cells.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from typing import Any, Unpack

import msgspec
import numpy as np
import polars as pl

from ringfence.data.agreed.coding import number_text
from ringfence.data.agreed.declarations import Declarations
from ringfence.data.agreed.mapping import BankMapping, Rule
from ringfence.data.agreed.mapping_file import read_entries, to_rule
from ringfence.data.agreed.strays import out_of_range, quantities, undeclared
from ringfence.data.cells import as_text, canonical_text, canonical_texts, is_filled
from ringfence.data.columns import column, first_row, header
from ringfence.data.formats.reading import as_frame
from ringfence.data.formats.toml_files import key
from ringfence.data.labels import (
    UNLABELLED,
    doubtful_classes,
    encode_labels,
    label_words,
    require_positives_occur,
)
from ringfence.data.preparation import complete_times
from ringfence.data.roles import Kind, RoleOptions, Roles, fold, resolve_roles
from ringfence.data.values import unreadable
from ringfence.errors import RingfenceError
from ringfence.models.model import Table
from ringfence.workflows.schema import clues

_VALUES_SHOWN = 8
_MANY = 0.2  # of a column: too many for outliers
_TINY = 0.01  # of the top of the range


class Finding(msgspec.Struct, frozen=True):
    column: str  # the agreed name
    problem: str
    remedy: str = ""  # empty if `problem` includes it
    fault: bool = True  # or else only worth a look


class Check(msgspec.Struct, frozen=True, kw_only=True):
    rows: int
    findings: list[Finding]
    unused: list[str]  # the bank's columns that the schema has no place for

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fault]


def check_schema(
    source: Table,
    *,
    mapping: str | PathLike[str] | dict[str, Any] | None = None,
    **columns: Unpack[RoleOptions],
) -> Check:
    """Compare a bank's table, through its mapping, with the schema in `config`."""
    roles, frame = resolve_roles(**columns), as_frame(source)
    declared = Declarations(roles)
    declared.check()
    if not (wanted := agreed_columns(roles)):
        raise RingfenceError("The schema names no column. `ringfence schema draft` writes one.")
    if frame.is_empty():
        raise RingfenceError("The file has no rows. Export it again.")
    rules, findings = _rules(mapping or {}, declared, wanted, frame)
    taken = {fold(rules.own_name(name)) for name in wanted}
    spare = [name for name in frame.columns if fold(name) not in taken]
    for name in wanted:
        rule = rules.rule_for(name) or Rule(agreed=name, own=name)
        if rule.own in header(frame):
            cells = column(frame, rule.own)
            findings += _caught(name, _column, cells, rule, roles, declared)
        else:
            findings.append(_absent(rule, spare))
    unused = spare if roles.other_columns == "ignore" else []
    return Check(rows=frame.height, findings=findings, unused=unused)


def agreed_columns(roles: Roles) -> list[str]:
    names = {fold(name): name for name in (*roles.columns().values(), *roles.declared())}
    return [name for folded, name in names.items() if folded not in map(fold, roles.ignore)]


def commonest(cells: pl.Series) -> list[tuple[str, int]]:
    """Each value as the bank first spells it, with its count."""
    table = pl.DataFrame({"text": as_text(cells), "word": canonical_texts(cells)}).drop_nulls()
    counts = table.group_by("word").agg(pl.col("text").first(), pl.len())
    return counts.sort("len", "word", descending=[True, False]).select("text", "len").rows()


def _rules(
    mapping: Any, declared: Declarations, wanted: list[str], frame: pl.DataFrame
) -> tuple[BankMapping, list[Finding]]:
    rules, findings = [], []
    for name, entry in read_entries(mapping).items():
        rule = Rule(agreed=name, own=(entry.column or name).strip())
        try:
            rule = to_rule(name, entry, declared)
        except RingfenceError as error:
            findings.append(Finding(name, f"In the mapping: {error}"))
        rules.append(rule)
        if fold(name) not in map(fold, wanted):
            if rule.own not in header(frame):
                findings.append(_absent(rule, frame.columns))
            if not declared.may_use(name):
                problem = f"The mapping has it, but the schema does not.{_near(name, wanted)}"
                findings.append(Finding(name, problem, "Check its spelling.", fault=False))
    return BankMapping(tuple(rules)), findings


def _caught(name: str, check: Callable[..., Iterable[Finding] | None], *args: Any) -> list[Finding]:
    """What training would refuse is one finding among others here."""
    findings: list[Finding] = []
    try:
        findings.extend(check(*args) or ())
    except RingfenceError as error:
        findings.append(Finding(name, str(error)))
    return findings


def _absent(rule: Rule, spare: Iterable[str]) -> Finding:
    return Finding(
        rule.agreed,
        f"The file has no column '{rule.own}'.{_near(rule.own, spare)}",
        f'Name yours in the mapping: column = "..." under [{key(rule.agreed)}].',
    )


def _near(name: str, names: Iterable[str]) -> str:
    near = clues.near_names(name, names)
    return f" Near names: {', '.join(map(repr, near))}." if near else ""


def _column(own: pl.Series, rule: Rule, roles: Roles, declared: Declarations) -> Iterator[Finding]:
    name = rule.agreed
    cells, role = rule.convert(own).alias(name), declared.role_of(name)
    if role == "label":
        yield from _label(cells, roles)
    elif role == "time":
        complete_times(cells.to_frame(), roles)
    elif not is_filled(as_text(cells)).any():
        yield Finding(name, "Every cell is empty.", "Check that it is the right column.", False)
    elif role in (None, "amount"):
        kind = declared.kinds[fold(name)]
        if kind != "category":
            yield from _wrong_type(cells, kind)
        elif values := declared.get("values", name):
            yield from _undeclared(cells, values)
        if kind == "number":
            yield from _numbers(own, cells, rule, declared)


def _wrong_type(cells: pl.Series, kind: Kind) -> Iterator[Finding]:
    if (wrong := unreadable(cells, kind)).any():
        yield Finding(
            cells.name,
            f"{wrong.sum():,} cell(s) are not {kind}s, first {first_row(wrong)}: "
            f"{_listed(cells.filter(wrong))}.",
            "Correct them, or list them in the mapping under values or gaps.",
        )


def _undeclared(cells: pl.Series, values: tuple[str, ...]) -> Iterator[Finding]:
    if (strays := undeclared(cells, values)).n_cells:
        agreed = ", ".join(map(repr, values[:_VALUES_SHOWN])) + ", ..." * (
            len(values) > _VALUES_SHOWN
        )
        yield Finding(
            cells.name,
            f"Undeclared values: {_listed(cells.filter(strays.marked))}.",
            f"In the mapping's values, give each one of {agreed}; or list it under gaps.",
        )


def _numbers(
    own: pl.Series, cells: pl.Series, rule: Rule, declared: Declarations
) -> Iterator[Finding]:
    name, special = cells.name, declared.get("special", cells.name, ())
    (low, high), has_range = declared.range(name), bool(declared.get("ranges", name))
    raw, listed = rule.numbers(own).to_numpy(), unreadable(cells, "number")
    for code in (code for code in clues.likely_codes(raw) if code not in special):
        allowed = has_range and low <= code * rule.times / rule.over <= high
        if fault := clues.is_surely_code(code) and not allowed:
            listed |= pl.Series(raw == code)
        yield Finding(
            name,
            f"{number_text(code)} stands apart, in {np.sum(raw == code):,} row(s), like a code.",
            f"In the mapping, write gaps = [{number_text(code)}], or give it an agreed special "
            "code under values. If it is a quantity, agree on a range that holds it.",
            fault,
        )
    if has_range:
        yield from _range(cells.set(listed, None), declared)


def _range(cells: pl.Series, declared: Declarations) -> Iterator[Finding]:
    name, (low, high) = cells.name, declared.range(cells.name)
    strays, numbers = out_of_range(cells, declared), quantities(cells, declared)
    if not strays.n_filled:
        return
    span = f"Its numbers run from {np.nanmin(numbers):g} to {np.nanmax(numbers):g}"
    span += f", and the range is {low:g} to {high:g}."
    unit = declared.get("units", name, "the agreed unit")
    convert = f"If it is not in {unit}, give its unit or times in the mapping."
    if strays.n_cells > _MANY * strays.n_filled:
        factor = clues.fitting_factor(numbers, low, high)
        hint = f" They would fit if multiplied by {factor:g}." if factor else ""
        yield Finding(name, f"{strays.describe()} {span}{hint}", convert)
    elif strays.n_cells:
        remedy = "Correct them, list codes under gaps in the mapping, or agree on a wider range."
        yield Finding(name, f"{strays.describe()} {span}", remedy)
    elif math.isfinite(high) and 0 < np.nanmax(np.abs(numbers)) <= _TINY * high:
        yield Finding(name, f"{span} That is very small.", convert, fault=False)


def _label(cells: pl.Series, roles: Roles) -> Iterator[Finding]:
    name, frame, words = cells.name, cells.to_frame(), canonical_texts(cells)
    for word, cause in list(doubtful_classes(frame, roles).items())[:_VALUES_SHOWN]:
        remedy = "Give its meaning in the mapping's values, or declare it under [values]."
        yield Finding(name, f"{_listed(cells.filter(words == word))} {cause}.", remedy)
    try:
        labels = encode_labels(frame, roles)
    except RingfenceError as error:
        yield Finding(name, f"{error} Its values are {_listed(cells)}.")
        return
    present = label_words(frame, roles)
    if absent := [value for value in roles.positive if canonical_text(value) not in present]:
        doubted = _caught(name, require_positives_occur, [frame], roles)
        problem = f"No row has {', '.join(map(repr, absent))}. The values are {_listed(cells)}."
        remedy = "Check the spelling. If it is right, list the label's values under [values]."
        yield Finding(name, problem, remedy if doubted else "", bool(doubted))
    if (labels == UNLABELLED).all():
        yield Finding(name, "No row has a label.", "Fill in the labels.")
    elif not (labels == 0).any() or not (labels == 1).any():
        problem = f"{'Every' if (labels == 1).any() else 'No'} row is positive."
        yield Finding(name, problem, "Check positive, and the mapping's values.", fault=False)


def _listed(cells: pl.Series) -> str:
    counts = commonest(cells)
    shown = ", ".join(f"{text[:40]!r} ({count:,})" for text, count in counts[:_VALUES_SHOWN])
    return shown + (f" and {len(counts) - _VALUES_SHOWN:,} more" * (len(counts) > _VALUES_SHOWN))
