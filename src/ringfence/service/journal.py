"""The one way to write to the store. Writers take turns, and state changes only with a commit."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

import msgspec
import sqlalchemy as sa

from ringfence.service import limits
from ringfence.service.keys import KeyChange
from ringfence.service.problems import UnavailableError
from ringfence.service.state import State
from ringfence.service.store import checkpoints, log
from ringfence.service.store.database import DuplicateError, cause_of

Result = TypeVar("Result")
Clock = Callable[[], int]  # microseconds since 1970

logger = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 200_000  # entries, which a start after a crash reads again
_QUICK_SECONDS = 0.02


def wall_clock() -> int:
    return time.time_ns() // 1000


def event(kind: str, actor: str, body: object, decision: int | None = None) -> log.Event:
    return log.Event(0, 0, kind, actor, decision, msgspec.json.encode(body).decode())


class Journal:
    def __init__(self, state: State, clock: Clock) -> None:
        self.state, self.clock = state, clock
        self.waiting = 0
        self.failing = False  # the last write failed, though it may have reached the disk
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._busy_since: float | None = None
        self._last_took = 0.0

    @property
    def stalled(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > limits.STALL_SECONDS

    def require_room(self, more: int = 1) -> None:
        if self.waiting + more > limits.QUEUE or self.stalled:
            raise UnavailableError(
                "More is arriving than can be stored. Send it again shortly, with the same id."
            )

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[State]:
        """The sole right to write, with a state that matches the store."""
        self.waiting += 1
        try:
            async with self._turn:
                if self.failing:
                    await self._perform(self.state.catch_up)
                    self.failing = False
                    logger.warning("The store works again.")
                yield self.state
        finally:
            self.waiting -= 1

    async def run(self, work: Callable[[sa.Connection], Result], *, brief: bool = False) -> Result:
        """One transaction, within a turn.

        On a quick local disk, handing `brief` work to a thread costs more than waiting for it.
        """

        def transaction() -> Result:
            with self.state.database.writing() as connection:
                return work(connection)

        inline = brief and self.state.database.is_local and self._last_took < _QUICK_SECONDS
        return await self._perform(transaction, inline=inline)

    async def append(
        self, entries: Sequence[log.Entry], also: Callable[[sa.Connection], object] | None = None
    ) -> None:
        """Seal and store entries of one type, within a turn."""

        def write(connection: sa.Connection) -> None:
            log.insert(connection, entries)
            if also is not None:
                also(connection)

        head = log.chain(entries, self.state.head, self.clock(), self.state.vault)
        await self.run(write, brief=True)
        self.state.head = head

    async def change_key(self, change: KeyChange, actor: str) -> None:
        """Within a turn."""
        await self.append([event("key", actor, change)])
        self.state.keys.apply(change)

    async def tend(self) -> None:
        """Find out whether the store works, even with no traffic, and checkpoint when it is due."""
        async with self.turn() as state:
            await self.run(log.last_seq)
        if state.saved is None or state.head.seq - state.saved >= _CHECKPOINT_EVERY:
            await self.checkpoint()

    async def checkpoint(self) -> None:
        async with self.turn() as state:
            seq, pack = state.head.seq, state.snapshot()
        data = await asyncio.to_thread(pack)
        async with self.turn():
            steps = await self.run(lambda c: checkpoints.steps_to_save(c, data, state.vault))
        for step in steps:
            await self._execute(step)
        state.saved = seq

    def close(self) -> None:
        self._thread.shutdown()
        self.state.database.close()

    async def _execute(self, statement: sa.Executable) -> None:
        async with self.turn():
            await self.run(lambda connection: connection.execute(statement))

    async def _perform(self, work: Callable[[], Result], *, inline: bool = False) -> Result:
        self._busy_since = started = time.monotonic()
        try:
            if inline:
                return work()
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except DuplicateError:
            raise
        except UnavailableError as error:
            if not self.failing:
                logger.error("The store failed, so requests get 503: %s", cause_of(error))
            self.failing = True
            raise
        except asyncio.CancelledError:  # the thread goes on, and may yet commit
            self.failing = True
            raise
        finally:
            self._busy_since, self._last_took = None, time.monotonic() - started
