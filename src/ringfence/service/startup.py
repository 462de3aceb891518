"""Opening a store and going on from where it was left."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ringfence.data.columns import blaming
from ringfence.data.formats.reading import read_table
from ringfence.data.history import NAMES, History
from ringfence.decide.engines import Engines
from ringfence.models.model import Model
from ringfence.service import keys, rollout
from ringfence.service.earlier import Earlier
from ringfence.service.journal import Clock, event, wall_clock
from ringfence.service.keys import ADMINISTRATOR, Holder, Keyring
from ringfence.service.parties import same_parties
from ringfence.service.releases import (
    Judge,
    Lineup,
    Pair,
    Release,
    id_field_of,
    read_lineup,
)
from ringfence.service.service import Service
from ringfence.service.state import State
from ringfence.service.store import artifacts
from ringfence.service.store.database import Database

_ACTOR = "(command line)"


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What the command line named."""

    db: str
    model: Model | None = None
    convergence: artifacts.Convergence | None = None
    engines: Engines | None = None
    history: Path | None = None
    id_field: str | None = None
    clock: Clock = wall_clock


async def open_service(launch: Launch) -> Service:
    database = Database(launch.db)
    try:
        service = Service(_restore(database, launch), launch.clock)
        await _record_release(service)
    except BaseException:
        database.close()
        raise
    return service


async def first_key(service: Service) -> str | None:
    """A new administrator's key, if there is none."""
    async with service.journal.turn() as state:
        if any(holder.role == "administrator" for holder in state.keys.holders.values()):
            return None
        key, change = state.keys.issue(Holder(ADMINISTRATOR, "administrator"))
        await service.journal.change_key(change, _ACTOR)
        return key


def _restore(database: Database, launch: Launch) -> State:
    vault = database.open()
    release = _choose_release(database, launch)
    keyring = Keyring(vault, os.fsencode(os.environ.get(keys.VARIABLE, "").strip()))
    state = State(database, vault, keyring, release, History(release.live.roles))
    earlier = None
    if launch.history is not None:
        frame = read_table(launch.history)
        with blaming(launch.history):
            frame = release.live.decider.mapping.apply(frame)
            earlier = Earlier(frame, release.live.roles, release.live.decider.model)
    state.restore(earlier)
    _warm(release.live)
    return state


def _choose_release(database: Database, launch: Launch) -> Release:
    """A swap outlasts a restart. The command line wins only where it names something new."""
    with database.writing() as connection:
        seq, stored = read_lineup(connection) or (0, None)
        engines = launch.engines or (None if stored else Engines.load())
        for item, convergence in ((launch.model, launch.convergence), (engines, None)):
            if item is not None:
                artifacts.add(connection, item, launch.clock(), convergence)
    named = {"model": launch.model, "engines": engines}
    versions = {part: item.version for part, item in named.items() if item is not None}
    id_field = launch.id_field
    if stored is None:
        pair = Pair(versions.get("model"), versions["engines"])
        lineup = Lineup(live=pair, launched=pair)
    else:
        new = {part: v for part, v in versions.items() if v != getattr(stored.launched, part)}
        lineup = rollout.promoted(stored, replace(stored.live, **new))
        lineup = replace(lineup, launched=replace(stored.launched, **new), history_names=NAMES)
        of_new_model = id_field_of(launch.model) if "model" in new else None
        id_field = id_field or of_new_model or stored.id_field
    release = rollout.prepare(database, replace(lineup, id_field=id_field))
    if release.shadow and not same_parties(release.shadow.roles, release.live.roles):
        release = release._replace(lineup=replace(release.lineup, shadow=None), shadow=None)
    return release._replace(seq=seq)


async def _record_release(service: Service) -> None:
    journal = service.journal
    async with journal.turn() as state:
        if await journal.run(read_lineup) != (state.release.seq, state.release.lineup):
            await journal.append([entry := event("release", _ACTOR, state.release.lineup)])
            state.go_live(state.release._replace(seq=entry.seq))
    await journal.tend()  # a history file is in the store before the first payment is


def _warm(judge: Judge) -> None:
    """Compile the history's kernels before the port opens."""
    scratch, roles = History(judge.roles), judge.roles
    record = {name: 1.0 for role, name in roles.columns().items() if role != "label"}
    for _ in range(2):
        scratch.observe(record)
        scratch.label(record, True)
