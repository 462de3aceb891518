"""Finished fits and tallies, kept so that an interrupted comparison goes on where it stopped.

A result's file is named by a hash of everything that it follows from, so none can be stale.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ringfence.arrays import pack_array, unpack_array
from ringfence.files import replacing

Value = TypeVar("Value")

FOLDER = ".cells"
_CHECKSUM = 32


class Store:
    def __init__(self, out: Path | None, table: object) -> None:
        """`table` stands for the rows and the engine. Results on any other are removed."""
        self._folder, self._table = out and out / FOLDER, _digest(table)
        self._seen: dict[str, Any] = {}
        self.reused: list[object] = []  # what came from an earlier run
        for path in self._folder.glob("*.cell*") if self._folder else ():  # half-written ones too
            if not path.name.startswith(self._table):
                path.unlink()

    def get(self, key: object, kind: type[Value], make: Callable[[], Value]) -> Value:
        name = f"{self._table}-{_digest(key)}.cell"
        if name not in self._seen:
            self._seen[name] = self._read(name, kind) or self._written(name, make())
        return self._seen[name]

    def _read(self, name: str, kind: type[Value]) -> Value | None:
        """None if it is absent or damaged, and so has to be made again."""
        if self._folder is None:
            return None
        with suppress(FileNotFoundError, ValueError):
            data = (self._folder / name).read_bytes()
            if _checksum(name, data[_CHECKSUM:]) == data[:_CHECKSUM]:
                value = msgspec.msgpack.decode(data[_CHECKSUM:], type=kind, dec_hook=unpack_array)
                self.reused.append(value)
                return value
        return None

    def _written(self, name: str, value: Value) -> Value:
        if self._folder is not None:
            with replacing(self._folder / name) as scratch:
                data = _packed(value)
                scratch.write_bytes(_checksum(name, data) + data)
        return value


def _packed(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=pack_array, order="deterministic")


def _digest(value: object) -> str:
    return hashlib.sha256(_packed(value)).hexdigest()[:32]


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()
