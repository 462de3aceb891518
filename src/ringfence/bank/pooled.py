"""Rows in one place, as a `Federation`: for a bank's own model, and for comparison runs."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from ringfence.bank.holdings import Holdings, Spread
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.federation.queries import PrivateQuery, Query, Step
from ringfence.federation.terms import Roster, Terms
from ringfence.models.blend import Blend
from ringfence.privacy.noise import discrete_gaussian


class Pooled:
    """Nothing leaves, so there is no door. Under private terms it rehearses their total noise."""

    def __init__(self, rows: Rows | Spread, terms: Terms) -> None:
        self.terms, self.banks = terms, terms.banks
        self._holdings = Holdings(rows, terms) if isinstance(rows, Rows) else rows.holdings(terms)
        self._steps: list[Step] = []

    @classmethod
    def exact(cls, rows: Rows | Spread, schema: Schema) -> Self:
        return cls(rows, Terms(run="pooled", banks=("pooled",), schema=schema, budget=None))

    def tell(self, step: Step) -> None:
        self._steps.append(step)

    def sum(self, query: Query | None, banks: Roster | None = None) -> np.ndarray:
        if banks is not None and set(banks) != set(self.banks):
            raise ValueError("pooled rows no longer belong to any one bank")
        steps, self._steps = self._steps, []
        total = self._holdings.answer(steps, query)
        if self.terms.budget is not None and isinstance(query, PrivateQuery):
            total += discrete_gaussian(query.size, query.sensitivity * self.noise(query.spend))
        return total

    def each(self, queries: Mapping[str, Query]) -> dict[str, np.ndarray]:
        if len(self.banks) > 1:
            raise ValueError("pooled rows no longer belong to any one bank")
        return {bank: self.sum(query) for bank, query in queries.items()}

    def noise(self, spend: float, n_banks: int | None = None) -> float:
        return self.terms.total_noise(spend, n_banks or len(self.banks))

    def margins(self) -> np.ndarray:
        self.sum(None)
        return self._holdings.margins()

    def personal(self, shared: Blend) -> Blend:
        self.sum(None)
        return self._holdings.personal(shared)
