"""History features for payments that arrive one at a time."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ringfence.data.history.batch import Logs
from ringfence.data.history.features import NAMES, available
from ringfence.data.history.kernels import (
    DEPTH,
    FRAUDS,
    PAID,
    RECEIVED,
    describe_payee,
    describe_payer,
)
from ringfence.data.history.logs import inserted
from ringfence.data.history.memory import Mark, Memory, PackedGeneration, owned
from ringfence.data.history.payments import Payment, PaymentReader
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

DEFAULT_MAX_BYTES = 512 * 2**20

# Logs keep more than a feature reads: a late payment cannot see those that overtook it, and none
# can see the frauds that are younger than the label delay.
_KEPT = {PAID: DEPTH + 64, RECEIVED: DEPTH + 64, FRAUDS: 16 * DEPTH}
_SNAPSHOT_HEADER = b"ringfence history 1\n"


class _Snapshot(msgspec.Struct, frozen=True):
    roles: Roles
    max_bytes: int
    generations: tuple[PackedGeneration, PackedGeneration]


class History:
    """Remembers payments, given as flat records. Use it from one thread at a time.

    Values are a float32 vector in the order of `NAMES`, with NaN for what cannot be known.
    """

    def __init__(
        self,
        roles: Roles,
        frame: pl.DataFrame | None = None,
        *,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> None:
        if not any(available(roles)):
            raise RingfenceError(
                "History needs to know when a payment was made, and by or to whom. "
                "Give --time, and --account or --counterparty."
            )
        if max_bytes <= 0:
            raise RingfenceError(f"History needs a positive max_bytes, got {max_bytes}.")
        self.roles = roles
        self._read = PaymentReader(roles)
        self._gaps = np.flatnonzero(np.logical_not(available(roles)))
        self._memory = Memory(max_bytes)
        if frame is not None:
            for key, logs in Logs([frame], roles).by_party():
                self._memory.put(key, [owned(logs[kind][-most:]) for kind, most in _KEPT.items()])

    def peek(self, record: Mapping[str, Any]) -> np.ndarray:
        """The values that `observe` would give, with nothing recorded."""
        return self._describe(self._read(record))

    def observe(self, record: Mapping[str, Any]) -> np.ndarray:
        """The payment's values, after which it is history. One with no time is not recorded."""
        time, amount, payer, payee = payment = self._read(record)
        values = self._describe(payment)
        self._add(payer, PAID, time, amount, payee)
        self._add(payee, RECEIVED, time, amount, payer)
        return values

    def label(self, record: Mapping[str, Any], is_fraud: bool, *, was_fraud: bool = False) -> None:
        """Record the verdict on an observed payment. `was_fraud` is the verdict that it replaces.

        A fraud counts for payments made at least the label delay after it.
        """
        time, amount, payer, payee = self._read(record)
        if is_fraud and not was_fraud:
            self._add(payee, FRAUDS, time, amount, payer)
        elif was_fraud and not is_fraud:
            paid, received, frauds = self._memory.get(payee)
            same = np.isclose(frauds[:, :3], (time, amount, payer), 0, 0, equal_nan=True)
            if len(found := np.flatnonzero(same.all(axis=1))):
                self._memory.put(payee, (paid, received, np.delete(frauds, found[-1], axis=0)))

    def mark(self) -> Mark:
        """The present state, for `undo`. Later changes are kept for as long as the mark is."""
        return self._memory.mark()

    def undo(self, mark: Mark) -> None:
        """Take back every payment and label recorded since the mark."""
        self._memory.undo(mark)

    def with_roles(self, roles: Roles) -> "History":
        """The same payments, shared and not copied, under other names or another label delay."""
        view = History(roles)
        view._memory = self._memory
        return view

    def copy(self) -> "History":
        """A history that later payments do not reach. It is quick, as the logs are shared."""
        twin = History(self.roles)
        twin._memory = self._memory.copy()
        return twin

    def to_bytes(self) -> bytes:
        """A snapshot. Parties appear in it only as hashes."""
        snapshot = _Snapshot(self.roles, self._memory.max_bytes, self._memory.pack())
        body = msgspec.msgpack.encode(snapshot)
        return _seal(body) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "History":
        body = memoryview(data)[len(_seal(b"")) :]
        if not data.startswith(_seal(body)):
            raise RingfenceError(
                "The history snapshot is damaged, or from another version of Ringfence. "
                "Start again from a history file."
            )
        snapshot = msgspec.msgpack.decode(body, type=_Snapshot)
        history = cls(snapshot.roles)
        history._memory = Memory.unpack(snapshot.generations, snapshot.max_bytes)
        return history

    def _describe(self, payment: Payment) -> np.ndarray:
        time, _, payer, payee = payment
        paid, received, _ = self._memory.get(payer)
        payee_paid, payee_received, frauds = self._memory.get(payee)
        values = np.empty(len(NAMES), np.float32)
        describe_payer(payment, paid, received, payee_paid, values)
        describe_payee(time, payee, float(self.roles.label_delay), payee_received, frauds, values)
        if len(self._gaps):
            values[self._gaps] = np.nan
        return values

    def _add(self, key: float, kind: int, time: float, amount: float, other: float) -> None:
        if not math.isnan(key + time):
            logs = list(self._memory.get(key))
            logs[kind] = inserted(logs[kind], time, amount, other, _KEPT[kind])
            self._memory.put(key, logs)


def _seal(body: bytes | memoryview) -> bytes:
    return _SNAPSHOT_HEADER + hashlib.sha256(body).digest()
