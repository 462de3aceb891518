"""From a payment to its decision, in the form that is stored and in the form that is answered."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import zstandard

from ringfence.data.history import History
from ringfence.data.records import FieldReader
from ringfence.data.values import VALUE_READERS, WrongTypeError
from ringfence.decide.decision import Decision
from ringfence.errors import RingfenceError
from ringfence.service.cards import Record, without_long_numbers
from ringfence.service.payments import Payment, searchable
from ringfence.service.releases import Release
from ringfence.service.store.log import Stored, first_status

Decided = tuple[Stored, bytes]  # the row, and the decision's JSON

_encode = msgspec.json.Encoder().encode


class Answer(Decision, frozen=True, kw_only=True):
    """A decision, as the API gives it."""

    id: str
    decided_at: datetime


class Scorer:
    """Scores under one release. Use it from one thread."""

    def __init__(self, release: Release, history: History) -> None:
        self.release, self.history = release, history
        self._shadow_history = history.with_roles(release.shadow.roles) if release.shadow else None
        self._compress = zstandard.ZstdCompressor(level=1).compress
        roles = release.live.roles
        names = ("bank", roles.account, roles.counterparty)
        self._describe = FieldReader([*((n, searchable) for n in names), (roles.amount, _amount)])

    def score(self, payments: Sequence[Payment]) -> list[Decided]:
        """Decide them in order and add them to history: all of them or, on an error, none.

        Each step is taken for all payments before the next, so its code stays in the CPU's cache.
        """
        sent = [payment.record for payment in payments]
        mark, records = self.history.mark(), list(map(self.release.live.agreed, sent))
        try:
            observed = list(
                zip(map(self._shadow_risk, sent), map(self.history.observe, records), strict=True)
            )
            decisions = self.release.live.decider.decide_many(records, [v for _, v in observed])
            texts = list(map(encode_decision, decisions, [payment.cards for payment in payments]))
            answers = list(map(self._compress, texts))
            rows = map(self._row, payments, decisions, answers, observed)
            return list(zip(rows, texts, strict=True))
        except Exception:
            self.history.undo(mark)
            raise

    def _row(
        self,
        payment: Payment,
        decision: Decision,
        answer: bytes,
        observed: tuple[int | None, np.ndarray],
    ) -> Stored:
        shadow_risk, values = observed
        bank, account, counterparty, amount = [
            value if value == value else None
            for value in self._describe(self.release.live.agreed(payment.masked))
        ]
        return Stored(
            seq=0,
            at=0,
            id=payment.id,
            actor=payment.actor,
            release=self.release.seq,
            risk=decision.risk,
            action=decision.action,
            decided_by=decision.decided_by,
            shadow_risk=shadow_risk,
            bank=bank,
            account=account,
            counterparty=counterparty,
            amount=amount,
            inputs=_encode(payment.masked).decode(),
            cards=payment.cards,
            history=np.asarray(values, "<f4").tobytes(),
            answer=answer,
            status=first_status(decision.action),
        )

    def _shadow_risk(self, record: Record) -> int | None:
        if self.release.shadow is None or self._shadow_history is None:
            return None
        try:
            agreed = self.release.shadow.agreed(record)
            return self.release.shadow.decider.decide(
                agreed, self._shadow_history.peek(agreed)
            ).risk
        except RingfenceError:  # what a shadow cannot read must not fail the payment
            return None


def encode_decision(decision: Decision, cards: bytes | None) -> bytes:
    text = _encode(decision)
    return without_long_numbers(text) if cards else text


def with_fields(document: bytes, **fields: Any) -> bytes:
    """A JSON object with more fields in front, without the cost of decoding it."""
    return b"%b,%b" % (_encode(fields)[:-1], document[1:])


def _amount(value: Any) -> float:
    try:
        return VALUE_READERS["number"](value)
    except WrongTypeError:  # a token, where the amount looked like a card number
        return math.nan
