"""One bank's way from its own columns to the agreed schema, for a table and for one record."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ringfence.data.cells import as_text, canonical_text, canonical_texts
from ringfence.data.columns import header
from ringfence.data.numerals import read_numbers, without_percent_sign
from ringfence.data.roles import fold
from ringfence.data.serials import serial_moment, serial_moments
from ringfence.data.values import WrongTypeError, read_float
from ringfence.errors import RingfenceError

_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_STYLED = re.compile(r"[^0-9.-].*[0-9]|[0-9].*[^0-9.]")  # unlike 007, which may be a category
_ENOUGH_CELLS = 20  # for their median to speak for a column
_FAR = 10.0  # times beyond the usual values, which is what it takes to doubt fewer cells


class Rule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one agreed column comes from one of the bank's."""

    agreed: str
    own: str
    spellings: dict[str, str | None] = {}  # by canonical text; None is a gap. They are not scaled
    times: float = 1.0
    over: float = 1.0  # 7 / 100 is 0.07, and 7 * 0.01 is not
    percent: bool = False  # 7% is 7 here
    serial_dates: bool = False
    # The sizes that the bank's numbers had in training, where no name would show converted rows.
    usual: tuple[float, float] | None = None
    outliers: bool = False  # whether a lone value far from those must be scored all the same

    def __post_init__(self) -> None:
        if not (0 < abs(self.times) < math.inf and 0 < self.over < math.inf):
            raise ValueError("expected a finite factor other than zero")

    @property
    def scales(self) -> bool:
        return self.times != self.over

    @property
    def changes_cells(self) -> bool:
        return bool(self.spellings) or self.scales or self.serial_dates

    def convert(self, cells: pl.Series) -> pl.Series:
        """As text, so that a cell which is no number is still there to be counted."""
        if not self.changes_cells:
            return cells
        text = as_text(cells)
        if self.scales:
            numbers = self.numbers(cells)
            self._require_unconverted(sizes(numbers))
            scaled = numbers.to_numpy() * self.times / self.over  # Polars divides less exactly
            text = as_text(pl.Series(scaled)).fill_null(text)
        elif self.serial_dates:
            text = serial_moments(cells).cast(pl.Datetime("us")).cast(pl.String).fill_null(text)
        if not self.spellings:
            return text
        words = self._words(cells)
        spelled = words.replace_strict(self.spellings, default=None, return_dtype=pl.String)
        return spelled.zip_with(self._is_spelled(words), text)

    def convert_value(self, value: Any) -> Any:
        """`convert` for one value. What it cannot read is left for the schema to refuse."""
        bare = value.replace("%", "") if self.percent and isinstance(value, str) else value
        try:
            if self.spellings and (word := self._word(value)) in self.spellings:
                return self.spellings[word]
            if not (self.scales or self.serial_dates):
                return value
            number = read_float(bare)
        except (WrongTypeError, ValueError, TypeError):
            return value
        if self.serial_dates:
            moment = serial_moment(number)
            return value if moment is None else str(np.datetime64(moment, "us"))
        self._require_unconverted([abs(number)])
        return None if math.isnan(number) else number * self.times / self.over

    def numbers(self, cells: pl.Series) -> pl.Series:
        """The cells that are quantities, in the bank's own unit."""
        if self.spellings:
            cells = cells.set(self._is_spelled(self._words(cells)), None)
        return read_numbers(without_percent_sign(cells) if self.percent else cells).cast(pl.Float64)

    def _words(self, cells: pl.Series) -> pl.Series:
        """The keys to `spellings`. A code is the same code as `(999)` or as `-9.99E+02`."""
        words = canonical_texts(cells)
        if cells.dtype != pl.String or not (codes := self._codes()):
            return words
        styled = words.str.contains(_STYLED.pattern) & ~self._is_spelled(words)
        with suppress(RingfenceError):  # the schema refuses ambiguous numbers, if it wants numbers
            numbers = read_numbers(cells.set(~styled.fill_null(False), None))
            return numbers.replace_strict(codes, default=None).fill_null(words)
        return words

    def _word(self, value: Any) -> str | None:
        """`_words` for one value."""
        word = canonical_text(value)
        styled = isinstance(value, str) and word not in self.spellings and _STYLED.search(value)
        return self._words(pl.Series([value])).item() if styled and self._codes() else word

    def _codes(self) -> dict[float, str]:
        return {float(word): word for word in self.spellings if _PLAIN.fullmatch(word)}

    def _is_spelled(self, words: pl.Series) -> pl.Series:
        return words.is_in(list(self.spellings)).fill_null(False)

    def _require_unconverted(self, found: "np.ndarray | list[float]") -> None:
        few = len(found) < _ENOUGH_CELLS
        if self.usual is None or not len(found) or (few and self.outliers):
            return
        (low, high), margin = self.usual, _FAR if few else 1.0
        size = found[0] if len(found) == 1 else np.median(found)
        unusual = not low / margin <= size <= high * margin
        if unusual and low <= size * self.over / abs(self.times) <= high:
            raise RingfenceError(
                f"'{self.own}' seems to be in the agreed unit already, and the mapping would "
                "convert it again. Give the bank's rows as they are."
            )


