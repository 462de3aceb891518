"""The coordinator's end of `Federation`, whichever way its messages travel."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np

from ringfence.bank.registry import Request, encode
from ringfence.errors import FederationError
from ringfence.federation.protocol import deviation
from ringfence.federation.queries import PrivateQuery, Query, Step
from ringfence.federation.terms import Roster, Terms
from ringfence.privacy.keys import RunKey, SignedKey
from ringfence.privacy.masks import add_up
from ringfence.privacy.sealing import unseal

# Delivers each bank its encoded request, and returns the answers of those that did not drop out.
Transport = Callable[[Mapping[str, bytes]], dict[str, bytes]]


class Coordinator:
    def __init__(
        self,
        terms: Terms,
        transport: Transport,
        key: RunKey,
        keys: Sequence[SignedKey],
        *,
        reserve: float = 0.0,
    ) -> None:
        """`reserve` is the share of the budget held back, so that any sum can be retried."""
        self.terms, self.banks = terms, terms.banks
        self.round_trips = 0
        self._transport = transport
        self._secrets = {theirs.bank: key.secret_with(theirs.key) for theirs in keys}
        self._steps: list[Step] = []
        self._reserve = reserve if terms.budget else 0.0
        self._unasked = 1.0  # of the budget, as the learner has planned it
        self._left = 1.0  # of the budget, after paying for retries too
        self._thrift = 1 - self._reserve  # what a query gets of the share that it asks for

    def tell(self, step: Step) -> None:
        self._steps.append(step)

    def sum(self, query: Query, banks: Roster | None = None) -> np.ndarray:
        while True:
            roster = tuple(bank for bank in self.banks if banks is None or bank in banks)
            message = self._request(roster, self._affordable(query))
            answers = self._send(dict.fromkeys(self.banks, message))
            self._left -= self._spend(query) * self._thrift
            if answers.keys() >= set(roster):
                break
            # The masks of an incomplete sum never come off. The others answer again, with new
            # masks and a larger share of the noise, and what is left pays for it.
            self._thrift = self._left * (1 - self._reserve) / max(self._unasked, self._left)
        self._unasked -= self._spend(query)
        total = add_up(_cells(bank, answers[bank], query) for bank in roster)
        self._require_possible(total, query)
        return total

    def each(self, queries: Mapping[str, Query]) -> dict[str, np.ndarray]:
        context = encode(self.round_trips)
        asked = {bank: self._affordable(query) for bank, query in queries.items()}
        answers = self._send(
            {bank: self._request((bank,), asked.get(bank), sealed=True) for bank in self.banks}
        )
        spend = max(map(self._spend, queries.values()), default=0.0)
        self._unasked -= spend
        self._left -= spend * self._thrift
        opened = {b: unseal(answers[b], self._secrets[b], context) for b in asked if b in answers}
        return {
            bank: np.frombuffer(answer, np.int64)
            for bank, answer in opened.items()
            if answer is not None and len(answer) == 8 * asked[bank].size
        }

    def noise(self, spend: float, n_banks: int | None = None) -> float:
        return self.terms.total_noise(spend * self._thrift, n_banks or len(self.banks))

    def flush(self) -> None:
        """Deliver the steps that no query has carried yet."""
        self._send(dict.fromkeys(self.banks, self._request((), None)))

    def _request(self, roster: Roster, query: Query | None, *, sealed: bool = False) -> bytes:
        steps, number = tuple(self._steps), self.round_trips
        return encode(
            Request(number=number, roster=roster, steps=steps, query=query, sealed=sealed)
        )

    def _send(self, messages: Mapping[str, bytes]) -> dict[str, bytes]:
        answers = self._transport(messages)
        self._steps.clear()
        self.round_trips += 1
        self.banks = tuple(bank for bank in self.banks if bank in answers)
        return answers

    def _spend(self, query: Query) -> float:
        return query.spend if self.terms.budget and isinstance(query, PrivateQuery) else 0.0

    def _affordable(self, query: Query) -> Query:
        if self._thrift == 1 or not isinstance(query, PrivateQuery):
            return query
        return msgspec.structs.replace(query, spend=query.spend * self._thrift)

    def _require_possible(self, total: np.ndarray, query: Query) -> None:
        if not query.is_possible(total, deviation(self, query)):
            raise FederationError(
                "The banks' answers add up to an impossible total, so one of them is faulty or "
                "lying, and masks hide which. Run again with --aggregate multi-krum to find it."
            )


def _cells(bank: str, answer: bytes, query: Query) -> np.ndarray:
    if len(answer) != 8 * query.size:
        raise FederationError(
            f"{bank} sent an answer of the wrong length, so the run stopped. "
            "Check that it runs the same version, or leave it out."
        )
    return np.frombuffer(answer, np.int64)
