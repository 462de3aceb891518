"""What each column of a bank's table is for."""

from typing import Literal

import msgspec

Kind = Literal["number", "category", "date"]


class Roles(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The columns with a job of their own. Every other column is a feature."""

    label: str | None = None
    positive: tuple[str, ...] = ()  # the label's values that mean fraud or default
    ignore: tuple[str, ...] = ()
    id: str | None = None
    time: str | None = None
    amount: str | None = None
    account: str | None = None
    counterparty: str | None = None
    label_delay: float = 0.0  # seconds until a row's label is known
    time_unit: float = 1.0  # seconds in one step of a numeric time
    types: dict[str, Kind] = {}  # declared kinds, which win over inferred ones