def sizes(numbers: pl.Series) -> np.ndarray:
    """Zero is left out, as it is the same in every unit."""
    return numbers.filter(numbers.is_finite() & (numbers != 0)).abs().to_numpy()


class BankMapping(msgspec.Struct, frozen=True, dict=True):
    """Columns that no rule names pass through as they are. With no rules it is false."""

    rules: tuple[Rule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    def own_name(self, agreed: str) -> str:
        rule = self._by_agreed.get(fold(agreed))
        return rule.own if rule else agreed

    def agreed_name(self, own: str) -> str:
        rules = self._by_own.get(fold(own))
        return rules[0].agreed if rules else own

    def rule_for(self, agreed: str) -> Rule | None:
        return self._by_agreed.get(fold(agreed))

    def apply(self, frame: pl.DataFrame, needed: Iterable[str] = ()) -> pl.DataFrame:
        """The bank's table in agreed terms. Of the mapped columns, only `needed` must be there."""
        if not self.rules:
            return frame
        names = header(frame)
        self._require_own_names(names.spellings)
        for rule in filter(None, map(self.rule_for, needed)):
            names.find(rule.own, f", which the mapping reads for '{rule.agreed}'")
        mapped = [
            rule.convert(frame[names.find(rule.own)]).alias(rule.agreed)
            for rule in self.rules
            if rule.own in names
        ]
        others = (cells for cells in frame if not self._replaces(fold(cells.name)))
        return pl.DataFrame([*mapped, *others])

    def apply_record(self, record: Mapping[str, Any]) -> Mapping[str, Any]:
        """`apply` for one flat record."""
        if not self.rules:
            return record
        agreed, displaced = {}, False
        for name, value in record.items():
            folded = fold(str(name))
            if folded in self._by_own:
                for rule in self._by_own[folded]:
                    agreed[rule.agreed] = None if value is None else rule.convert_value(value)
            elif folded in self._by_agreed:
                displaced = True
            else:
                agreed[name] = value
        if displaced:
            self._require_own_names({fold(str(name)): name for name in record})
        return agreed

    def remembering(self, frame: pl.DataFrame) -> "BankMapping":
        """With the usual sizes of the bank's numbers, by which converted rows can be told."""
        return BankMapping(tuple(_remembering(rule, frame) for rule in self.rules))

    def like(self, earlier: "BankMapping") -> "BankMapping":
        """`earlier` if it is this same mapping, so that what it remembers is not lost."""
        plain = tuple(msgspec.structs.replace(rule, usual=None) for rule in earlier.rules)
        return earlier if plain == self.rules else self

    def _replaces(self, folded: str) -> bool:
        return folded in self._by_own or folded in self._by_agreed

    def _require_own_names(self, present: Mapping[str, str]) -> None:
        for agreed, rule in self._by_agreed.items():
            if agreed in present and agreed not in self._by_own and fold(rule.own) not in present:
                raise RingfenceError(
                    f"There is '{rule.agreed}' but no '{rule.own}', so the rows seem to be mapped "
                    "already, or the mapping is another bank's. Give the bank's rows as they are, "
                    "with its own mapping."
                )

    @cached_property
    def _by_agreed(self) -> dict[str, Rule]:
        return {fold(rule.agreed): rule for rule in self.rules}

    @cached_property
    def _by_own(self) -> dict[str, list[Rule]]:
        rules: dict[str, list[Rule]] = {}
        for rule in self.rules:
            rules.setdefault(fold(rule.own), []).append(rule)
        return rules


NO_MAPPING = BankMapping()


def _remembering(rule: Rule, frame: pl.DataFrame) -> Rule:
    if not rule.scales or fold(rule.own) != fold(rule.agreed) or rule.own not in header(frame):
        return rule
    found = sizes(rule.numbers(frame[header(frame).find(rule.own)]))
    if len(found) < _ENOUGH_CELLS:
        return rule
    low, high = np.quantile(found, [0.01, 0.99]).tolist()
    return msgspec.structs.replace(rule, usual=(low, high))
