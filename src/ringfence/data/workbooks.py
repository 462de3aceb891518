"""The cells of an xlsx workbook, as a grid of text."""

import logging
import re
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ringfence.errors import RingfenceError

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MAX_UNPACKED_BYTES = 4 * 2**30
MAX_CELLS = 100_000_000

_log = logging.getLogger(__name__)
_last_cell = re.compile(rb'<dimension ref="[A-Z]+[0-9]+:([A-Z]{1,3})([0-9]{1,7})"')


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
        sheets = [part for part in parts if part.filename.startswith("xl/worksheets/")]
        n_cells = max((_declared_cells(archive, sheet) for sheet in sheets), default=0)
    if n_cells > MAX_CELLS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise RingfenceError(
            f"The workbook is over the limit of {MAX_CELLS:,} cells a sheet, empty ones included, "
            f"and {MAX_UNPACKED_BYTES // 2**30} GiB unpacked. Delete stray cells far from the "
            "table, or save it as CSV."
        )


def _declared_cells(archive: zipfile.ZipFile, sheet: zipfile.ZipInfo) -> int:
    with archive.open(sheet) as xml:
        corner = _last_cell.search(xml.read(4096))
    if corner is None:
        return 0
    letters = enumerate(reversed(corner[1]))
    return int(corner[2]) * sum((letter - ord("A") + 1) * 26**place for place, letter in letters)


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
