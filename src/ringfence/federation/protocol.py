"""All that an algorithm knows of the banks."""

from typing import NamedTuple, Protocol

import numpy as np

from ringfence.federation.queries import ONE, PrivateQuery, Query, Step
from ringfence.federation.terms import Terms


class Federation(Protocol):
    terms: Terms

    def sum(self, query: Query) -> np.ndarray:
        """The int64 total over the roster. No single bank's answer is seen."""

    def tell(self, step: Step) -> None:
        """Change the run's state at each bank. Nothing returns."""

    def noise(self, spend: float) -> float:
        """The deviation of a sum's noise at this spend, for sensitivity 1. Zero if exact."""


class Estimate(NamedTuple):
    values: np.ndarray
    noise: float  # the deviation of each value


def estimate(federation: Federation, query: PrivateQuery) -> Estimate:
    """A total in its own units, with the noise that it carries."""
    total = federation.sum(query)
    return Estimate(total / ONE, federation.noise(query.spend) * query.bound)
