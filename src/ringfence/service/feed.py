"""Messages for WebSocket readers. Publishing never waits: a reader that lags loses the oldest."""

import asyncio
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import msgspec

from ringfence.service import limits
from ringfence.service.problems import UnavailableError
from ringfence.service.scoring import with_fields
from ringfence.service.store.log import Stored, moment

TOPICS = ("decision", "alert", "label", "statistics", "round", "model")

_MESSAGES_BETWEEN_PAUSES = 128


class Reader:
    def __init__(self, topics: Collection[str]) -> None:
        self.topics = topics
        self._backlog: deque[str] = deque(maxlen=limits.READER_BACKLOG)
        self._dropped = self._taken = 0
        self._ready = asyncio.Event()

    def offer(self, message: str) -> None:
        self._dropped += len(self._backlog) == self._backlog.maxlen
        self._backlog.append(message)
        self._ready.set()

    async def take(self) -> str:
        self._taken += 1
        if self._taken % _MESSAGES_BETWEEN_PAUSES == 0:  # a long backlog must not hold up payments
            await asyncio.sleep(0)
        while not self._backlog:
            self._ready.clear()
            await self._ready.wait()
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            return msgspec.json.encode({"type": "dropped", "messages": dropped}).decode()
        return self._backlog.popleft()


class Feed:
    def __init__(self) -> None:
        self.readers: set[Reader] = set()

    @contextmanager
    def subscription(self, topics: Collection[str]) -> Iterator[Reader]:
        if len(self.readers) >= limits.READERS:
            raise UnavailableError(f"{limits.READERS} streams are open already. Close one.")
        self.readers.add(reader := Reader(topics))
        try:
            yield reader
        finally:
            self.readers.remove(reader)

    def publish(self, topic: str, content: object) -> None:
        self._offer(topic, msgspec.json.encode(content))

    def publish_decision(self, row: Stored, decision: bytes) -> None:
        if not self.readers:
            return
        document = with_fields(
            decision,
            id=row.id,
            decided_at=moment(row.at),
            bank=row.bank,
            account=row.account,
            counterparty=row.counterparty,
            amount=row.amount,
        )
        self._offer("decision", document)
        if row.action == "block_and_alert":
            self._offer("alert", document)

    def _offer(self, topic: str, document: bytes) -> None:
        if readers := [reader for reader in self.readers if topic in reader.topics]:
            message = with_fields(document, type=topic).decode()
            for reader in readers:
                reader.offer(message)
