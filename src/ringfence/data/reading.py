"""Reading a user's table. Text stays text: the schema decides what is a number."""

import logging
import zipfile
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from ringfence.data.columns import blaming, header
from ringfence.data.conventions import standardise
from ringfence.data.delimited import read_grid
from ringfence.data.layout import require_few_columns, table_from_grid
from ringfence.errors import RingfenceError

MAX_TEXT_BYTES = 8 * 2**30
MAX_WORKBOOK_BYTES = 4 * 2**30  # once unpacked

_log = logging.getLogger(__name__)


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


def _require_at_most(n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise RingfenceError(
            f"The file holds {n_bytes / 2**30:.1f} GiB, and the limit for its format is "
            f"{limit // 2**30} GiB. Save it as Parquet."
        )


def _read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    _require_at_most(path.stat().st_size, MAX_TEXT_BYTES)
    encodings = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
    match = from_bytes(path.read_bytes(), cp_isolation=encodings).best()
    if match is None or "\0" in (text := str(match)):
        raise RingfenceError("The file is not text in a known encoding. Save it as UTF-8.")
    return text


def _read_delimited(path: Path) -> pl.DataFrame:
    grid, separator = read_grid(_read_text(path))
    return standardise(table_from_grid(grid, path), points_may_group=separator == ";")


def _read_parquet(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:  # a file object, so that the name is never a pattern or a URL
        try:
            return pl.read_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            raise RingfenceError("This is not a whole Parquet file. Export it again.") from None


def _read_json_lines(path: Path) -> pl.DataFrame:
    records = [
        _flat_record(line, number)
        for number, line in enumerate(_read_text(path).split("\n"), 1)
        if line.strip()
    ]
    names = dict.fromkeys(name for record in records for name in record)
    require_few_columns(len(names))
    columns = {name: _from_values([record.get(name) for record in records]) for name in names}
    return standardise(pl.DataFrame(columns))


_record_decoder = msgspec.json.Decoder(dict[str, str | int | float | bool | None])


def _flat_record(line: str, number: int) -> dict[str, Any]:
    try:
        return _record_decoder.decode(line)
    except msgspec.DecodeError:
        raise RingfenceError(
            f"Line {number:,} is not one flat JSON object. Write one object a line, with only "
            "text, numbers, true, false and null as its values."
        ) from None


def _from_values(values: list[Any]) -> pl.Series:
    """A typed column if the values are all of one type, and otherwise their text."""
    types = {type(value) for value in values} - {type(None)}
    if types in ({float}, {bool}, {str}) or (
        types == {int} and all(abs(value or 0) < 2**63 for value in values)
    ):
        return pl.Series(values)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _read_workbook(path: Path) -> pl.DataFrame:
    import fastexcel

    try:
        with zipfile.ZipFile(path) as archive:
            _require_at_most(sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
        workbook = fastexcel.read_excel(path)
        grid = _sheet_grid(workbook, _main_sheet(workbook, path))
    except (zipfile.BadZipFile, fastexcel.FastExcelError):
        raise RingfenceError(
            "This is not a whole xlsx workbook, or it has a password. Save it again without one."
        ) from None
    return standardise(table_from_grid(grid, path))


def _main_sheet(workbook: Any, path: Path) -> str:
    """The largest sheet, since a cover or notes may come before the data."""
    sheets = (workbook.load_sheet(name, header_row=None) for name in workbook.sheet_names)
    sizes = {s.name: s.total_height * s.width for s in sheets if s.visible == "visible"}
    name = max(sizes, key=sizes.__getitem__, default=workbook.sheet_names[0])
    if sum(map(bool, sizes.values())) > 1:
        _log.warning("%s: read only the largest sheet, '%s'.", path, name)
    return name


def _sheet_grid(workbook: Any, name: str) -> pl.DataFrame:
    """fastexcel rounds the numbers that it turns into text, so they are read a second time."""
    texts, numbers = (
        pl.DataFrame(workbook.load_sheet(name, header_row=None, dtypes=dtype))
        for dtype in ("string", "float")
    )
    return pl.DataFrame(
        [
            text.zip_with(
                (text.cast(pl.Float64, strict=False) == number).fill_null(True),
                number.cast(pl.String),
            )
            for text, number in zip(texts.iter_columns(), numbers.iter_columns(), strict=True)
        ]
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    """The index is left out, and columns of mixed types become text."""
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise RingfenceError(f"Two columns are named '{repeated}'. Rename or remove one.")
    return pl.DataFrame({str(name): _from_pandas_column(cells) for name, cells in frame.items()})


def _from_pandas_column(cells: Any) -> pl.Series:
    if cells.dtype == object:
        gaps = cells.isna().tolist()
        return _from_values([None if gap else cell for cell, gap in zip(cells, gaps, strict=True)])
    return pl.Series(cells)


_READERS: dict[str, Callable[[Path], pl.DataFrame]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat"), _read_delimited),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines),
    ".xlsx": _read_workbook,
}
