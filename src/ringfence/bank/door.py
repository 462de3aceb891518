"""A bank's one way out. Every answer passes here: policy, noise, ledger, mask."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np

from ringfence.bank.holdings import Holdings
from ringfence.bank.policy import Policy
from ringfence.bank.refusals import Reason, RefusalError
from ringfence.bank.registry import PRIVATE_STEPS, Request, decode_request, encode
from ringfence.federation.queries import MOST_CELLS, PrivateQuery, Query
from ringfence.federation.terms import Terms
from ringfence.privacy.clipping import require_bound
from ringfence.privacy.keys import Identity, RunKey, SignedKey
from ringfence.privacy.ledger import Answered
from ringfence.privacy.masks import could_overflow, mask
from ringfence.privacy.noise import discrete_gaussian

_MOST_NOISY_CELLS = 1 << 21
_MOST_NOISE = 2.0**50


class Door:
    """One bank's part in one run. The run's budget must be debited before it is opened."""

    def __init__(
        self,
        bank: str,
        terms: Terms,
        holdings: Holdings,
        *,
        policy: Policy,
        identity: Identity,
        record: Callable[[Answered], None],
    ) -> None:
        self.bank, self._terms, self._holdings = bank, terms, holdings
        self._policy, self._record = policy, record
        self._refuse_if(policy.objection_to_run(terms))
        self._signed_terms = encode(terms)
        self._key = RunKey()
        self.key = self._key.signed(bank, identity, self._signed_terms)
        self._secrets: dict[str, bytes] = {}
        self._transcript = hashlib.sha256(self._signed_terms).digest()
        self._next_number = 0
        self._spent = 0.0

    def meet(self, keys: Sequence[SignedKey], identities: Mapping[str, bytes]) -> None:
        """Agree on a secret with each other bank, if its key is signed by an identity we know."""
        for key in keys:
            known = key.bank in identities
            if not (known and key.is_signed_by(identities[key.bank], self._signed_terms)):
                raise RefusalError(self.bank, Reason.KEY)
        self._secrets = {k.bank: self._key.secret_with(k.key) for k in keys if k.bank != self.bank}

    def respond(self, message: bytes) -> np.ndarray:
        """The masked answer to an encoded `Request`. Any failure leaves as a fixed code."""
        try:
            return self._respond(decode_request(message), message)
        except RefusalError:
            raise
        except OverflowError as error:
            raise RefusalError(self.bank, Reason.OVERFLOW) from error
        except Exception as error:
            raise RefusalError(self.bank, Reason.MALFORMED) from error

    def _respond(self, request: Request, message: bytes) -> np.ndarray:
        query, roster = request.query, request.roster
        self._refuse_if(self._objection(request))
        self._next_number += 1
        # The masks depend on every request so far. If the coordinator tells two banks different
        # things, to isolate one of them, their masks no longer cancel.
        self._transcript = hashlib.sha256(self._transcript + message).digest()

        answer = self._holdings.answer(request.steps, query)
        if query is None:
            return answer
        if answer.shape != (query.size,):
            raise RefusalError(self.bank, Reason.MALFORMED)
        spend = self._add_noise(answer, query, len(roster))
        if could_overflow(answer, len(roster)):
            raise RefusalError(self.bank, Reason.OVERFLOW)
        secrets = {other: self._secrets[other] for other in roster if other != self.bank}
        masked = mask(answer, self.bank, secrets, self._transcript)
        name, members = type(query).__name__, msgspec.json.encode(roster).decode()
        self._record(
            Answered(request.number, name, spend, self._transcript, members, masked.nbytes)
        )
        return masked

    def _objection(self, request: Request) -> Reason | None:
        if request.number != self._next_number:
            return Reason.OUT_OF_ORDER
        if self.bank not in request.roster:
            return Reason.MEMBERS
        if self._terms.budget and not all(isinstance(s, PRIVATE_STEPS) for s in request.steps):
            return Reason.NOT_PRIVATE
        if reason := self._policy.objection_to_roster(self._terms, request.roster):
            return reason
        return None if request.query is None else self._objection_to_query(request.query)

    def _objection_to_query(self, query: Query) -> Reason | None:
        if self._terms.budget is None:
            return Reason.TOO_LARGE if query.size > MOST_CELLS else None
        if not isinstance(query, PrivateQuery):
            return Reason.NOT_PRIVATE
        if query.size > _MOST_NOISY_CELLS:
            return Reason.TOO_LARGE
        require_bound(query.bound)
        return None if 0 < query.spend <= 1 + 1e-9 - self._spent else Reason.RUN_BUDGET

    def _add_noise(self, answer: np.ndarray, query: Query, n_banks: int) -> float:
        """Add this bank's share of the noise, and return the share of the budget that it cost."""
        if self._terms.budget is None or not isinstance(query, PrivateQuery):
            return 0.0
        deviation = query.sensitivity * self._terms.bank_noise(query.spend, n_banks)
        if deviation > _MOST_NOISE:
            raise RefusalError(self.bank, Reason.OVERFLOW)
        self._spent += query.spend
        answer += discrete_gaussian(query.size, deviation)
        return query.spend

    def _refuse_if(self, reason: Reason | None) -> None:
        if reason is not None:
            raise RefusalError(self.bank, reason)
