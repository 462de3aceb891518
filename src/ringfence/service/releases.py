"""Which model and engine settings decide, and which run in their shadow."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from ringfence.data.history import NAMES, from_named
from ringfence.data.roles import Roles, fold
from ringfence.decide.decision import Decider
from ringfence.decide.engines import Engines
from ringfence.models.model import Model
from ringfence.service.parties import HISTORY_ROLES, following, history_roles, same_parties
from ringfence.service.problems import ConflictError
from ringfence.service.store import artifacts, log
from ringfence.service.store.tables import events

Version = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{12}$")]


class Pair(msgspec.Struct, frozen=True):
    """The versions of a model, if any, and of an engine file."""

    model: Version | None
    engines: Version


class Lineup(msgspec.Struct, frozen=True, kw_only=True):
    """The body of a release's event."""

    live: Pair
    shadow: Pair | None = None
    earlier: tuple[Pair, ...] = ()  # what a rollback returns to, the latest last
    launched: Pair  # what the command line last named
    id_field: str | None = None
    history_names: tuple[str, ...] = NAMES


class Judge(NamedTuple):
    """A pair, loaded and ready."""

    decider: Decider
    roles: Roles  # with which history is kept for it

    def agreed(self, record: Mapping[str, Any]) -> Mapping[str, Any]:
        """A payment is stored as it was sent. History and the decider take it in agreed terms."""
        return self.decider.mapping.apply_record(record)


class Release(NamedTuple):
    seq: int
    lineup: Lineup
    live: Judge
    shadow: Judge | None


def load_judge(connection: sa.Connection, pair: Pair) -> Judge:
    model = artifacts.model(connection, pair.model) if pair.model else None
    settings = artifacts.settings(connection, pair.engines)
    engines = Engines(following(model, settings) if model else settings)
    decider = Decider(engines, model)
    decider.decide({})  # compiles the model's kernels, so that no payment waits for that
    return Judge(decider, history_roles(engines, model))


def load_release(connection: sa.Connection, lineup: Lineup, seq: int = 0) -> Release:
    shadow = load_judge(connection, lineup.shadow) if lineup.shadow else None
    return Release(seq, lineup, load_judge(connection, lineup.live), shadow)


def read_lineup(connection: sa.Connection, seq: int | None = None) -> tuple[int, Lineup] | None:
    """The release event with this number, or else the latest."""
    latest = sa.select(sa.func.max(events.c.seq)).where(events.c.kind == "release")
    for event in log.events_where(connection, events.c.seq == (seq or latest.scalar_subquery())):
        return event.seq, msgspec.json.decode(event.body, type=Lineup)
    return None


def lineup_of(connection: sa.Connection, row: log.Stored) -> Lineup:
    if (found := read_lineup(connection, row.release)) is None:
        raise ConflictError("The log has lost this decision's release. Run `ringfence verify`.")
    return found[1]


def stored_history(row: log.Stored, lineup: Lineup) -> np.ndarray:
    values = np.frombuffer(row.history, "<f4").tolist()
    return from_named(dict(zip(lineup.history_names, values, strict=True)))


def require_same_parties(candidate: Judge, live: Judge) -> None:
    if not same_parties(candidate.roles, live.roles) or _sent(candidate) != _sent(live):
        raise ConflictError(
            "This reads the time, amount, account or counterparty from other fields than the "
            "running history does. Restart `ringfence serve` with it, which rebuilds history."
        )


def _sent(judge: Judge) -> list[str]:
    names = (getattr(judge.roles, role) or "" for role in HISTORY_ROLES)
    return [fold(judge.decider.mapping.own_name(name)) for name in names]


def id_field_of(model: Model | None) -> str | None:
    """As the bank names it."""
    name = model.schema.roles.id if model else None
    return model.mapping.own_name(name) if model and name else None
