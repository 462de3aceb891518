"""What history keeps of a payment: time, amount, payer and payee, as four floats or NaN."""

import math
from collections.abc import Mapping
from struct import Struct
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.columns import column, header
from ringfence.data.hashing import identities, identity
from ringfence.data.labels import encode_labels
from ringfence.data.records import FieldReader
from ringfence.data.roles import Roles
from ringfence.data.values import VALUE_READERS, WrongTypeError, fill_feature, read_time, read_times

Payment = tuple[float, float, float, float]

_SPARE_BITS = 11  # a float64 holds the other 53 bits of a party's hash exactly
_FLOAT32 = Struct("f")


def read_payments(frame: pl.DataFrame, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """The (n_rows, 4) payments, and which are labelled as frauds. The label may be absent."""
    payments = np.full((frame.height, 4), np.nan)
    cells = {
        role: column(frame, name, f" for --{role}")
        for role, name in roles.columns().items()
        if role not in ("label", "id")
    }
    if "time" in cells:
        payments[:, 0] = read_times(cells["time"], roles.time_unit)
    if "amount" in cells:
        amounts = np.empty(frame.height, np.float32)
        fill_feature(amounts, cells["amount"], "number")
        payments[:, 1] = amounts
    for index, role in ((2, "account"), (3, "counterparty")):
        if role in cells:
            payments[:, index] = _parties(cells[role])
    labelled = roles.label is not None and roles.label in header(frame)
    return payments, encode_labels(frame, roles) == 1 if labelled else np.zeros(len(frame), bool)


def _parties(cells: pl.Series) -> np.ndarray:
    hashes = identities(cells)
    return np.where(hashes == 0, np.nan, hashes >> np.uint64(_SPARE_BITS))


class PaymentReader:
    """`read_payments` for one flat record."""

    def __init__(self, roles: Roles) -> None:
        self._read = FieldReader(
            [
                (roles.time, lambda value: _time(value, roles.time_unit)),
                (roles.amount, _amount),
                (roles.account, _party),
                (roles.counterparty, _party),
            ]
        )

    def __call__(self, record: Mapping[str, Any]) -> Payment:
        time, amount, payer, payee = self._read(record)
        return time, amount, payer, payee


def _time(value: Any, unit: float) -> float:
    if type(value) is bool:
        raise WrongTypeError("an ISO 8601 time or a number")
    return read_time(value, unit)


def _amount(value: Any) -> float:
    """Rounded as a table's amounts are."""
    if type(value) is bool:
        raise WrongTypeError("a number")
    return _FLOAT32.unpack(_FLOAT32.pack(VALUE_READERS["number"](value)))[0]


def _party(value: Any) -> float:
    try:
        if isinstance(value, str | int | float | np.number):
            return float(hashed >> _SPARE_BITS) if (hashed := identity(value)) else math.nan
    except ValueError:  # half of a surrogate pair, or an integer of thousands of digits
        pass
    raise WrongTypeError("text or a number")
