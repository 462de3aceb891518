"""Verdicts on decisions, and all that is known of one decision."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import msgspec
import sqlalchemy as sa

from ringfence.data.history import to_named
from ringfence.service import limits
from ringfence.service.cards import Record
from ringfence.service.journal import event
from ringfence.service.payments import as_name
from ringfence.service.problems import NotFoundError
from ringfence.service.releases import lineup_of, stored_history
from ringfence.service.scoring import Answer
from ringfence.service.service import Service
from ringfence.service.state import State
from ringfence.service.store import log
from ringfence.service.store.tables import decisions, events

_set_status = decisions.update().where(decisions.c.seq == sa.bindparam("labelled"))


class Label(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: Annotated[str, msgspec.Meta(max_length=4 * limits.NAME_CHARACTERS)] | int | float
    label: bool | Annotated[float, msgspec.Meta(ge=0, le=1, multiple_of=1)] | log.Verdict
    note: Annotated[str, msgspec.Meta(max_length=2000)] | None = None

    @property
    def verdict(self) -> log.Verdict:
        return "fraud" if self.label in (1, "fraud") else "genuine"


class GivenLabel(log.Labelled, frozen=True, kw_only=True):
    by: str
    at: datetime


class Case(Answer, frozen=True, kw_only=True):
    """A decision, with what it was made from and what became of it."""

    status: str | None
    inputs: Record  # with tokens for card numbers
    history: dict[str, float]
    shadow_risk: int | None
    labels: list[GivenLabel]


def find_one(connection: sa.Connection, state: State, id: str) -> log.Stored:
    for row in log.find(connection, "id", [_stored_id(state, id)]):
        return row
    raise NotFoundError("No decision has this id. Check it, or send the payment again.")


def case(state: State, id: str) -> Case:
    with state.database.reading() as connection:
        row = find_one(connection, state, id)
        history = stored_history(row, lineup_of(connection, row))
        given = log.events_where(connection, events.c.decision == row.seq)
    decode = msgspec.json.decode
    return Case(
        **decode(row.decision()),
        id=id,
        decided_at=log.moment(row.at),
        status=row.status,
        inputs=decode(row.inputs),
        history=to_named(history),
        shadow_risk=row.shadow_risk,
        labels=[GivenLabel(**decode(e.body), by=e.actor, at=log.moment(e.at)) for e in given],
    )


async def record_labels(service: Service, labels: Sequence[Label], actor: str) -> int:
    """Store all of the labels or none, and count those that changed something."""
    journal = service.journal
    journal.require_room()
    async with journal.turn() as state:
        ids = [_stored_id(state, as_name(label.id)) for label in labels]
        rows = {row.id: row for row in await journal.run(lambda c: log.find(c, "id", ids))}
        changes = []
        for number, (id, label) in enumerate(zip(ids, labels, strict=True), 1):
            if (row := rows.get(id)) is None:
                raise NotFoundError(f"No decision has the id of label {number}. None was stored.")
            if row.status != label.verdict or label.note:
                note = label.note and state.cards.mask(label.note)
                changes.append((row, log.Labelled(label.verdict, row.status, note)))
                row.status = label.verdict
        if changes:
            statuses = [{"labelled": row.seq, "status": row.status} for row, _ in changes]
            entries = [event("label", actor, change, row.seq) for row, change in changes]
            await journal.append(entries, also=lambda c: c.execute(_set_status, statuses))
        for row, change in changes:
            state.label(row, change)
            service.feed.publish("label", {"id": row.id, "verdict": change.verdict})
    return len(changes)


def _stored_id(state: State, id: str) -> str:
    return state.cards.mask(id).replace("\0", "\n")  # no id has either, and PostgreSQL takes no NUL
