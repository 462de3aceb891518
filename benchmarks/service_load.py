"""A light load generator for `service.py`. A connection sends again once it has its answer."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import numpy as np

_length = re.compile(rb"content-length: (\d+)")


class Timings(NamedTuple):
    latencies: list[float]
    seconds: float

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def ms(self, percentile: float) -> float:
        return 1e3 * float(np.percentile(self.latencies, percentile))


class Load:
    """No payment is sent twice, so every request is a new decision."""

    def __init__(self, port: int, key: str, bodies: list[bytes]) -> None:
        self.port, self.sent, self._bodies = port, 0, bodies
        self._head = (
            f"POST /v1/decisions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
            "Content-Type: application/json\r\nContent-Length: "
        ).encode()

    async def run(
        self, connections: int, seconds: float, then: Callable[[float], Awaitable] | None = None
    ) -> Timings:
        """`then` is awaited after each answer, with the time at which its request was sent."""
        latencies, started = [], time.perf_counter()

        async def keep_sending() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            while (sent := time.perf_counter()) < started + seconds:
                await self._exchange(reader, writer)
                latencies.append(time.perf_counter() - sent)
                if then:
                    await then(sent)
            writer.close()

        senders = asyncio.gather(*(keep_sending() for _ in range(connections)))
        await asyncio.wait_for(senders, seconds + 30)
        return Timings(latencies, time.perf_counter() - started)

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self.sent == len(self._bodies):
            raise SystemExit("The payments ran out. Give fewer --seconds.")
        body, self.sent = self._bodies[self.sent], self.sent + 1
        writer.write(b"%b%d\r\n\r\n%b" % (self._head, len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(_length.search(head)[1]))
        if not head.startswith(b"HTTP/1.1 200"):
            raise SystemExit(f"A payment was refused: {answer.decode()}")
