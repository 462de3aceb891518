"""Reading a large CSV or JSON Lines file a block of lines at a time.

Its header, its decimal mark and its order of day and month follow from the whole file. So each
block is read together with the same evidence: the file's first lines, and a sample of the others.
A block that would have the evidence read in another way is refused.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from ringfence.data.columns import blaming
from ringfence.data.formats.conventions import standardise
from ringfence.data.formats.delimited import read_grid
from ringfence.data.formats.json_lines import read_records
from ringfence.data.formats.layout import is_total, table_from_grid
from ringfence.errors import RingfenceError

_JSON = (".jsonl", ".ndjson", ".json")
FORMATS = (*_JSON, ".csv", ".tsv", ".tab", ".txt", ".data", ".dat")

_REMEDY = "Spark reads a file this large in parts. Save it as Parquet, or"


@dataclass(frozen=True)
class LargeText:
    name: str
    is_json: bool
    head: list[bytes]
    sample: list[bytes]

    @classmethod
    def of(cls, name: str, ending: str, head: list[bytes], drawn: list[bytes]) -> Self:
        # Titles, totals and repeats of the header would only be in the way.
        shapes = {_shape(line) for line in head[len(head) // 2 :]}
        sample = [line for line in drawn if _shape(line) in shapes and line not in head]
        return cls(name, ending in _JSON, head, sample)

    def parse(self, lines: list[bytes], *, is_first: bool) -> pl.DataFrame:
        with blaming(self.name):
            evidence, settled = self._evidence
            n_before = 0 if is_first else self._n_head_rows
            raw, table = self._read([*([] if is_first else self.head), *lines, *self.sample])
            n_after = evidence.height - self._n_head_rows
            own = table.slice(n_before, table.height - n_before - n_after)
            if not self.is_json:
                self._require_no_total(lines, own)
                if table.columns != settled.columns:
                    raise RingfenceError(f"A column has no name. {_REMEDY} name every column.")
            again = pl.concat([table.head(self._n_head_rows), table.tail(n_after)])
            self._require_same_reading(raw, table, again)
        return own

    @cached_property
    def _evidence(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return self._read(self.head + self.sample)

    @cached_property
    def _n_head_rows(self) -> int:
        return self._cells(self.head)[0].height

    def _read(self, lines: list[bytes]) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The cells as they are written, and as they are meant."""
        raw, separator = self._cells(lines)
        return raw, standardise(raw, points_may_group=separator == ";")

    def _cells(self, lines: list[bytes]) -> tuple[pl.DataFrame, str]:
        text = _decoded(lines)
        try:
            if self.is_json:  # as text, since a column's type would depend on the block
                return read_records(text).cast(pl.String), ""
            grid, separator = read_grid(text)
            if '"' in text and any(cells.str.contains("\n", literal=True).any() for cells in grid):
                raise RingfenceError("A cell has a line break in it.")
        except RingfenceError as error:  # the count of lines is the block's own
            fault = re.sub(r"^Line [\d,]+", "A line", str(error))
            raise RingfenceError(f"{fault} {_REMEDY} keep each row on one line.") from None
        return table_from_grid(grid, self.name), separator

    def _require_no_total(self, lines: list[bytes], own: pl.DataFrame) -> None:
        """Whether it is one depends on all the rows above."""
        last = next((line for line in reversed(lines) if line.strip(b",;|\t ")), b"")
        cells = re.split(r'[,;|\t"]', last.decode())
        if is_total(cells) or (own.height and is_total(own.row(-1))):
            raise RingfenceError(f"A row looks like a total. {_REMEDY} remove that row.")

    def _require_same_reading(
        self, raw: pl.DataFrame, table: pl.DataFrame, again: pl.DataFrame
    ) -> None:
        evidence, settled = self._evidence
        for name in table.columns:
            known = name in settled.columns
            is_settled = known and not settled[name].equals(evidence[name])
            is_rewritten = not table[name].equals(raw[name])
            if (is_rewritten and not is_settled) or (
                known and not again[name].equals(settled[name])
            ):
                raise RingfenceError(
                    f"Column '{name}' is not written alike throughout. {_REMEDY} write numbers "
                    "with a decimal point and no thousands separators, and dates as year-month-day."
                )


def _shape(line: bytes) -> tuple[int, ...]:
    """How many cells the line has, whichever of the separators is the file's."""
    bare = re.sub(rb'"[^"]*"', b"", line)
    return tuple(bare.count(mark) for mark in (b'"', b"\t", b";", b"|", b",", b"{", b"}"))


def _decoded(lines: list[bytes]) -> str:
    try:
        if b"\0" not in b"".join(lines[:1]):
            return b"\n".join(lines).decode("utf-8-sig") + "\n"
    except UnicodeDecodeError:
        pass
    raise RingfenceError(f"The file is not in UTF-8. {_REMEDY} as UTF-8.")
