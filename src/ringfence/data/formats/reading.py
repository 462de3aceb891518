"""Reading a user's table. Text stays text: the schema decides what is a number."""

import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ringfence.data.columns import blaming, header
from ringfence.data.formats.conventions import standardise
from ringfence.data.formats.decoding import decode
from ringfence.data.formats.delimited import find_shape, read_grid
from ringfence.data.formats.json_lines import from_values, read_records, require_few_keys
from ringfence.data.formats.layout import require_few_columns, table_from_grid
from ringfence.data.formats.workbooks import read_sheet
from ringfence.data.graph.matlab import read_nodes
from ringfence.errors import RingfenceError

MAX_TEXT_BYTES = 8 * 2**30
MAX_PARQUET_CELLS = 4 * 10**9

_HEAD_BYTES = 2**20
_PLAIN_CELLS = {float, int, str, bool, type(None)}
_shared_with_polars = re.compile("u?int[0-9]|float|bool|str|date|time", re.IGNORECASE)


def as_frame(source: Any) -> pl.DataFrame:
    """A Polars frame from a path, a Polars frame or a pandas frame."""
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if isinstance(source, str | PathLike):
        return read_table(Path(source))
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return _from_pandas(source)
    raise RingfenceError(
        f"Cannot read a {type(source).__name__} as a table. "
        "Pass a file's path, a Polars frame or a pandas frame."
    )


def lone_row(source: Any) -> dict[str, Any] | None:
    """The only row of a one-row frame, if its cells are plain numbers and text. Otherwise None."""
    if getattr(source, "shape", (0,))[0] != 1 or not hasattr(source, "columns"):
        return None
    if isinstance(source, pl.DataFrame):
        names, cells = source.columns, source.row(0)
    else:
        names, cells = source.columns.tolist(), source.to_numpy(object)[0].tolist()
    row = dict(zip(names, cells, strict=True))
    return row if len(row) == len(names) and set(map(type, cells)) <= _PLAIN_CELLS else None


def read_table(path: Path | str) -> pl.DataFrame:
    """The table in a delimited text, Parquet, JSON Lines or xlsx file."""
    path = Path(path)
    with blaming(path):
        try:
            table = _reader_for(path)(path)
        except OSError as error:
            raise RingfenceError(f"{error.strerror or 'Cannot read it'}. Check the path.") from None
        if not table.width:
            raise RingfenceError("The file is empty. Leave it out, or export it again.")
        require_few_columns(table.width)
        header(table)  # refuses names that differ only in letter case
    return table


def _reader_for(path: Path) -> Callable[[Path], pl.DataFrame]:
    if path.is_dir():
        raise RingfenceError("This is a folder. Name the files in it, as in banks/*.csv.")
    if not path.stat().st_size:
        return lambda _: pl.DataFrame()
    if path.suffix.lower() not in _READERS:
        raise RingfenceError(
            f"Cannot tell the format from the name. Save it as one of {', '.join(_READERS)}."
        )
    return _READERS[path.suffix.lower()]


def _read_text(path: Path, check_head: Callable[[str], object]) -> str:
    """`check_head` can refuse the file by its beginning, before it takes up any memory."""
    if (n_bytes := path.stat().st_size) > MAX_TEXT_BYTES:
        raise RingfenceError(
            f"The file holds {n_bytes / 2**30:.1f} GiB, and the limit for text is "
            f"{MAX_TEXT_BYTES // 2**30} GiB. Save it as Parquet."
        )
    if n_bytes > _HEAD_BYTES:
        with path.open("rb") as file:
            check_head(decode(file.read(_HEAD_BYTES))[0])
    text, is_garbled = decode(path.read_bytes())
    if is_garbled or re.match(r"[^\n\0]*\0", text):  # NUL in line 1
        raise RingfenceError("The file is not text in a known encoding. Save it as UTF-8.")
    return text


def _read_delimited(path: Path) -> pl.DataFrame:
    text = _read_text(path, find_shape)
    grid, separator = read_grid(text)
    has_commas = ('"' if separator == "," else ",") in text
    del text
    table = table_from_grid(grid, path)
    return standardise(table, points_may_group=separator == ";", has_commas=has_commas)


def _read_parquet(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:  # a file object, so that the name is never a pattern or a URL
        try:
            scan = pl.scan_parquet(file)
            _require_few_cells(scan.collect_schema().len(), scan.select(pl.len()).collect().item())
            return scan.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise RingfenceError("This is not a whole Parquet file. Export it again.") from None


def _require_few_cells(n_columns: int, n_rows: int) -> None:
    """A small Parquet file can hold a table that no memory does."""
    require_few_columns(n_columns)
    if n_columns * n_rows > MAX_PARQUET_CELLS:
        raise RingfenceError(
            f"The table has {n_columns * n_rows:,} cells, and the limit is {MAX_PARQUET_CELLS:,}. "
            "Keep fewer rows or columns, or use --spark."
        )


def _read_json(path: Path) -> pl.DataFrame:
    return standardise(read_records(_read_text(path, require_few_keys)))


def _read_workbook(path: Path) -> pl.DataFrame:
    return standardise(table_from_grid(read_sheet(path), path))


def _from_pandas(frame: Any) -> pl.DataFrame:
    """The index is left out, and columns of mixed types become text."""
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise RingfenceError(f"Two columns are named '{repeated}'. Rename or remove one.")
    return pl.DataFrame({str(name): _from_pandas_column(cells) for name, cells in frame.items()})


def _from_pandas_column(cells: Any) -> pl.Series:
    if _shared_with_polars.match(str(cells.dtype)):
        return pl.Series(cells)
    gaps = cells.isna().tolist()
    return from_values([None if gap else cell for cell, gap in zip(cells, gaps, strict=True)])


_READERS: dict[str, Callable[[Path], pl.DataFrame]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat"), _read_delimited),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
    ".xlsx": _read_workbook,
    ".mat": read_nodes,
}
