"""Deciding stored payments again: as they were decided, or with a candidate."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import msgspec
import sqlalchemy as sa

from ringfence.decide.decision import Decision
from ringfence.errors import RingfenceError
from ringfence.service.releases import (
    Judge,
    Lineup,
    Pair,
    lineup_of,
    load_judge,
    require_same_parties,
    stored_history,
)
from ringfence.service.reviews import find_one
from ringfence.service.scoring import encode_decision
from ringfence.service.state import State
from ringfence.service.store import log
from ringfence.service.store.tables import decisions
from ringfence.service.tally import Agreement, Outcomes

_PAGE = 500
_ROWS_BETWEEN_PAUSES = 8


class Replay(msgspec.Struct, frozen=True):
    identical: bool  # in every field, to the last bit
    stored: dict[str, Any]
    replayed: dict[str, Any]


class Backtest(msgspec.Struct, kw_only=True):
    candidate: Pair
    decisions: int = 0
    agreement: Agreement = msgspec.field(default_factory=Agreement)
    as_decided: Outcomes = msgspec.field(default_factory=Outcomes)
    with_candidate: Outcomes = msgspec.field(default_factory=Outcomes)
    notes: list[str] = []

    def add(self, row: log.Stored, decision: Decision | None) -> None:
        self.decisions += 1
        self.agreement.add(row.action, decision.risk if decision else None)
        if decision is not None:
            self.as_decided.add(row.action, row.status)
            self.with_candidate.add(decision.action, row.status)


def replay(state: State, id: str) -> Replay:
    with state.database.reading() as connection:
        row = find_one(connection, state, id)
        lineup = lineup_of(connection, row)
        judge = load_judge(connection, lineup.live)
    again = encode_decision(_decide(state, judge, row, lineup), row.cards)
    stored, replayed = msgspec.json.decode(row.decision()), msgspec.json.decode(again)
    return Replay(stored == replayed, stored, replayed)


async def backtest(state: State, pair: Pair, limit: int) -> Backtest:
    """The latest decisions. It shares the event loop in small steps, so payments go first."""
    judge = await state.database.read(lambda connection: load_judge(connection, pair))
    require_same_parties(judge, state.release.live)
    result = Backtest(candidate=pair)
    if judge.roles.label_delay != state.release.live.roles.label_delay:
        result.notes.append(
            "The stored fraud rates of counterparties used another label delay than this model's. "
            "A shadow run uses its own."
        )
    async for row, lineup in _latest(state, limit):
        try:
            result.add(row, _decide(state, judge, row, lineup))
        except RingfenceError:
            result.add(row, None)
        if result.decisions % _ROWS_BETWEEN_PAUSES == 0:
            await asyncio.sleep(0)
    return result


def _decide(state: State, judge: Judge, row: log.Stored, lineup: Lineup) -> Decision:
    record = judge.agreed(state.cards.reveal(row.inputs, row.cards))
    return judge.decider.decide(record, stored_history(row, lineup))


async def _latest(state: State, limit: int) -> AsyncIterator[tuple[log.Stored, Lineup]]:
    before, lineups = state.head.seq + 1, dict[int, Lineup]()

    def page(connection: sa.Connection) -> list[log.Stored]:
        query = log.select_decisions.where(decisions.c.seq < before).limit(min(limit, _PAGE))
        rows = [log.Stored(*r) for r in connection.execute(query.order_by(decisions.c.seq.desc()))]
        for row in rows:
            if row.release not in lineups:
                lineups[row.release] = lineup_of(connection, row)
        return rows

    while limit and (rows := await state.database.read(page)):
        for row in rows:
            yield row, lineups[row.release]
        before, limit = rows[-1].seq, limit - len(rows)
