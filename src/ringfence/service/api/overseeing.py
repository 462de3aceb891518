"""The routes that tell how the service and its model are doing."""

import asyncio

import msgspec
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ringfence.models.record import Protection, Record, Round
from ringfence.service.api.common import Analyst, AnyHolder, TheService, documented, reply
from ringfence.service.provenance import Consortium
from ringfence.service.service import Service
from ringfence.service.store import artifacts
from ringfence.service.store.verification import Verification, anchor_of, verify
from ringfence.service.tally import Statistics, Volume

router = APIRouter(tags=["Overseeing"])


class Health(msgspec.Struct, frozen=True):
    status: str


class Bank(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    trained: bool  # it took part in the live model's training
    owner: bool  # the live model is its own
    set_aside: bool
    day: Volume | None


class Rounds(msgspec.Struct, frozen=True):
    rounds: tuple[Round, ...]
    convergence: artifacts.Convergence
    demo: Consortium | None


class Privacy(msgspec.Struct, frozen=True, kw_only=True):
    description: str
    protection: Protection | None = None
    owner: str | None = None  # a bank's own model is confidential, and no ε covers it
    demo: Consortium | None = None


def _record(service: Service) -> Record | None:
    model = service.state.release.live.decider.model
    return model.record if model else None


@router.get("/healthz", **documented(Health))
async def health(service: TheService) -> Response:
    """200 while decisions can be stored, else 503. It needs no key."""
    failing = service.journal.failing or service.journal.stalled
    return reply(Health("unavailable"), 503) if failing else reply(Health("ok"))


@router.get("/metrics", **documented(str, media="text/plain"))
async def metrics(service: TheService, _: AnyHolder) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/statistics", **documented(Statistics))
async def statistics(service: TheService, _: Analyst) -> Response:
    """Totals, and the last 24 hours by hour and by bank."""
    return reply(service.statistics())


@router.get("/v1/banks", **documented(list[Bank]))
async def banks(service: TheService, _: Analyst) -> Response:
    """The banks that trained the live model, and those whose payments came in the last 24 hours."""
    record, volumes = _record(service), service.statistics().banks
    trained = record.protection.banks if record else ()
    return reply(
        [
            Bank(
                name=name,
                trained=name in trained,
                owner=record is not None and name == record.owner,
                set_aside=record is not None and name in record.protection.set_aside,
                day=volumes.get(name),
            )
            for name in sorted({*trained, *volumes})
        ]
    )


@router.get("/v1/rounds", **documented(Rounds))
async def rounds(service: TheService, _: Analyst) -> Response:
    """The rounds of the live model's training."""
    record, version = _record(service), service.state.release.lineup.live.model
    curves = await service.state.database.read(lambda c: artifacts.convergence(c, version))
    return reply(Rounds(record.rounds if record else (), curves, service.consortium))


@router.get("/v1/privacy", **documented(Privacy))
async def privacy(service: TheService, _: Analyst) -> Response:
    """The protections that the live model's training had."""
    if (record := _record(service)) is None:
        return reply(Privacy(description="No model is live.", demo=service.consortium))
    return reply(
        Privacy(
            description=record.protection.describe(),
            protection=record.protection,
            owner=record.owner,
            demo=service.consortium,
        )
    )


@router.get("/v1/log/verification", **documented(Verification))
async def verify_log(service: TheService, _: Analyst, anchor: str | None = None) -> Response:
    """Check every seal of the log, and that it still holds the entry of an earlier `anchor`."""
    state = service.state
    anchors = filter(None, (anchor_of(state.head), anchor))
    return reply(await asyncio.to_thread(verify, state.database, state.vault, *anchors))
