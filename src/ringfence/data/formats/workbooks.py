"""The cells of an xlsx workbook, as a grid of text."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING

import polars as pl

from ringfence.errors import RingfenceError

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MAX_UNPACKED_BYTES = 4 * 2**30
MAX_CELLS = 100_000_000

_log = logging.getLogger(__name__)
_BLOCK_BYTES, _LONGEST_TAG = 2**20, 32
_row_number = re.compile(rb' r="([0-9]{1,10})"')
_far_column = re.compile(rb' r="([A-Z]{2,3})[0-9]')


def read_sheet(path: Path) -> pl.DataFrame:
    """The largest visible sheet, since a cover or notes may come before the data."""
    import fastexcel

    try:
        _require_modest_size(path)
        workbook = fastexcel.read_excel(path)
        return _grid(workbook, _largest_sheet(workbook, path))
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError):
        raise RingfenceError(
            "This is not a whole xlsx workbook, or it has a password. Save it again without one."
        ) from None


def _require_modest_size(path: Path) -> None:
    """A small file can describe a huge sheet, and every empty cell in it takes memory."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        sheets = (part for part in parts if part.filename.startswith("xl/worksheets/"))
        too_large = sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES or any(
            n_cells > MAX_CELLS for sheet in sheets for n_cells in _cells_so_far(archive, sheet)
        )
    if too_large:
        raise RingfenceError(
            f"The workbook is over the limit of {MAX_CELLS:,} cells a sheet, empty ones included, "
            f"and {MAX_UNPACKED_BYTES // 2**30} GiB unpacked. Delete stray cells far from the "
            "table, or save it as CSV."
        )


def _cells_so_far(archive: zipfile.ZipFile, sheet: zipfile.ZipInfo) -> Iterator[int]:
    """From the cells' own addresses, since a sheet need not state its size, or not truly."""
    n_rows, n_columns, xml = 0, len(ascii_uppercase), b""
    with archive.open(sheet) as stream:
        while block := stream.read(_BLOCK_BYTES):
            xml = xml[-_LONGEST_TAG:] + block
            n_rows = max([n_rows, *map(int, _row_number.findall(xml))])
            n_columns = max([n_columns, *map(_column_number, set(_far_column.findall(xml)))])
            yield n_rows * n_columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _largest_sheet(workbook: "ExcelReader", path: Path) -> str:
    if len(workbook.sheet_names) == 1:
        return workbook.sheet_names[0]
    sheets = (workbook.load_sheet(name, header_row=None) for name in workbook.sheet_names)
    sizes = {s.name: s.total_height * s.width for s in sheets if s.visible == "visible"}
    name = max(sizes, key=sizes.__getitem__, default="")
    if sum(map(bool, sizes.values())) > 1:
        _log.warning("%s: read only the largest sheet, '%s'.", path, name)
    return name


def _grid(workbook: "ExcelReader", name: str) -> pl.DataFrame:
    """fastexcel rounds the numbers that it turns into text, so they are read a second time."""
    texts = pl.DataFrame(workbook.load_sheet(name, header_row=None, dtypes="string"))
    numbers = pl.DataFrame(workbook.load_sheet(name, header_row=None, dtypes="float"))
    return pl.DataFrame(list(map(_unrounded, texts.iter_columns(), numbers.iter_columns())))


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    is_faithful = (text.cast(pl.Float64, strict=False) == numbers).fill_null(True)
    return text.zip_with(is_faithful, numbers.cast(pl.String))
