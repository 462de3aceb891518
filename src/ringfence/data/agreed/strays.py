"""Cells that the agreed schema does not allow: undeclared values, and numbers out of range."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence.data.agreed.coding import Coding
from ringfence.data.agreed.declarations import Declarations
from ringfence.data.cells import GAP_WORDS, canonical_text, canonical_texts
from ringfence.data.columns import column, first_row, header
from ringfence.data.roles import Roles, fold
from ringfence.errors import RingfenceError

_ENOUGH_CELLS = 20


class Strays(NamedTuple):
    marked: pl.Series  # named after the column
    n_filled: int
    what: str

    @property
    def n_cells(self) -> int:
        return int(self.marked.sum())

    def describe(self) -> str:
        return (
            f"{self.n_cells:,} of {self.n_filled:,} cells {self.what}, first "
            f"{first_row(self.marked)}."
        )


def undeclared(cells: pl.Series, values: tuple[str, ...]) -> Strays:
    words, allowed = canonical_texts(cells), [canonical_text(value) for value in values]
    marked = ~words.is_in([*allowed, *GAP_WORDS]).fill_null(True)
    return Strays(marked, words.count(), "are none of the declared values, and count as gaps")


def quantities(cells: pl.Series, declared: Declarations) -> np.ndarray:
    """The column's float32 numbers, with NaN for a gap or a special code."""
    name, numbers = cells.name, np.empty(len(cells), np.float32)
    whole = declared.column_coding(name)
    Coding(column=name, kind="number", special=whole.special, percent=whole.percent).fill(
        numbers, cells
    )
    return numbers


def out_of_range(cells: pl.Series, declared: Declarations) -> Strays:
    numbers = quantities(cells, declared)
    with np.errstate(over="ignore"):
        low, high = np.array(declared.range(cells.name), np.float32)
    marked = pl.Series(cells.name, (numbers < low) | (numbers > high))
    return Strays(marked, int(np.isfinite(numbers).sum()), "are outside the agreed range")


def find_strays(frame: pl.DataFrame, roles: Roles) -> Iterator[Strays]:
    declared, ignored = Declarations(roles), set(map(fold, roles.ignore))
    for name in dict.fromkeys((*roles.values, *roles.ranges)):
        if name not in header(frame) or fold(name) in ignored or declared.role_of(name) == "label":
            continue
        if declared.kinds[fold(name)] == "category":
            found = undeclared(column(frame, name), declared.get("values", name))
        else:
            found = out_of_range(column(frame, name), declared)
        if found.n_cells:
            yield found


def require_few_strays(frame: pl.DataFrame, roles: Roles, most_share: float) -> list[Strays]:
    """Many mean that a unit, a code or a spelling is not mapped. A few are returned."""
    strays = list(find_strays(frame, roles))
    for found in strays:
        if found.n_filled >= _ENOUGH_CELLS and found.n_cells > most_share * found.n_filled:
            raise RingfenceError(
                f"{found.describe()} Give the bank's own rows with its --mapping, once. "
                "`ringfence schema check` lists all that does not fit."
            )
    return strays
