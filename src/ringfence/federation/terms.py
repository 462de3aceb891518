"""What every bank agrees to before a run starts."""

import math

import msgspec

from ringfence.data.schema import Schema
from ringfence.privacy.accounting import Budget, honest_banks
from ringfence.privacy.spending import Period, Unit

Roster = tuple[str, ...]


class Terms(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    run: str
    banks: Roster
    schema: Schema
    budget: Budget | None  # None for exact sums
    colluders: int = 1  # banks that may pool what they know with the coordinator
    period: Period | None = None

    def __post_init__(self) -> None:
        if self.colluders < 0 or not self.banks or len(set(self.banks)) < len(self.banks):
            raise ValueError("expected distinct banks, and no fewer than 0 colluders")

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
            if self.budget is None or feature.source != "network"
        )

    def bank_noise(self, spend: float, n_banks: int) -> float:
        """The deviation that each of `n_banks` adds to a sum of sensitivity 1."""
        if self.budget is None:
            return 0.0
        honest = honest_banks(n_banks=n_banks, colluders=self.colluders)
        return self.budget.noise(spend) / math.sqrt(honest)

    def total_noise(self, spend: float) -> float:
        """The deviation of all banks' noise together, in a sum of sensitivity 1."""
        return self.bank_noise(spend, len(self.banks)) * math.sqrt(len(self.banks))
