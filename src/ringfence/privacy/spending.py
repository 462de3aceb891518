"""What runs cost, and how their costs add up."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from ringfence.privacy.accounting import Budget

Unit = Literal["row", "account"]
Period = tuple[float, float]  # seconds since 1970: the first moment, and the first one after it


class Debit(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One run, as one bank's ledger records it."""

    run: str
    bank: str
    started: str  # ISO 8601
    budget: Budget | None  # None for an exact run, whose cost has no bound
    unit: Unit
    period: Period | None


class Spent(NamedTuple):
    epsilon: float
    delta: float
    exact_runs: int


def total_spent(debits: Iterable[Debit]) -> Spent:
    """The most that any one row or account has paid.

    A row pays only for the runs whose period holds it. An account lasts through all periods.
    """
    debits = list(debits)
    spans = [
        (debit.budget, *(debit.period if debit.period and debit.unit == "row" else _ALWAYS))
        for debit in debits
        if debit.budget is not None
    ]
    # Overlap is greatest where some period begins.
    overlaps = [[b for b, start, end in spans if start <= moment < end] for _, moment, _ in spans]
    return Spent(
        epsilon=max((math.fsum(b.epsilon for b in runs) for runs in overlaps), default=0.0),
        delta=max((math.fsum(b.delta for b in runs) for runs in overlaps), default=0.0),
        exact_runs=len(debits) - len(spans),
    )


_ALWAYS = (-math.inf, math.inf)
