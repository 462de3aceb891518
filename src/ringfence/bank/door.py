"""A bank's one way out. Every answer passes here: policy, noise, mask or seal, ledger."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec
import numpy as np

from ringfence.bank.holdings import RowSource
from ringfence.bank.policy import Policy
from ringfence.bank.refusals import Reason, RefusalError, only_codes
from ringfence.bank.registry import PRIVATE_STEPS, Request, decode_request, encode
from ringfence.federation.queries import MOST_CELLS, PrivateQuery, Query, Step
from ringfence.federation.terms import Terms
from ringfence.privacy.clipping import require_bound
from ringfence.privacy.keys import Identity, RunKey, SignedKey
from ringfence.privacy.ledger import Answered
from ringfence.privacy.masks import could_overflow, mask
from ringfence.privacy.noise import discrete_gaussian
from ringfence.privacy.sealing import seal

_LARGEST_REQUEST = 64 * 2**20
_MOST_NOISY_CELLS = 1 << 21
_MOST_NOISE = 2.0**50


class Journal(Protocol):
    """This bank's part of the ledger, for this run."""

    def record(self, answered: Answered) -> None: ...

    def recall(self, number: int) -> Answered | None: ...


class Door:
    """One bank's part in one run. The run's budget must be debited before it is opened."""

    def __init__(
        self,
        bank: str,
        terms: Terms,
        holdings: RowSource,
        *,
        policy: Policy,
        identity: Identity,
        journal: Journal,
        key: RunKey,
    ) -> None:
        self.bank, self._terms, self._holdings = bank, terms, holdings
        self._policy, self._journal, self._key = policy, journal, key
        self._refuse_if(policy.objection_to_run(terms))
        self._signed_terms = encode(terms)
        self.key = key.signed(bank, identity, self._signed_terms)
        self._secrets: dict[str, bytes] = {}
        self._seal_secret = b""
        # Entry n is a hash of all that the banks were told in common before request n.
        self._transcripts = [hashlib.sha256(self._signed_terms).digest()]
        self._spent = 0.0
        self._row_changes: list[type[Step]] = []
        self._in_step = True  # whether the rows' state is just what the transcript says

    def meet(
        self, keys: Sequence[SignedKey], identities: Mapping[str, bytes], coordinator: bytes
    ) -> None:
        """Agree on a secret with each other bank, if its key is signed by an identity we know."""
        for key in keys:
            known = key.bank in identities
            if not (known and key.is_signed_by(identities[key.bank], self._signed_terms)):
                raise RefusalError(self.bank, Reason.KEY)
        self._secrets = {k.bank: self._key.secret_with(k.key) for k in keys if k.bank != self.bank}
        self._seal_secret = self._key.secret_with(coordinator)

    def respond(self, message: bytes) -> bytes:
        """The answer to an encoded `Request`. One that was answered before gets the same bytes."""
        with only_codes(self.bank):
            if len(message) > _LARGEST_REQUEST:
                raise RefusalError(self.bank, Reason.TOO_LARGE)
            request = decode_request(message)
            if request.query is not None and request.query.singles_out:
                request = msgspec.structs.replace(request, sealed=True)
            if not 0 <= request.number < len(self._transcripts):
                raise RefusalError(self.bank, Reason.OUT_OF_ORDER)
            digest = hashlib.sha256(self._transcripts[request.number] + message).digest()
            answered = self._journal.recall(request.number)
            if answered is not None and (answered.digest != digest or answered.message is None):
                raise RefusalError(self.bank, Reason.OUT_OF_ORDER)
            if request.number == len(self._transcripts) - 1:
                answered = self._take_next(request, digest, answered)
            elif answered is None:
                raise RefusalError(self.bank, Reason.OUT_OF_ORDER)
            return answered.message or b""

    def _take_next(self, request: Request, digest: bytes, answered: Answered | None) -> Answered:
        """A failure here closes the door. Only an exact run can then be resumed.

        Steps may have been taken that the other banks never saw. Masks would still cancel, and a
        coordinator could use that to tell one bank's rows from the rest.
        """
        if not self._in_step:
            raise RefusalError(self.bank, Reason.OUT_OF_ORDER)
        self._in_step = False
        if answered is None:
            answered = self._answer(request, digest)
            self._journal.record(answered)
        else:  # the run was resumed, and the rows must catch up
            own = request.query.own_steps if request.query and answered.query else ()
            self._holdings.answer((*request.steps, *own), None)
        self._advance(request, digest, answered.spend)
        self._in_step = True
        return answered

    def _advance(self, request: Request, digest: bytes, spend: float) -> None:
        self._spent += spend
        self._row_changes += _row_changes(request)
        if request.sealed:  # each bank may have been asked its own query, but the steps are common
            digest = hashlib.sha256(self._transcripts[-1] + encode(request.steps)).digest()
        self._transcripts.append(digest)

    def _answer(self, request: Request, digest: bytes) -> Answered:
        query = request.query if self.bank in request.roster else None
        self._refuse_if(self._objection(request, query))
        roster = msgspec.json.encode(request.roster).decode()
        try:
            message, spend = self._message(request, query, digest)
        except Exception:
            # Whether it fails may depend on the rows, so it must not be tried again for free.
            # An entry that matches no request ends the run, even if it is joined again.
            if self._terms.budget is not None:
                self._journal.record(Answered(request.number, "", 0.0, b"", roster, 0))
            raise
        # With no query it is recorded all the same, or its number could be used again.
        name = "" if query is None else type(query).__name__
        return Answered(request.number, name, spend, digest, roster, len(message), message)

    def _message(self, request: Request, query: Query | None, digest: bytes) -> tuple[bytes, float]:
        """What leaves the bank, and the share of the budget that it costs."""
        answer = self._holdings.answer(request.steps, query)
        if query is None:
            return b"", 0.0
        if answer.shape != (query.size,):
            raise RefusalError(self.bank, Reason.MALFORMED)
        n_banks = 1 if request.sealed else len(request.roster)
        spend = self._add_noise(answer, query, n_banks)
        if could_overflow(answer, n_banks):
            raise RefusalError(self.bank, Reason.OVERFLOW)
        if request.sealed:
            return seal(answer.tobytes(), self._seal_secret, encode(request.number)), spend
        # The digest covers the roster and every request so far. If the coordinator tells two
        # banks different things, to isolate one of them, their masks no longer cancel.
        secrets = {bank: self._secrets[bank] for bank in request.roster if bank != self.bank}
        return mask(answer, self.bank, secrets, digest).tobytes(), spend

    def _objection(self, request: Request, query: Query | None) -> Reason | None:
        steps = (*request.steps, *(query.own_steps if query else ()))
        if self._terms.budget and not all(isinstance(step, PRIVATE_STEPS) for step in steps):
            return Reason.NOT_PRIVATE
        # One sample after another could narrow the rows down to a chosen one.
        if len(changes := self._row_changes + _row_changes(request)) > len(set(changes)):
            return Reason.MALFORMED
        if any(step.shows_peers for step in steps) and not self._policy.allow_model_to_peers:
            return Reason.PEERS
        if query is None:
            return None
        return self._policy.objection_to_answer(
            self._terms, request.roster, sealed=request.sealed
        ) or self._objection_to_query(query)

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
        """Add this bank's share of the noise, and return the share of the budget that it costs."""
        if self._terms.budget is None or not isinstance(query, PrivateQuery):
            return 0.0
        deviation = query.sensitivity * self._terms.bank_noise(query.spend, n_banks)
        if deviation > _MOST_NOISE:
            raise RefusalError(self.bank, Reason.OVERFLOW)
        answer += discrete_gaussian(query.size, deviation)
        return query.spend

    def _refuse_if(self, reason: Reason | None) -> None:
        if reason is not None:
            raise RefusalError(self.bank, reason)


def _row_changes(request: Request) -> list[type[Step]]:
    return [type(step) for step in request.steps if step.changes_rows]
