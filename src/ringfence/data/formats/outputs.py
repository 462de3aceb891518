"""Replacing an earlier split's files, and nobody else's.

A hidden list in the folder holds the checksum of each file written. A file that is not on it, or
has changed since, is the user's.
"""

import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import polars as pl

from ringfence.data.formats.writing import check_writable, write_table
from ringfence.errors import RingfenceError
from ringfence.files import replacing

_LIST_NAME = ".ringfence-split.json"


def replace_tables(out: Path, tables: Mapping[Path, pl.DataFrame], source: Path | None) -> None:
    """Write `tables`, whose paths lie under `out`, in place of those written there last time."""
    try:
        earlier = _earlier_files(out)
        for path in (*tables, *earlier):
            check_writable(path)
            _require_ours(path, earlier, source)
        _write_all(out, tables)
        for stale in earlier - tables.keys():
            stale.unlink()
    except OSError as error:
        raise RingfenceError(f"Cannot write in {out}: {error.strerror}. Change --out.") from None


def _require_ours(path: Path, earlier: set[Path], source: Path | None) -> None:
    if not path.exists():
        return
    if source is not None and path.samefile(source):
        raise RingfenceError(f"Splitting would replace its own input, {path}. Change --out.")
    if path not in earlier:
        raise RingfenceError(
            f"{path} exists, and is not as an earlier split left it. Move it, or change --out."
        )


def _earlier_files(out: Path) -> set[Path]:
    try:
        listed = msgspec.json.decode((out / _LIST_NAME).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return set()
    present = (*out.glob("test.*"), *out.glob("banks/bank-*"))
    return {
        path
        for path in present
        if path.is_file() and listed.get(path.relative_to(out).as_posix()) == _checksum(path)
    }


def _write_all(out: Path, tables: Mapping[Path, pl.DataFrame]) -> None:
    """No file takes its place until all are written, so a full disk leaves the earlier split."""
    out.mkdir(parents=True, exist_ok=True)
    checksums = {}
    with TemporaryDirectory(dir=out, prefix=".") as drafts, ExitStack() as pending:
        listing = pending.enter_context(replacing(out / _LIST_NAME))
        for path, table in tables.items():
            draft = Path(drafts, path.name)
            write_table(table, draft)
            checksums[path.relative_to(out).as_posix()] = _checksum(draft)
            draft.replace(pending.enter_context(replacing(path)))
        listing.write_bytes(msgspec.json.encode(checksums))


def _checksum(path: Path) -> str:
    """It only has to show an edit, and SHA-256 would take as long as the writing."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, 2**20), b"")
        return f"{reduce(lambda crc, block: zlib.crc32(block, crc), blocks, 0):08x}"
