"""The running service's parts, joined."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ringfence.service.cards import Record
from ringfence.service.feed import Feed
from ringfence.service.journal import Clock, Journal
from ringfence.service.metrics import Metrics
from ringfence.service.payments import Payment, accept
from ringfence.service.problems import UnavailableError
from ringfence.service.provenance import Consortium
from ringfence.service.recorder import Recorder
from ringfence.service.state import State
from ringfence.service.tally import Statistics

logger = logging.getLogger(__name__)

_ENTRIES_WORTH_TIDYING = 200


class Service:
    def __init__(self, state: State, clock: Clock) -> None:
        self.state = state
        self.journal = Journal(state, clock)
        self.feed = Feed()
        self.metrics = Metrics(self.journal, self.feed)
        self.recorder = Recorder(self.journal, self.feed, self.metrics)
        self.consortium: Consortium | None = None  # only the demo trains while it serves

    def accept(self, record: Record, actor: str, idempotency_key: str | None = None) -> Payment:
        id_field = self.state.release.lineup.id_field
        return accept(record, id_field, idempotency_key, actor, self.state.cards)

    async def decide(self, payment: Payment) -> bytes:
        outcome = await self.recorder.submit([payment])[0]
        if isinstance(outcome, bytes):
            return outcome
        raise type(outcome)(*outcome.args)  # a copy, as a whole group may share one error

    def statistics(self) -> Statistics:
        return self.state.tally.statistics(
            max(self.journal.clock(), self.state.head.at),
            currency=self.state.release.live.decider.engines.settings.currency,
            simulated=self.consortium is not None,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = [asyncio.create_task(work()) for work in (self._report, self._tend, self._tidy)]
        try:
            yield
        finally:
            for chore in chores:
                await cancel(chore)
            with suppress(UnavailableError):  # the next start then reads more of the log
                if self.state.saved != self.state.head.seq:
                    await self.journal.checkpoint()

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(1)
            if any("statistics" in reader.topics for reader in self.feed.readers):
                self.feed.publish("statistics", self.statistics())

    async def _tidy(self) -> None:
        tidied = 0
        while self.state.database.is_local:
            await asyncio.sleep(0.25)
            if self.state.head.seq - tidied >= _ENTRIES_WORTH_TIDYING:
                tidied = self.state.head.seq
                with suppress(UnavailableError):  # the next write will find the same fault
                    await asyncio.to_thread(self.state.database.tidy)

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(1)
            try:
                await self.journal.tend()
            except UnavailableError:
                pass  # the journal has logged it
            except Exception:
                logger.exception("Could not check or checkpoint the store.")


async def cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
