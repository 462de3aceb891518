"""Keeping an object's arrays on a worker from one task to the next.

Spark gives each task to any of an executor's Python processes, so nothing can stay in one's memory.
The arrays lie in files instead, which every process maps and changes in place. What is left of the
object is a `Ticket` of a few kilobytes. Spark carries that, and the files hold only bare numbers.
"""

import io
import mmap
import pickle
import secrets
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ALIGNMENT = 64

# Mapping a file anew would fault in each of its pages again.
_mapped: dict[str, np.ndarray] = {}


class Ticket(NamedTuple):
    outline: bytes  # the object, with a place in a file for each array
    files: tuple[str, ...]


def put(thing: object, folder: Path, earlier: Ticket | None = None) -> Ticket:
    """Arrays that came from `earlier` stay where they are. The others go to one new file."""
    outline, path = io.BytesIO(), folder / secrets.token_hex(8)
    packer = _Packer(outline, str(path), earlier.files if earlier else ())
    packer.dump(thing)
    if packer.new:
        with path.open("wb") as file:
            for offset, memory in packer.new.values():
                file.seek(offset)
                file.write(memory.ravel("K").view(np.uint8).data)
    ticket = Ticket(outline.getvalue(), tuple(packer.used))
    for stale in map(Path, set(earlier.files if earlier else ()) - packer.used):
        if stale.parent == folder:
            stale.unlink()
    return ticket


def take(ticket: Ticket) -> Any:
    for file in ticket.files:
        if file not in _mapped:
            with Path(file).open("r+b") as opened:
                _mapped[file] = np.frombuffer(mmap.mmap(opened.fileno(), 0), np.uint8)
    return pickle.loads(ticket.outline)


def forget_removed() -> None:
    """A removed file takes up room for as long as any process has it mapped."""
    for file in [file for file in _mapped if not Path(file).exists()]:
        del _mapped[file]


def _view(
    file: str, offset: int, dtype: str, shape: tuple, strides: tuple, writeable: bool
) -> np.ndarray:
    array: np.ndarray = np.ndarray(shape, dtype, _mapped[file], offset, strides)
    array.flags.writeable = writeable
    return array


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class _Packer(pickle.Pickler):
    def __init__(self, outline: io.BytesIO, file: str, known: tuple[str, ...]) -> None:
        super().__init__(outline, pickle.HIGHEST_PROTOCOL)
        self._file, self._size = file, 0
        self._known = [(name, _address(_mapped[name]), len(_mapped[name])) for name in known]
        self.new: dict[int, tuple[int, np.ndarray]] = {}  # offset and memory, by its id
        self.used: set[str] = set()

    def reducer_override(self, thing: object) -> Any:
        if type(thing) is not np.ndarray or not thing.size or thing.dtype.kind not in "biuf":
            return NotImplemented
        file, offset, array = self._find(thing) or self._add(thing)
        self.used.add(file)
        layout = array.dtype.str, array.shape, array.strides
        return _view, (file, offset, *layout, thing.flags.writeable)

    def _find(self, array: np.ndarray) -> tuple[str, int, np.ndarray] | None:
        address = _address(array)
        for file, start, size in self._known:
            if start <= address < start + size:
                return file, address - start, array
        return None

    def _add(self, array: np.ndarray) -> tuple[str, int, np.ndarray]:
        """Views of one array stay views of it, so that a change to one still shows in the other."""
        memory = array.base if isinstance(array.base, np.ndarray) else array
        if not memory.flags.forc:
            memory = array = array.copy()
        if id(memory) not in self.new:
            self.new[id(memory)] = self._size, memory
            self._size += -(-memory.nbytes // _ALIGNMENT) * _ALIGNMENT
        return self._file, self.new[id(memory)][0] + _address(array) - _address(memory), array
