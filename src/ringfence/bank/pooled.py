"""Rows in one place, as a `Federation`: for a bank's own model, and for comparison runs."""

from typing import Self

import numpy as np

from ringfence.bank.holdings import Holdings
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.federation.queries import PrivateQuery, Query, Step
from ringfence.federation.terms import Terms
from ringfence.privacy.noise import discrete_gaussian


class Pooled:
    """Nothing leaves, so there is no door. Under private terms it rehearses their total noise."""

    def __init__(self, rows: Rows, terms: Terms) -> None:
        self.terms = terms
        self._holdings = Holdings(rows, terms)
        self._steps: list[Step] = []

    @classmethod
    def exact(cls, rows: Rows, schema: Schema) -> Self:
        return cls(rows, Terms(run="pooled", banks=("pooled",), schema=schema, budget=None))

    def tell(self, step: Step) -> None:
        self._steps.append(step)

    def sum(self, query: Query | None) -> np.ndarray:
        steps, self._steps = self._steps, []
        total = self._holdings.answer(steps, query)
        if self.terms.budget is not None and isinstance(query, PrivateQuery):
            total += discrete_gaussian(query.size, query.sensitivity * self.noise(query.spend))
        return total

    def noise(self, spend: float) -> float:
        return self.terms.total_noise(spend)

    def margins(self) -> np.ndarray:
        self.sum(None)
        return self._holdings.margins()
