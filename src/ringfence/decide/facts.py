"""What the factors read: a payment's own fields, and some of its history values."""

import math
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ringfence.data.cells import canonical_text
from ringfence.data.history import NAMES
from ringfence.data.records import FieldReader, Reader
from ringfence.data.values import VALUE_READERS, WrongTypeError, read_time

Word = str | float  # canonical text, or NaN


class Facts(NamedTuple):
    """Whatever is missing is NaN, and so fails every comparison."""

    time: float
    amount: float
    channel: Word
    category: Word
    country: Word
    ip_country: Word
    device_age_hours: float
    hours_since_sim_change: float
    hours_since_password_reset: float
    otp_failures: float
    otp_seconds: float
    login_failures: float
    account_age_days: float
    monthly_income: float
    identity_mismatches: float
    accounts_on_phone: float
    disputes_last_year: float
    credit_used: float
    merchant_age_days: float
    merchant_refund_share: float
    # From history, in the order of FROM_HISTORY.
    payments_in_hour: float
    hours_since_payment: float
    times_usual: float
    similar_amounts: float
    payments_to_payee: float
    passed_on: float
    cycle_length: float


FROM_HISTORY = {
    "payments_in_hour": "payments in the last hour",
    "hours_since_payment": "hours since the last payment",
    "times_usual": "amount against the usual",
    "similar_amounts": "similar amounts in the last 7 days",
    "payments_to_payee": "earlier payments to this counterparty",
    "passed_on": "amount against 3 days' receipts",
    "cycle_length": "length of the cycle that this closes",
}
FIELDS = Facts._fields[: -len(FROM_HISTORY)]
NUMBERS = tuple(field for field in FIELDS if Facts.__annotations__[field] is float)

_pick_history = itemgetter(*(NAMES.index(name) for name in FROM_HISTORY.values()))
_NO_HISTORY = (math.nan,) * len(FROM_HISTORY)


class FactReader:
    """Reads `Facts` from records whose fields have the given names."""

    def __init__(self, names: Mapping[str, str], time_unit: float) -> None:
        def reader(field: str) -> Reader:
            if field == "time":
                return lambda value: read_time(value, time_unit)
            return VALUE_READERS["number"] if field in NUMBERS else _word

        self._read = FieldReader([(names[field], reader(field)) for field in FIELDS])
        self.labels = [*(names[field] for field in FIELDS), *FROM_HISTORY.values()]

    def __call__(self, record: Mapping[str, Any], history: np.ndarray | None) -> Facts:
        values = self._read(record)
        values += _NO_HISTORY if history is None else _pick_history(history.tolist())
        return Facts._make(values)


def _word(value: Any) -> Word:
    try:
        if isinstance(value, str | int | float | np.number):
            return canonical_text(value) or math.nan
    except ValueError:  # an integer of thousands of digits
        pass
    raise WrongTypeError("text or a number")
