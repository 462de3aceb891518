"""Finding a column whatever its letter case, and saying where a fault lies."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import polars as pl

from ringfence.data.roles import fold
from ringfence.errors import RingfenceError

_NAMES_SHOWN = 8


class Header:
    """A table's column names, looked up without regard to letter case or stray spaces."""

    def __init__(self, names: Iterable[str]) -> None:
        self.spellings: dict[str, str] = {}  # by folded name
        for name in names:
            if fold(name) in self.spellings:
                raise RingfenceError(
                    f"Two columns are named '{name.strip()}', letter case aside. "
                    "Rename or remove one of them."
                )
            if name.startswith("^") and name.endswith("$"):  # Polars takes it for a pattern
                raise RingfenceError(f"Rename column '{name}': a name cannot be ^...$.")
            self.spellings[fold(name)] = name

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.spellings

    def find(self, name: str, purpose: str = "") -> str:
        """The table's own spelling of `name`. `purpose` tells the user why it is needed."""
        spelling = self.spellings.get(fold(name))
        if spelling is None:
            raise RingfenceError(f"There is no column '{name}'{purpose}. {self._hint(name)}")
        return spelling

    def _hint(self, name: str) -> str:
        if nearest := difflib.get_close_matches(fold(name), self.spellings, n=1):
            return f"The nearest is '{self.spellings[nearest[0]]}': check the spelling."
        names = list(self.spellings.values())
        if names[:1] == ["column1"]:
            return f"The file has no header, so its columns are column1 to {names[-1]}."
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return f"Check the name against the header: {', '.join(names[:_NAMES_SHOWN])}{more}."


_cached_header = lru_cache(maxsize=32)(Header)


def header(frame: pl.DataFrame) -> Header:
    return _cached_header(tuple(frame.columns))


def column(frame: pl.DataFrame, name: str, purpose: str = "") -> pl.Series:
    """The column called `name`, in any letter case."""
    return frame.get_column(header(frame).find(name, purpose))


def first_row(faulty: pl.Series) -> str:
    """Where the first true cell lies, as a message puts it."""
    return f"row {faulty.arg_true()[0] + 1} of column '{faulty.name}'"


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put a file's or a bank's name in front of any error in the block."""
    try:
        yield
    except RingfenceError as error:
        raise RingfenceError(f"{source}: {error}") from None
