"""What every bank agrees to before a run starts."""

import math
from datetime import UTC, datetime

import msgspec

from ringfence.data.schema import Schema
from ringfence.federation.rules import Rule
from ringfence.privacy.accounting import Budget, honest_banks
from ringfence.privacy.spending import Debit, Period, Unit

Roster = tuple[str, ...]


class Terms(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    run: str
    banks: Roster
    schema: Schema
    budget: Budget | None  # None for exact sums
    colluders: int = 1  # banks that may pool what they know with the coordinator
    period: Period | None = None
    test_from: float | None = None  # rows from this time on take no part
    rule: Rule = "sum"
    faulty: int = 0  # the liars that the rule must withstand

    def __post_init__(self) -> None:
        if self.colluders < 0 or not self.banks or len(set(self.banks)) < len(self.banks):
            raise ValueError("expected distinct banks, and no fewer than 0 colluders")
        if self.period and not -math.inf < self.period[0] < self.period[1] < math.inf:
            raise ValueError("expected a period of two finite times in order")
        # A period with no times would take every row, and be debited for only some.
        if self.schema.roles.time is None and (self.period or self.test_from is not None):
            raise ValueError("expected a time column, for a period or to test from a time")

    @property
    def unit(self) -> Unit:
        """What ε protects."""
        return "row" if self.schema.roles.account is None else "account"

    @property
    def shared_features(self) -> tuple[int, ...]:
        """One account can move another's network features, so no noise would be enough for them."""
        return tuple(
            index
            for index, feature in enumerate(self.schema.features)
            if self.budget is None or feature.source not in ("network", "graph")
        )

    def bank_noise(self, spend: float, n_banks: int) -> float:
        """The deviation that each of `n_banks` adds to a sum of sensitivity 1."""
        if self.budget is None:
            return 0.0
        honest = honest_banks(n_banks=n_banks, colluders=self.colluders)
        return self.budget.noise(spend) / math.sqrt(honest)

    def total_noise(self, spend: float, n_banks: int) -> float:
        """The deviation of those banks' noise together."""
        return self.bank_noise(spend, n_banks) * math.sqrt(n_banks)

    def debit(self, bank: str) -> Debit:
        return Debit(
            run=self.run,
            bank=bank,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            budget=self.budget,
            unit=self.unit,
            period=self.period,
        )
