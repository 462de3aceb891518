"""Finding decisions, newest first, in a time that does not grow with the store."""

from datetime import UTC, datetime, timedelta

import msgspec
import sqlalchemy as sa

from ringfence.service.store import log
from ringfence.service.store.tables import decisions

# One index is walked: that of the first of these filters that is given.
_MOST_SELECTIVE_FIRST = ("id", "account", "counterparty", "status", "action", "bank")
_ROWS_WALKED = 3000


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    decided_at: datetime
    risk: int
    action: str
    decided_by: str | None
    status: str | None
    bank: str | None
    account: str | None
    counterparty: str | None
    amount: float | None
    reasons: list[str]


class Page(msgspec.Struct, frozen=True):
    """Pass `next` as `before` to go on. A page may be short, even empty, before the end."""

    decisions: list[Summary]
    next: int | None


class _Reasons(msgspec.Struct):
    reasons: list[str]


def search(
    connection: sa.Connection,
    equal: dict[str, str],
    *,
    min_risk: int = 0,
    since: datetime | None = None,
    until: datetime | None = None,
    before: int | None = None,
    limit: int = 50,
) -> Page:
    """Decisions whose columns have the `equal` values."""
    seq = decisions.c.seq
    walk = [decisions.c[n] == equal[n] for n in _MOST_SELECTIVE_FIRST if n in equal][:1]
    if before is not None:
        walk.append(seq < before)
    if since is not None:
        walk.append(seq >= _first_from(connection, since))
    if until is not None:
        walk.append(seq < _first_from(connection, until))
    filtered = len(equal) > 1 or min_risk > 0
    length = _ROWS_WALKED if filtered else limit
    newest = sa.select(seq).where(*walk).order_by(seq.desc())
    walked = newest.add_columns(*decisions.c[("risk", *equal)]).limit(length).subquery()
    wanted = [walked.c.risk >= min_risk, *(walked.c[n] == value for n, value in equal.items())]
    query = sa.select(walked.c.seq).where(*wanted).order_by(walked.c.seq.desc()).limit(limit)
    found = connection.scalars(query).all()
    following = (
        found[-1] if len(found) == limit else connection.scalar(newest.offset(length - 1).limit(1))
    )
    rows = sorted(log.find(connection, "seq", found), key=lambda row: -row.seq)
    return Page([_summary(row) for row in rows], following)


def _first_from(connection: sa.Connection, time: datetime) -> int:
    at = (time.replace(tzinfo=time.tzinfo or UTC) - log.EPOCH) // timedelta(microseconds=1)
    query = sa.select(decisions.c.seq).where(decisions.c.at >= at)
    return connection.scalar(query.order_by(*decisions.c["at", "seq"]).limit(1)) or 2**62


def _summary(row: log.Stored) -> Summary:
    shared = {n: getattr(row, n) for n in Summary.__struct_fields__ if hasattr(row, n)}
    reasons = msgspec.json.decode(row.decision(), type=_Reasons).reasons
    return Summary(**shared, decided_at=log.moment(row.at), reasons=reasons)
