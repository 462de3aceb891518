"""The history features' names, the roles that they need, and whose rows can change them."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from ringfence.data.roles import Roles, fold
from ringfence.data.schema import Feature, Schema


class Definition(NamedTuple):
    name: str
    source: Literal["account", "network"]
    needs: str  # roles, besides the time


# In the order in which `describe_payer` and then `describe_payee` write them.
DEFINITIONS = (
    Definition("payments in the last hour", "account", "account"),
    Definition("payments in the last day", "account", "account"),
    Definition("payments in the last 7 days", "account", "account"),
    Definition("payments in the last 30 days", "account", "account"),
    Definition("earlier payments", "account", "account"),
    Definition("hours since the last payment", "account", "account"),
    Definition("amount paid in the last day", "account", "account amount"),
    Definition("amount paid in the last 7 days", "account", "account amount"),
    Definition("smallest earlier amount", "account", "account amount"),
    Definition("amount against the usual", "account", "account amount"),
    Definition("amount against the average of 14 days ago", "account", "account amount"),
    Definition("amount against the largest earlier", "account", "account amount"),
    Definition("largest amount in 7 days against the usual", "account", "account amount"),
    Definition("similar amounts in the last 7 days", "account", "account amount"),
    Definition("earlier payments to this counterparty", "account", "account counterparty"),
    Definition("counterparties paid in the last 7 days", "account", "account counterparty"),
    Definition("payments received in the last 30 days", "network", "account counterparty"),
    Definition("payers in the last 7 days", "network", "account counterparty"),
    Definition("smallest amount received", "network", "account counterparty amount"),
    Definition("amount against 3 days' receipts", "network", "account counterparty amount"),
    Definition("length of the cycle that this closes", "network", "account counterparty"),
    Definition("counterparty's payments in the last day", "network", "counterparty"),
    Definition("counterparty's payments in the last 30 days", "network", "counterparty"),
    Definition("counterparty's payers in the last 7 days", "network", "account counterparty"),
    Definition("counterparty's known fraud rate over 7 days", "network", "counterparty label"),
    Definition("counterparty's known fraud rate over 30 days", "network", "counterparty label"),
    Definition("days since the counterparty's frauds began", "network", "counterparty label"),
    Definition("counterparty's payments since its last fraud", "network", "counterparty label"),
)
NAMES = tuple(definition.name for definition in DEFINITIONS)

_SUFFIX = " (history)"  # tells a feature from a column of the same name


def available(roles: Roles) -> list[bool]:
    """Which of the features these roles allow."""
    return [{"time", *d.needs.split()} <= roles.columns().keys() for d in DEFINITIONS]


def history_features(roles: Roles, columns: Iterable[str] = ()) -> list[Feature]:
    """The features that these roles allow, named so as to differ from all `columns`."""
    taken = {fold(name) for name in columns}
    features = []
    for (name, source, _), allowed in zip(DEFINITIONS, available(roles), strict=True):
        while fold(name) in taken:
            name += _SUFFIX
        if allowed:
            features.append(Feature(name=name, kind="number", source=source))
    return features


def places(schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Where a schema's history features lie among its own, and where among `NAMES`."""
    own = [i for i, f in enumerate(schema.features) if f.source in ("account", "network")]
    shared = [NAMES.index(schema.features[i].name.replace(_SUFFIX, "")) for i in own]
    return np.array(own, np.intp), np.array(shared, np.intp)


def to_named(values: np.ndarray) -> dict[str, float]:
    """One payment's history values by name, without the gaps, as JSON can hold them."""
    return {n: v for n, v in zip(NAMES, values.tolist(), strict=True) if not math.isnan(v)}


def from_named(named: Mapping[str, float]) -> np.ndarray:
    """The inverse of `to_named`, bit for bit."""
    return np.array([named.get(name, math.nan) for name in NAMES], np.float32)
