"""Writing a table as CSV or Parquet."""

from pathlib import Path

import polars as pl

from ringfence.errors import RingfenceError
from ringfence.files import replacing

_ENDINGS = (".csv", ".parquet")
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"


def check_writable(path: Path | str) -> None:
    """Refuse a path that `write_table` would refuse, before any work is spent."""
    path = Path(path)
    if path.suffix.lower() not in _ENDINGS:
        raise RingfenceError(f"Cannot tell how to write {path}. End its name in .csv or .parquet.")
    if path.is_dir():
        raise RingfenceError(f"{path} is a folder. Give the name of a file.")
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir():
        raise RingfenceError(f"Cannot write {path}: {nearest} is not a folder. Choose another.")


def require_distinct(out: Path | str, *inputs: Path | str | None) -> None:
    present = [Path(path) for path in inputs if path and Path(path).exists()]
    if Path(out).exists() and any(path.samefile(out) for path in present):
        raise RingfenceError(f"--out would overwrite the input {out}. Choose another name.")


def write_table(frame: pl.DataFrame, path: Path | str, *, spreadsheet_safe: bool = False) -> None:
    """Write the whole file or nothing, in the format that the name's ending says.

    With `spreadsheet_safe`, CSV text that a spreadsheet would run as a formula gets a leading `'`.
    """
    path = Path(path)
    check_writable(path)
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            if path.suffix.lower() == ".parquet":
                frame.write_parquet(file)
            else:
                (defused(frame) if spreadsheet_safe else frame).write_csv(file)
    except OSError as error:
        cause = error.strerror or error
        raise RingfenceError(f"Cannot write {path}: {cause}. Choose another place.") from None
    except (pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
        raise RingfenceError(
            f"Cannot write {path}: a column's type does not fit the format. Try .parquet."
        ) from None


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    """The table with a `'` before any text that a spreadsheet would run as a formula."""
    names = _defused_text(pl.Series(frame.columns, dtype=pl.String))
    columns = (
        _defused_text(cells) if cells.dtype in (pl.String, pl.Categorical, pl.Enum) else cells
        for cells in frame.iter_columns()
    )
    return pl.DataFrame([cells.alias(name) for name, cells in zip(names, columns, strict=True)])


def _defused_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(r"^[+-][0-9]+(?:\.[0-9]+)?$")
    return ("'" + text).zip_with(risky.fill_null(False), text)
