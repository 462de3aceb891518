"""The simulated banks' payments and verdicts, on a clock that runs faster than a real one."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl
import sqlalchemy as sa

from ringfence.data.simulator import ROLES, simulate
from ringfence.service.problems import UnavailableError
from ringfence.service.reviews import Label, record_labels
from ringfence.service.service import Service
from ringfence.service.store.tables import decisions

_SECOND = 10**6
_ACTOR = "(simulator)"
_BACKFILL_STEP = 600 * _SECOND


@dataclass(frozen=True, kw_only=True)
class Script:
    payments_a_day: int = 15_000
    past_days: int = 8
    future_days: int = 16
    backfill_hours: float = 24  # decided at the start, so that the charts begin full
    payments_a_second: float = 15  # of real time
    label_delay: float = 2 * 3600  # simulated seconds
    labels_a_round: int = 30
    epsilon: float = 1.0
    cap: float = 8.0
    seed: int = 0


class Traffic:
    def __init__(self, script: Script) -> None:
        self.roles = msgspec.structs.replace(ROLES, label_delay=script.label_delay)
        self._script, now = script, datetime.now(UTC)
        days = script.past_days + script.future_days
        self._payments = simulate(
            n_payments=script.payments_a_day * days,
            days=days,
            seed=script.seed,
            end=now + timedelta(days=script.future_days),
        )
        self._times = self._payments["time"].dt.epoch("us").to_numpy()
        start = now.timestamp() - 3600 * script.backfill_hours
        self._next = int(self._times.searchsorted(start * _SECOND))
        self._present = int(self._times.searchsorted(now.timestamp() * _SECOND))
        self._awaited: deque[tuple[int, Label]] = deque()

    def clock(self) -> int:
        return int(self._times[self._next - 1])

    def so_far(self, verdicts: dict[str, int] | None = None) -> pl.DataFrame:
        """A label is known once the delay has passed, or earlier if there is a verdict."""
        label, past = pl.col("is_fraud"), self._payments.head(self._next)
        matured = pl.when(pl.col("time").dt.epoch("us") <= self._matured()).then(label)
        given = pl.col("payment_id").replace_strict(
            verdicts or {}, default=None, return_dtype=pl.Int8
        )
        return past.with_columns(pl.coalesce(given, matured).alias("is_fraud"))

    async def backfill(self, service: Service) -> None:
        """A batch is stored with one time, so none reaches across the end of an hour."""
        while self._next < self._present:
            end = (self._times[self._next] // _BACKFILL_STEP + 1) * _BACKFILL_STEP
            await self._send(service, int(self._times.searchsorted(end)) - self._next)

    async def stream(self, service: Service) -> None:
        while self._next < len(self._times):
            await asyncio.gather(
                self._send(service, 1), asyncio.sleep(1 / self._script.payments_a_second)
            )
        print("The simulation has ended. The service goes on.", flush=True)

    def _matured(self) -> int:
        return self.clock() - int(self._script.label_delay * _SECOND)

    async def _send(self, service: Service, count: int) -> None:
        rows = self._payments.slice(self._next, count)
        times = self._times[self._next : self._next + count].tolist()
        self._next += rows.height
        records = msgspec.to_builtins(rows.drop("is_fraud", "scenario").to_dicts())
        with suppress(UnavailableError):  # these payments are lost, as at a real bank
            futures = service.recorder.submit([service.accept(r, _ACTOR) for r in records])
            for time, is_fraud, future in zip(times, rows["is_fraud"], futures, strict=True):
                if isinstance(outcome := await future, bytes):
                    answer = msgspec.json.decode(outcome)
                    # Analysts judge what was flagged. Customers report the other frauds.
                    if is_fraud or answer["action"] != "approve":
                        self._awaited.append((time, Label(answer["id"], is_fraud)))
            await self._label(service)

    async def _label(self, service: Service) -> None:
        due = []
        while self._awaited and self._awaited[0][0] <= self._matured():
            due.append(self._awaited.popleft()[1])
        if due:  # a verdict that a person gave in the dashboard stands
            judged = await verdicts(service, decisions.c.id.in_([label.id for label in due]))
            await record_labels(service, [x for x in due if x.id not in judged], _ACTOR)


async def verdicts(service: Service, *conditions: sa.ColumnElement[bool]) -> dict[str, int]:
    query = sa.select(*decisions.c["id", "status"]).where(*conditions)
    rows = await service.state.database.read(
        lambda c: c.execute(query.where(decisions.c.status.in_(["fraud", "genuine"]))).all()
    )
    return {id: int(status == "fraud") for id, status in rows}
