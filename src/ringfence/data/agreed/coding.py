"""What the agreed schema declares about a column, and so how every bank codes its cells."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.cells import GAP_WORDS, as_text, canonical_text, canonical_texts
from ringfence.data.hashing import bucket
from ringfence.data.numerals import without_percent_sign
from ringfence.data.roles import Kind
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.data.values import VALUE_READERS, fill_feature
from ringfence.errors import RingfenceError

NO_CODE = "none"


@dataclass(frozen=True, kw_only=True)
class Coding:
    """From a column's cells to one feature: `fill` for a column, `read` for a single value."""

    column: str
    kind: Kind  # of the cells. A number that is cut into intervals becomes a category
    values: tuple[str, ...] = ()  # a category's values, or the names of the intervals
    cuts: tuple[float, ...] = ()  # each belongs to the interval above it
    special: tuple[float, ...] = ()
    gap: float | str | None = None  # what stands in for a gap
    percent: bool = False  # 7% is 7 here, and not 0.07
    codes_only: bool = False  # the feature that says which special code a number had

    @cached_property
    def levels(self) -> dict[str, int]:
        """The bucket of each named level: the values or intervals, then the special codes."""
        codes = [number_text(code) for code in self.special]
        if self.codes_only:
            return distinct_buckets([NO_CODE, *codes])
        if self.cuts:
            return distinct_buckets([*(self.values or _interval_names(self.cuts)), *codes])
        return distinct_buckets(self.values)

    def fill(self, out: np.ndarray, cells: pl.Series) -> int:
        """Write the feature into float32 `out`, and count the cells that fit no declaration."""
        if self.kind == "category" and self.values:
            n_unfit = self._fill_declared(out, cells)
        else:
            cells = without_percent_sign(cells) if self.percent else cells
            n_unfit = fill_feature(out, cells, self.kind)
        if self.gap is not None:
            out[np.isnan(out)] = self.stand_in
        if self.cuts or self.special:
            out[:] = self._code_numbers(out)
        return 0 if self.codes_only else n_unfit

    def read(self, value: Any) -> float:
        """`fill` for one value, which may be None."""
        number = math.nan if value is None else self._read_plain(value)
        if self.gap is not None and math.isnan(number):
            number = self.stand_in
        if not (self.cuts or self.special):
            return number
        number = float(np.float32(number))
        if number in self._by_code:
            return self._by_code[number]
        if self.codes_only:
            return self.levels[NO_CODE]
        if self.cuts and not math.isnan(number):
            return self._buckets[bisect_right(self._cuts, number)]
        return number

    def is_plain(self) -> bool:
        return self == Coding(column=self.column, kind=self.kind)

    def _read_plain(self, value: Any) -> float:
        if self.percent and isinstance(value, str):
            value = value.replace("%", "")
        number = VALUE_READERS[self.kind](value)
        if self.kind == "category" and self.values:
            return self._by_text.get(canonical_text(value), math.nan)
        return number

    def _fill_declared(self, out: np.ndarray, cells: pl.Series) -> int:
        cells = cells if cells.dtype == pl.String else as_text(cells)
        distinct = cells.unique()
        words = canonical_texts(distinct)
        found = words.replace_strict(self._by_text, default=None, return_dtype=pl.Float32)
        out[:] = cells.replace_strict(distinct, found, default=None).cast(pl.Float32).to_numpy()
        undeclared = distinct.filter(found.is_null() & ~words.is_in(GAP_WORDS).fill_null(True))
        return int(cells.is_in(undeclared.implode()).sum()) if len(undeclared) else 0

    def _code_numbers(self, numbers: np.ndarray) -> np.ndarray:
        if self.codes_only:
            coded = np.full_like(numbers, self.levels[NO_CODE])
        elif self.cuts:
            at = np.searchsorted(self._cuts, numbers, side="right")
            coded = np.where(np.isnan(numbers), np.nan, np.take(self._buckets, at))
        else:
            coded = numbers.copy()
        for code, level in self._by_code.items():
            coded[numbers == code] = level
        return coded

    @cached_property
    def stand_in(self) -> float:
        return self._read_plain(self.gap)

    @cached_property
    def _buckets(self) -> list[int]:
        return list(self.levels.values())

    @cached_property
    def _cuts(self) -> list[float]:
        """Rounded as features are, so that a cell which equals a cut is never just below it."""
        return [float(np.float32(cut)) for cut in self.cuts]

    @cached_property
    def _by_text(self) -> dict[str | None, float]:
        return {canonical_text(name): float(at) for name, at in self.levels.items()}

    @cached_property
    def _by_code(self) -> dict[float, float]:
        """In a plain number, a code is a gap. The feature beside it says which code it was."""
        return {
            float(np.float32(code)): self.levels.get(number_text(code), math.nan)
            for code in self.special
        }


def distinct_buckets(names: Iterable[str]) -> dict[str, int]:
    """Each name's hash bucket or, where an earlier name has taken that, the next free one."""
    taken: dict[int, str] = {}
    for name in names:
        if canonical_text(name) is None or len(taken) == CATEGORY_BUCKETS:
            raise RingfenceError(
                f"A column can have {CATEGORY_BUCKETS:,} declared levels, and none can be empty "
                "or NaN. Shorten the list, or remove it."
            )
        at = int(bucket(name))
        while at in taken:
            at = (at + 1) % CATEGORY_BUCKETS
        taken[at] = name
    if len({canonical_text(name) for name in taken.values()}) < len(taken):
        raise RingfenceError("A value is listed twice, letter case aside. List each once.")
    return {name: at for at, name in taken.items()}


def number_text(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def _interval_names(cuts: tuple[float, ...]) -> list[str]:
    texts = [number_text(cut) for cut in cuts]
    inner = [f"{low} to below {high}" for low, high in pairwise(texts)]
    return [f"below {texts[0]}", *inner, f"{texts[-1]} and above"]
