"""A card as one SELECT that gives the same points as `score`, on SQLite and on PostgreSQL."""

import json
import math
import textwrap
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from ringfence.data.agreed.mapping import BankMapping, Rule
from ringfence.data.cells import canonical_text
from ringfence.data.numerals import read_number
from ringfence.data.serials import SERIAL_1970
from ringfence.data.values import OVERFLOW, WrongTypeError
from ringfence.models.scorecard.card import Card
from ringfence.models.scorecard.lines import Line, lines
from ringfence.models.scorecard.sections import Section
from ringfence.models.scorecard.sql_cells import (
    DAYS,
    HAS_DIGITS,
    NUMBER,
    identifier,
    literal,
    word_tables,
)
from ringfence.models.scorecard.steps import after

_ABOUT = """\
It returns every row of {table} with its points. More points are safer.
The first WHEN that fits gives a column's points. Ringfence compares numbers as 32-bit floats,
so each limit is halfway to the float below the bin's edge. A category goes by the CRC-32 of its
trimmed, lower-case text. Keep the comments that open with a slash and a star: they let SQLite
and PostgreSQL each read its own words. Numbers must be plain, as in 1234.5, and dates must
start with the year. Other text with digits gives NULL points, or an error.
It reads these columns:"""


def to_sql(card: Card, found: list[Section], mapping: BankMapping, table: str, title: str) -> str:
    terms = [
        _Term(each, mapping.rule_for(each.coding.column), n) for n, each in enumerate(found, 1)
    ]
    worded, source = [term for term in terms if term.needs_words], identifier(table)
    header = [
        title,
        f"{card.scaling.describe()}.",
        *_ABOUT.format(table=_quoted(table)).split("\n"),
    ]
    header += [f"  {term.describe()}" for term in terms]
    parts = [f"-- {line}" for line in header]
    if worded:
        known = (text for term in worded for text in term.known_texts())
        parts.append(word_tables((term.cell for term in worded), f"{source} AS t", known))
    parts += [f"SELECT t.*, {card.base_points}  -- base points"]
    parts += [term.sql() for term in terms]
    parts += ["  AS points", f"FROM {source} AS t", *(term.join() for term in worded)]
    return "\n".join(parts) + ";\n"


class _Term:
    """One column's points. A bank's `rule` leads from its own column to the agreed one."""

    def __init__(self, section: Section, rule: Rule | None, number: int) -> None:
        self._section, self._kind, self._words = section, section.coding.kind, f"w{number}"
        self._rule = rule or Rule(agreed=section.coding.column, own=section.coding.column)
        self.cell = f"t.{identifier(self._rule.own)}"

    @property
    def needs_words(self) -> bool:
        return self._kind == "category" or any(
            self._figure(w) is None for w in self._rule.spellings
        )

    def known_texts(self) -> list[str]:
        return [*self._rule.spellings, *(n for own in self._section.names.values() for n in own)]

    def describe(self) -> str:
        agreed = f", mapped to {_quoted(self._rule.agreed)}" * (
            self._rule.changes_cells or self._rule.own != self._rule.agreed
        )
        return f"{_quoted(self._rule.own)}: a {self._kind}{agreed}"

    def join(self) -> str:
        words = self._words
        return f"LEFT JOIN ringfence_words AS {words} ON {words}.cell = CAST({self.cell} AS TEXT)"

    def sql(self) -> str:
        found = lines(self._section)
        by_cell = self._categories(found) if self._kind == "category" else self._numbers(found)
        whens = "".join(f"      {when}\n" for when in (*self._spellings(), *by_cell))
        title = f"  -- {self._section.reason_code} {_quoted(self._rule.own)}\n"
        if self._kind == "category":
            return f"{title}  + CASE\n{whens}    END"
        plain = self._kind == "number" or self._rule.serial_dates
        reading = textwrap.indent(NUMBER if plain else DAYS, " " * 6).rstrip()
        return (
            f"{title}  + (SELECT CASE\n{whens}    END FROM (SELECT\n"
            f"      cell, raw, {self._converted()} AS x FROM (SELECT cell,\n"
            f"{reading}\n      AS raw FROM (SELECT {self.cell} AS cell) AS c) AS r) AS n)"
        )

    def _converted(self) -> str:
        if self._rule.scales:
            return f"raw * {self._rule.times!r} / {self._rule.over!r}"
        return f"raw - {SERIAL_1970}" if self._rule.serial_dates else "raw"

    def _figure(self, word: str) -> float | None:
        number = read_number(word) if self._kind == "number" else None
        return number if number is not None and math.isfinite(number) else None

    def _spellings(self) -> Iterator[str]:
        """Words come first, as PostgreSQL would refuse to read them as numbers."""
        for word in sorted(self._rule.spellings, key=lambda word: self._figure(word) is not None):
            meaning = self._rule.spellings[word]
            try:
                points = self._section.of_cell(meaning)
            except WrongTypeError:
                points = self._section.of_cell(None)
            figure = self._figure(word)
            test = (
                f"{self._words}.word = {literal(word)}" if figure is None else f"raw = {figure!r}"
            )
            yield f"WHEN {test} THEN {points}  -- the bank's {_quoted(meaning or 'missing')}"

    def _categories(self, found: list[Line]) -> Iterator[str]:
        missing, *listed, other = found
        yield f"WHEN {self._words}.word IS NULL THEN {missing.points}  -- missing"
        for points, group in groupby(listed, lambda line: line.points):
            own = list(group)
            names = [name for line in own for name in line.names]
            if self._section.is_hashed:
                test = f"bucket IN ({', '.join(str(int(line.low or 0)) for line in own)})"
            else:
                test = f"word IN ({', '.join(literal(canonical_text(n) or '') for n in names)})"
            label = ", ".join(map(_quoted, names)) or own[0].bin
            yield f"WHEN {self._words}.{test} THEN {points}  -- {label}"
        yield f"ELSE {other.points}  -- {other.bin}"

    def _numbers(self, found: list[Line]) -> Iterator[str]:
        yield f"WHEN x IS NULL AND {HAS_DIGITS}        THEN NULL  -- not plain, so no guess is made"
        for line in found:
            if line.kind == "missing":
                test = f"WHEN x IS NULL OR NOT abs(x) < {OVERFLOW!r} THEN"
            elif line.kind == "special" and line.low is not None:
                test = (
                    f"WHEN NOT {_below(line.low)} AND {_below(after(np.array([line.low]))[0])} THEN"
                )
            else:
                test = "ELSE" if line.high is None else f"WHEN {_below(line.high)} THEN"
            yield f"{test} {line.points}  -- {line.bin}"


def _below(edge: np.float32) -> str:
    """True of just those doubles that round to a float32 under `edge`."""
    halfway = (float(np.nextafter(edge, np.float32(-np.inf))) + float(edge)) / 2
    return f"x {'<' if np.float32(halfway) >= edge else '<='} {halfway!r}"


def _quoted(text: str) -> str:
    """For a comment: on one line, whatever it holds."""
    return json.dumps(text, ensure_ascii=not text.isprintable())
