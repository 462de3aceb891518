"""The parties' logs in a bounded space, with undo and snapshots.

A log is never changed in place. So undoing a change is putting the old log back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.errors import RingfenceError

Party = Sequence[np.ndarray]  # its PAID, RECEIVED and FRAUDS logs
Generation = dict[float, Party]

EMPTY_LOG = np.empty((0, 4))
_NOBODY = (EMPTY_LOG,) * 3
_PARTY_OVERHEAD = 600  # bytes of Python objects around a party's logs


class _Change(NamedTuple):
    """What a `put` replaced."""

    key: float
    party: Party | None
    size: int
    generations: tuple[Generation, Generation]


class Mark:
    """A point to which history can be rolled back.

    Marks form a chain that points forwards, so the changes since a mark are freed with it.
    """

    __slots__ = ("change", "following")
    change: _Change
    following: "Mark | None"

    def __init__(self) -> None:
        self.following = None


class PackedGeneration(msgspec.Struct, frozen=True, array_like=True):
    keys: bytes
    lengths: bytes
    entries: bytes


class Memory:
    """Two generations of parties. When the recent one fills its half, the older one is forgotten.

    Age is by arrival, never by a payment's own date, so a wrong date cannot make anyone old.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._recent: Generation = {}
        self._older: Generation = {}
        self._size = 0  # of the recent generation
        self._latest = Mark()

    def get(self, key: float) -> Party:
        return self._recent.get(key) or self._older.get(key, _NOBODY)

    def put(self, key: float, party: Party) -> None:
        replaced = self._recent.get(key)
        mark = self._latest
        mark.change = _Change(key, replaced, self._size, (self._recent, self._older))
        self._latest = mark.following = Mark()
        self._recent[key] = party
        self._size += _size_of(party) - (_size_of(replaced) if replaced else 0)
        if 2 * self._size > self.max_bytes:
            self._recent, self._older, self._size = {}, self._recent, 0

    def mark(self) -> Mark:
        return self._latest

    def undo(self, mark: Mark) -> None:
        marks = [mark]
        while marks[-1].following is not None:
            marks.append(marks[-1].following)
        if marks.pop() is not self._latest:
            raise RingfenceError(
                "This mark is of another history, or of changes that were already undone. "
                "Take a new mark before each group of payments."
            )
        for undone in reversed(marks):
            key, replaced, self._size, (self._recent, self._older) = undone.change
            if replaced is None:
                del self._recent[key]
            else:
                self._recent[key] = replaced
            undone.following = None
        self._latest = mark

    def copy(self) -> "Memory":
        twin = Memory(self.max_bytes)
        twin._recent, twin._older, twin._size = dict(self._recent), dict(self._older), self._size
        return twin

    def pack(self) -> tuple[PackedGeneration, PackedGeneration]:
        unshadowed = {key: party for key, party in self._older.items() if key not in self._recent}
        return _pack(self._recent), _pack(unshadowed)

    @classmethod
    def unpack(cls, packed: Sequence[PackedGeneration], max_bytes: int) -> "Memory":
        memory = cls(max_bytes)
        memory._recent, memory._older = map(_unpack, packed)
        memory._size = sum(map(_size_of, memory._recent.values()))
        return memory


def _size_of(party: Party) -> int:
    return _PARTY_OVERHEAD + party[0].nbytes + party[1].nbytes + party[2].nbytes


def _pack(generation: Generation) -> PackedGeneration:
    keys = sorted(generation)
    logs = [log for key in keys for log in generation[key]]
    return PackedGeneration(
        np.array(keys, "<f8").tobytes(),
        np.array([len(log) for log in logs], "<u4").tobytes(),
        np.concatenate([EMPTY_LOG, *logs], dtype="<f8").tobytes(),
    )


def _unpack(packed: PackedGeneration) -> Generation:
    entries = np.frombuffer(packed.entries, "<f8").reshape(-1, 4)
    stops = np.cumsum(np.frombuffer(packed.lengths, "<u4"), dtype=np.intp)
    logs = [owned(log) for log in np.split(entries, stops[:-1])]
    keys = np.frombuffer(packed.keys, "<f8").tolist()
    return {key: logs[3 * i : 3 * i + 3] for i, key in enumerate(keys)}


def owned(log: np.ndarray) -> np.ndarray:
    """A copy, since a view would keep everyone else's logs from being freed."""
    return np.array(log, np.float64) if len(log) else EMPTY_LOG
