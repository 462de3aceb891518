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
from ringfence.decide.facts import Facts
from ringfence.decide.settings import Settings
from ringfence.models.model import Model
from ringfence.service.problems import ConflictError
from ringfence.service.store import artifacts, log
from ringfence.service.store.tables import events

Version = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{12}$")]

_HISTORY_ROLES = ("time", "amount", "account", "counterparty")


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
    engines = Engines(_following(model, settings) if model else settings)
    decider = Decider(engines, model)
    decider.decide({})  # compiles the model's kernels, so that no payment waits for that
    return Judge(decider, _history_roles(engines, model))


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


def same_parties(first: Roles, second: Roles) -> bool:
    """Whether history that was kept with one set of roles also serves the other."""
    return first.time_unit == second.time_unit and all(
        fold(getattr(first, role) or "") == fold(getattr(second, role) or "")
        for role in _HISTORY_ROLES
    )


def require_same_parties(candidate: Judge, live: Judge) -> None:
    if not same_parties(candidate.roles, live.roles) or _sent(candidate) != _sent(live):
        raise ConflictError(
            "This reads the time, amount, account or counterparty from other fields than the "
            "running history does. Restart `ringfence serve` with it, which rebuilds history."
        )


def _sent(judge: Judge) -> list[str]:
    names = (getattr(judge.roles, role) or "" for role in _HISTORY_ROLES)
    return [fold(judge.decider.mapping.own_name(name)) for name in names]


def id_field_of(model: Model | None) -> str | None:
    """As the bank names it."""
    name = model.schema.roles.id if model else None
    return model.mapping.own_name(name) if model and name else None


def _following(model: Model, settings: Settings) -> Settings:
    """Where the engine file keeps a default name, the engines read the model's column."""
    roles = model.schema.roles
    fields = {field: model.mapping.agreed_name(name) for field, name in settings.fields.items()}
    for role in _HISTORY_ROLES:
        name, taken = getattr(roles, role), {fold(name) for name in fields.values()}
        if name and fields[role] == role and fold(name) not in taken:
            fields[role] = name
    # A column of categories, such as bands of income, is not the number that engines mean.
    categories = {fold(f.name) for f in model.schema.features if f.kind == "category"}
    categories -= set(map(fold, roles.intervals))
    for field, kind in Facts.__annotations__.items():
        if kind is float and field in fields and fold(fields[field]) in categories:
            fields[field] += " (as a number)"
    same_clock = roles.time is not None and fold(roles.time) == fold(fields["time"])
    unit = roles.time_unit if same_clock else settings.time_unit
    return msgspec.structs.replace(settings, fields=fields, time_unit=unit)


def _history_roles(engines: Engines, model: Model | None) -> Roles:
    """The model's, so that it scores as it does on a file. The engines' fill the gaps."""
    own = model.schema.roles if model else Roles()
    names = {role: name for role in _HISTORY_ROLES if (name := getattr(own, role))}
    taken = {fold(name) for name in names.values()}
    spare = {
        role: name for role, name in engines.roles.columns().items() if fold(name) not in taken
    }
    return msgspec.structs.replace(
        Roles(),
        **(spare | names),
        label="(verdict)",  # verdicts come through the API, never in a payment
        label_delay=own.label_delay,
        time_unit=own.time_unit if own.time else engines.roles.time_unit,
    )
