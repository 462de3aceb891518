"""The log's entries, and the chain of seals that makes a change to any of them evident.

An entry's seal is the HMAC-SHA-256 of a MessagePack array: the seal before it, then its own columns
in the order below. `status` is left out, as it is checked against the labels.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
import zstandard

from ringfence.service.store.database import Database
from ringfence.service.store.tables import decisions, events
from ringfence.service.vault import Vault

Verdict = Literal["fraud", "genuine"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PAGE = 500


class Head(NamedTuple):
    """The latest entry."""

    seq: int = 0
    at: int = 0
    seal: bytes = b""


class Stored(msgspec.Struct, gc=False):
    """A row of `decisions`."""

    seq: int
    at: int
    id: str
    actor: str
    release: int
    risk: int
    action: str
    decided_by: str | None
    shadow_risk: int | None
    bank: str | None
    account: str | None
    counterparty: str | None
    amount: float | None
    inputs: str
    cards: bytes | None
    history: bytes
    answer: bytes
    status: str | None = None
    seal: bytes = b""

    def sealed_values(self) -> tuple[Any, ...]:
        return msgspec.structs.astuple(self)[:-2]

    def decision(self) -> bytes:
        return zstandard.decompress(self.answer)


class Event(msgspec.Struct, gc=False):
    """A row of `events`."""

    seq: int
    at: int
    kind: str
    actor: str
    decision: int | None
    body: str
    seal: bytes = b""

    def sealed_values(self) -> tuple[Any, ...]:
        return msgspec.structs.astuple(self)[:-1]


class Labelled(msgspec.Struct, frozen=True):
    """The body of a label's event."""

    verdict: Verdict
    was: str | None  # the status that it replaced
    note: str | None = None


Entry = Stored | Event

select_decisions = sa.select(*decisions.c[Stored.__struct_fields__])
select_events = sa.select(*events.c[Event.__struct_fields__])


def moment(at: int) -> datetime:
    return EPOCH + timedelta(microseconds=at)


def first_status(action: str) -> str | None:
    return None if action == "approve" else "open"


def seal_of(entry: Entry, previous: bytes, vault: Vault) -> bytes:
    return vault.mac("log", msgspec.msgpack.encode((previous, *entry.sealed_values())))


def chain(entries: Sequence[Entry], head: Head, at: int, vault: Vault) -> Head:
    """Number, date and seal new entries so that they follow `head`."""
    seq, at, seal = head.seq, max(at, head.at), head.seal
    for entry in entries:
        entry.seq = seq = seq + 1
        entry.at = at
        entry.seal = seal = seal_of(entry, seal, vault)
    return Head(seq, at, seal)


def insert(connection: sa.Connection, entries: Sequence[Entry]) -> None:
    """Entries of one type."""
    table = decisions if isinstance(entries[0], Stored) else events
    statement, parameters = _compiled_insert(table, connection.dialect)
    connection.exec_driver_sql(statement, list(map(parameters, entries)))


@lru_cache(maxsize=4)
def _compiled_insert(table: sa.Table, dialect: sa.Dialect) -> tuple[str, Callable[[Entry], Any]]:
    """Both drivers take these values as they are, so SQLAlchemy need not look at each of them."""
    compiled = table.insert().compile(dialect=dialect)
    order = compiled.positiontup
    return str(compiled), attrgetter(*order) if order else msgspec.structs.asdict


def find(connection: sa.Connection, column: str, values: Sequence[Any]) -> list[Stored]:
    """A page at a time, since SQLite before 3.32 takes only 999 parameters."""
    starts = range(0, len(values), _PAGE)
    conditions = (decisions.c[column].in_(values[start : start + _PAGE]) for start in starts)
    queries = map(select_decisions.where, conditions)
    return [Stored(*row) for query in queries for row in connection.execute(query)]


def events_where(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Event]:
    query = select_events.where(condition).order_by(events.c.seq)
    return [Event(*row) for row in connection.execute(query)]


def last_seq(connection: sa.Connection) -> int:
    latest = (sa.select(sa.func.max(table.c.seq)) for table in (decisions, events))
    return max(connection.scalar(query) or 0 for query in latest)


def seal_at(connection: sa.Connection, seq: int) -> bytes:
    """Empty if there is no such entry, as it is before the first."""
    seals = (sa.select(table.c.seal).where(table.c.seq == seq) for table in (decisions, events))
    return connection.scalar(sa.union_all(*seals)) or b""


def holds(connection: sa.Connection, seq: int, seal: bytes) -> bool:
    return seal_at(connection, seq) == seal


def pages(
    database: Database, query: sa.Select, after: int, until: int
) -> Iterator[Sequence[sa.Row]]:
    """The query's rows by `seq`. No transaction outlasts a page, so none holds back the writer."""
    seq = query.selected_columns.seq
    while True:
        with database.reading() as connection:
            page = query.where(seq > after, seq <= until).order_by(seq).limit(_PAGE)
            rows = connection.execute(page).all()
        if not rows:
            return
        yield rows
        after = rows[-1].seq


def entries(database: Database, after: int, until: int) -> Iterator[Entry]:
    def read(kind: type[Entry], query: sa.Select) -> Iterator[Entry]:
        return (kind(*row) for page in pages(database, query, after, until) for row in page)

    both = read(Stored, select_decisions), read(Event, select_events)
    return heapq.merge(*both, key=attrgetter("seq"))
