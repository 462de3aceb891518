"""Checking that nothing in the log was changed, removed or added."""

import msgspec
import sqlalchemy as sa

from ringfence.errors import RingfenceError
from ringfence.service.store import log
from ringfence.service.store.database import Database
from ringfence.service.store.tables import decisions, events
from ringfence.service.vault import Vault


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    intact: bool
    entries: int  # found to be right
    anchor: str  # names the last of them. Kept elsewhere, it shows later that the end was not cut
    fault: str | None


def anchor_of(head: log.Head) -> str:
    return f"{head.seq}:{head.seal.hex()}"


def verify(database: Database, vault: Vault, *anchors: str) -> Verification:
    with database.reading() as connection:
        until = log.last_seq(connection)
        lost = [seq for seq, seal in map(_parse, anchors) if not log.holds(connection, seq, seal)]
    head, fault = _follow_chain(database, vault, until)
    if fault is None and lost:
        fault = f"Entry {lost[0]} is gone or differs from its anchor: the log's end was cut off."
    fault = fault or _wrong_status(database, until)
    return Verification(intact=not fault, entries=head.seq, anchor=anchor_of(head), fault=fault)


def _parse(anchor: str) -> tuple[int, bytes]:
    seq, _, seal = anchor.partition(":")
    try:
        if 0 <= int(seq) < 2**63:
            return int(seq), bytes.fromhex(seal)
    except ValueError:
        pass
    raise RingfenceError("That is no anchor. Give the one from an earlier check, as it was shown.")


def _follow_chain(database: Database, vault: Vault, until: int) -> tuple[log.Head, str | None]:
    head = log.Head()
    for entry in log.entries(database, -(2**63), until):
        if entry.seq > head.seq + 1:
            return head, f"Entry {head.seq + 1} was removed."
        if entry.seal != log.seal_of(entry, head.seal, vault):
            return head, f"Entry {entry.seq} was changed or added."
        head = log.Head(entry.seq, entry.at, entry.seal)
    return head, None


def _wrong_status(database: Database, until: int) -> str | None:
    latest_label = (
        sa.select(events.c.body)
        .where(events.c.decision == decisions.c.seq)
        .order_by(events.c.seq.desc())
        .limit(1)
    )
    query = sa.select(*decisions.c["seq", "action", "status"], latest_label.scalar_subquery())
    for page in log.pages(database, query, 0, until):
        for seq, action, status, label in page:
            verdict = label and msgspec.json.decode(label, type=log.Labelled).verdict
            if status != (verdict or log.first_status(action)):
                return f"The status of entry {seq} was changed: it is not what its labels say."
    return None
