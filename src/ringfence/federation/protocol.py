"""All that an algorithm knows of the banks."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from ringfence.federation.queries import ONE, PrivateQuery, Query, Step
from ringfence.federation.terms import Roster, Terms


class Federation(Protocol):
    terms: Terms

    @property
    def banks(self) -> Roster:
        """The banks that are still in the run."""

    def sum(self, query: Query, banks: Roster | None = None) -> np.ndarray:
        """The int64 total over these banks, or over all. No single bank's answer is seen."""

    def each(self, queries: Mapping[str, Query]) -> dict[str, np.ndarray]:
        """Each bank's own answer, with the full noise. A bank that gave none is left out."""

    def tell(self, step: Step) -> None:
        """Change the run's state at each bank. Nothing returns."""

    def noise(self, spend: float, n_banks: int | None = None) -> float:
        """The noise's deviation in a sum of sensitivity 1 over so many banks. Zero if exact.

        One bank's is that of an answer from `each`.
        """


def deviation(federation: Federation, query: Query, n_banks: int | None = None) -> float:
    """The noise in each integer of a total."""
    if not isinstance(query, PrivateQuery):
        return 0.0
    return federation.noise(query.spend, n_banks) * query.sensitivity


class Estimate(NamedTuple):
    values: np.ndarray
    noise: float  # the deviation of each value


def estimate(federation: Federation, query: PrivateQuery) -> Estimate:
    """A total in its own units, with the noise that it carries."""
    total = federation.sum(query)
    return Estimate(total / ONE, federation.noise(query.spend) * query.bound)
