"""Changing what decides, with no pause: upload, swap, shadow and rollback."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from ringfence.decide.engines import Engines
from ringfence.models.model import Model
from ringfence.service.journal import event
from ringfence.service.problems import ConflictError
from ringfence.service.releases import (
    Lineup,
    Pair,
    Release,
    Version,
    id_field_of,
    load_release,
    require_same_parties,
)
from ringfence.service.service import Service
from ringfence.service.store import artifacts
from ringfence.service.store.database import Database
from ringfence.service.tally import Agreement

_ROLLBACKS_KEPT = 20


class Candidate(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What is left out stays as it is live. A null model means the engines alone."""

    model: Version | UnsetType | None = UNSET
    engines: Version | UnsetType = UNSET

    def over(self, live: Pair) -> Pair:
        return Pair(
            live.model if self.model is UNSET else self.model,
            live.engines if self.engines is UNSET else self.engines,
        )


class Serving(msgspec.Struct, frozen=True, kw_only=True):
    live: Pair
    shadow: Pair | None
    agreement: Agreement | None  # of the shadow with the live decisions
    rollback_to: Pair | None
    id_field: str | None


def serving(service: Service) -> Serving:
    lineup = service.state.release.lineup
    return Serving(
        live=lineup.live,
        shadow=lineup.shadow,
        agreement=service.state.tally.shadow,
        rollback_to=lineup.earlier[-1] if lineup.earlier else None,
        id_field=lineup.id_field,
    )


async def upload(
    service: Service, item: Model | Engines, convergence: artifacts.Convergence | None = None
) -> str:
    journal = service.journal
    journal.require_room()
    async with journal.turn():
        await journal.run(lambda c: artifacts.add(c, item, journal.clock(), convergence))
    return item.version


async def swap(service: Service, candidate: Candidate, actor: str) -> None:
    await _release(service, actor, lambda lineup: promoted(lineup, candidate.over(lineup.live)))


async def shadow(service: Service, candidate: Candidate | None, actor: str) -> None:
    def change(lineup: Lineup) -> Lineup:
        return replace(lineup, shadow=candidate.over(lineup.live) if candidate else None)

    await _release(service, actor, change)


async def roll_back(service: Service, actor: str) -> None:
    def change(lineup: Lineup) -> Lineup:
        if not lineup.earlier:
            raise ConflictError("Nothing was live before this. Swap to another version instead.")
        return replace(lineup, live=lineup.earlier[-1], earlier=lineup.earlier[:-1])

    await _release(service, actor, change)


def promoted(lineup: Lineup, pair: Pair) -> Lineup:
    if pair == lineup.live:
        return lineup
    earlier = (*lineup.earlier, lineup.live)[-_ROLLBACKS_KEPT:]
    in_shadow = None if pair == lineup.shadow else lineup.shadow
    return replace(lineup, live=pair, earlier=earlier, shadow=in_shadow)


def prepare(database: Database, lineup: Lineup) -> Release:
    """Load and warm a lineup. Its id field stays, or a retry would be decided a second time."""
    with database.reading() as connection:
        release = load_release(connection, lineup)
    id_field = lineup.id_field or id_field_of(release.live.decider.model)
    return release._replace(lineup=replace(lineup, id_field=id_field))


async def _release(service: Service, actor: str, change: Callable[[Lineup], Lineup]) -> None:
    before = service.state.release
    if (lineup := change(before.lineup)) == before.lineup:
        return
    # Loading is slow, so payments go on meanwhile.
    release = await asyncio.to_thread(prepare, service.state.database, lineup)
    for judge in filter(None, (release.live, release.shadow)):
        require_same_parties(judge, before.live)
    service.journal.require_room()
    async with service.journal.turn() as state:
        if state.release is not before:
            raise ConflictError("Someone else changed the release meanwhile. Look, and try again.")
        await service.journal.append([entry := event("release", actor, release.lineup)])
        state.go_live(release._replace(seq=entry.seq))
    service.feed.publish("model", serving(service))
