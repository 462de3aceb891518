"""The coordinator's end of `Federation`, whichever way its messages travel."""

from collections.abc import Callable

import numpy as np

from ringfence.bank.registry import Request, encode
from ringfence.errors import FederationError
from ringfence.federation.queries import PrivateQuery, Query, Step
from ringfence.federation.terms import Roster, Terms
from ringfence.privacy.masks import add_up

# Delivers one encoded request to each bank of a roster, and returns their answers.
Transport = Callable[[bytes, Roster], dict[str, np.ndarray]]

_MOST_ROWS = 2**30


class Coordinator:
    def __init__(self, terms: Terms, transport: Transport) -> None:
        self.terms = terms
        self.round_trips = 0
        self._transport = transport
        self._steps: list[Step] = []

    def tell(self, step: Step) -> None:
        self._steps.append(step)

    def sum(self, query: Query) -> np.ndarray:
        answers = self._send(query)
        for bank, answer in answers.items():
            if answer.shape != (query.size,) or answer.dtype != np.int64:
                raise FederationError(
                    f"{bank} sent an answer of the wrong form, so the run stopped. "
                    "Check that it runs the same version, or leave it out."
                )
        total = add_up(answers.values())
        self._require_possible(total, query)
        return total

    def noise(self, spend: float) -> float:
        return self.terms.total_noise(spend)

    def flush(self) -> None:
        """Deliver the steps that no query has carried yet."""
        self._send(None)

    def _send(self, query: Query | None) -> dict[str, np.ndarray]:
        roster = self.terms.banks
        steps, self._steps = tuple(self._steps), []
        request = Request(number=self.round_trips, roster=roster, steps=steps, query=query)
        self.round_trips += 1
        return self._transport(encode(request), roster)

    def _require_possible(self, total: np.ndarray, query: Query) -> None:
        noise = (
            self.noise(query.spend) * query.sensitivity if isinstance(query, PrivateQuery) else 0
        )
        if max(-int(total.min()), int(total.max())) > _MOST_ROWS * query.row_limit + 20 * noise:
            raise FederationError(
                "The banks' answers add up to an impossible total, so one of them is faulty or "
                "lying, and masks hide which. Run again with --aggregate multi-krum to find it."
            )
