"""Deciding payments in groups, so that one write to the disk serves all who wait."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from ringfence.errors import RingfenceError
from ringfence.service.feed import Feed
from ringfence.service.journal import Journal
from ringfence.service.metrics import Metrics
from ringfence.service.payments import Payment
from ringfence.service.problems import ConflictError, InternalError, UnavailableError
from ringfence.service.scoring import Decided, Scorer, with_fields
from ringfence.service.store import log
from ringfence.service.store.database import DuplicateError

Outcome = bytes | RingfenceError  # the answer's JSON, or why there is none

logger = logging.getLogger(__name__)

_LARGEST_GROUP = 128


class Recorder:
    def __init__(self, journal: Journal, feed: Feed, metrics: Metrics) -> None:
        self._journal, self._state = journal, journal.state
        self._feed, self._metrics = feed, metrics
        self._scorer = Scorer(self._state.release, self._state.history)
        self._queue: deque[tuple[Payment, asyncio.Future[Outcome]]] = deque()
        self._pump: asyncio.Task[None] | None = None

    def submit(self, payments: Sequence[Payment]) -> list[asyncio.Future[Outcome]]:
        """Each future is set once its decision is on disk."""
        self._journal.require_room(len(payments))
        self._journal.waiting += len(payments)
        loop = asyncio.get_running_loop()
        futures = [loop.create_future() for _ in payments]
        self._queue.extend(zip(payments, futures, strict=True))
        if self._pump is None or self._pump.done():
            # A task of its own, so that no client's going away can interrupt a commit.
            self._pump = loop.create_task(self._drain())
        return futures

    async def _drain(self) -> None:
        while self._queue:
            group = [self._queue.popleft() for _ in range(min(len(self._queue), _LARGEST_GROUP))]
            outcomes = await self._outcomes([payment for payment, _ in group])
            self._journal.waiting -= len(group)
            for (_, future), outcome in zip(group, outcomes, strict=True):
                if not future.done():
                    future.set_result(outcome)
            await asyncio.sleep(0)  # these answers leave before the next group is scored

    async def _outcomes(self, payments: list[Payment]) -> Sequence[Outcome]:
        try:
            async with self._journal.turn():
                return await self._decide_once_each(payments)
        except UnavailableError as error:
            return [error] * len(payments)
        except Exception as error:  # a bug must leave no one waiting
            return [_unexpected(error)] * len(payments)

    async def _decide_once_each(self, payments: list[Payment]) -> list[Outcome]:
        """Repeats are rare, so ids are looked up only after the unique index has refused one."""
        try:
            return await self._decide(payments, {})
        except DuplicateError:
            ids = [payment.id for payment in payments]
            rows = await self._journal.run(lambda connection: log.find(connection, "id", ids))
            if not rows:  # then it was a `seq`, which someone else has written
                self._journal.failing = True
                raise
            return await self._decide(payments, {row.id: (row, row.decision()) for row in rows})

    async def _decide(self, payments: list[Payment], known: Mapping[str, Decided]) -> list[Outcome]:
        state = self._state
        if self._scorer.release is not state.release or self._scorer.history is not state.history:
            self._scorer = Scorer(state.release, state.history)
        mark = state.history.mark()
        try:
            results = self._score(payments, known)
            decided = (result for result in results if isinstance(result, tuple))
            fresh = {row.id: (row, text) for row, text in decided if row.id not in known}.values()
            if fresh:
                await self._journal.append([row for row, _ in fresh])
        except BaseException:
            state.history.undo(mark)
            raise
        for row, decision in fresh:
            state.tally.add(row)
            self._metrics.decisions[row.action].inc()
            self._feed.publish_decision(row, decision)
        return [
            result if isinstance(result, RingfenceError) else answer(payment.sent_id, *result)
            for payment, result in zip(payments, results, strict=True)
        ]

    def _score(
        self, payments: list[Payment], known: Mapping[str, Decided]
    ) -> Sequence[Decided | RingfenceError]:
        """All together or, if one is a repeat or is refused, one by one."""
        if not known and len({payment.id for payment in payments}) == len(payments):
            with suppress(Exception):
                return self._scorer.score(payments)
        firsts = dict(known)
        return [self._score_one(payment, firsts) for payment in payments]

    def _score_one(self, payment: Payment, firsts: dict[str, Decided]) -> Decided | RingfenceError:
        if first := firsts.get(payment.id):
            if msgspec.json.decode(first[0].inputs) == payment.masked:
                return first
            return ConflictError(
                "This id was already decided with other content. Give each payment its own id."
            )
        try:
            (firsts[payment.id],) = self._scorer.score([payment])
        except RingfenceError as error:
            return error
        except Exception as error:  # one payment must not fail its whole group
            return _unexpected(error)
        return firsts[payment.id]


def answer(id: str, row: log.Stored, decision: bytes) -> bytes:
    return with_fields(decision, id=id, decided_at=log.moment(row.at))


def _unexpected(error: Exception) -> RingfenceError:
    logger.error("Could not decide a payment.", exc_info=error)
    return InternalError("Ringfence failed on this payment. The server's log has the cause.")
