"""The payments of `--history`, from which live history begins."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ringfence.data.columns import header
from ringfence.data.history import History
from ringfence.data.history.payments import PaymentReader, read_payments
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError
from ringfence.models.model import Model

DEFAULT_LABEL = "is_fraud"


class Earlier:
    def __init__(self, frame: pl.DataFrame, roles: Roles, model: Model | None) -> None:
        """`roles` are the live history's. The file needs the time, a party, and the model's own."""
        own = model.schema.roles if model else Roles(label=DEFAULT_LABEL)
        absent = {
            role: None
            for role in ("amount", "account", "counterparty")
            if not getattr(own, role) and (getattr(roles, role) or "") not in header(frame)
        }
        _require_time_and_party(frame, roles)
        self._roles = msgspec.structs.replace(
            roles, label=own.label, positive=own.positive, **absent
        )
        self._frame, self._read = frame, PaymentReader(self._roles)
        self._payments, self._frauds = read_payments(frame, self._roles)
        self.digest = hashlib.sha256(self._payments.tobytes() + self._frauds.tobytes()).hexdigest()

    def history(self) -> History:
        return History(self._roles, self._frame)

    def knows(self, record: Mapping[str, Any], as_fraud: bool) -> bool:
        """A stored payment that the file holds too must count only once."""
        is_fraud = self._index.get(bytes(np.nan_to_num(self._read(record))))
        return bool(is_fraud) if as_fraud else is_fraud is not None

    @cached_property
    def _index(self) -> dict[bytes, bool]:
        keys = map(bytes, np.nan_to_num(self._payments))
        return dict(zip(keys, self._frauds.tolist(), strict=True))


def _require_time_and_party(frame: pl.DataFrame, roles: Roles) -> None:
    """The history's own messages would name options that `serve` does not have."""
    for wanted in ([roles.time], [roles.account, roles.counterparty]):
        names = [name for name in wanted if name]
        if not any(name in header(frame) for name in names):
            raise RingfenceError(
                f"History needs a column named {' or '.join(map(repr, names))}. Rename yours, "
                "give its name under [fields] in an --engines file, or leave out --history."
            )
