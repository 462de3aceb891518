"""The routes that test and change what decides."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response

from ringfence.data.formats.decoding import decode
from ringfence.decide.engines import Engines
from ringfence.errors import RingfenceError
from ringfence.models.file import LARGEST_FILE
from ringfence.models.model import Model
from ringfence.service import limits, replay, rollout
from ringfence.service.api.common import (
    Administrator,
    Analyst,
    TheService,
    documented,
    read_body,
    read_json,
    reply,
)
from ringfence.service.rollout import Candidate, Serving
from ringfence.service.store import artifacts

router = APIRouter(prefix="/v1", tags=["Releasing"])


class Uploaded(msgspec.Struct, frozen=True):
    version: str


@router.get("/files", **documented(list[artifacts.Artifact]))
async def list_files(service: TheService, _: Analyst) -> Response:
    """The stored models and engine files, newest first."""
    return reply(await service.state.database.read(artifacts.listing))


@router.post("/files/models", **documented(Uploaded, bytes, media="application/octet-stream"))
async def upload_model(request: Request, service: TheService, _: Administrator) -> Response:
    """Check and store a .model file. It does not go live."""
    data = await read_body(request.receive, LARGEST_FILE)
    model = await asyncio.to_thread(Model.from_bytes, data)
    return reply(Uploaded(await rollout.upload(service, model)))


@router.post("/files/engines", **documented(Uploaded, str, media="text/plain"))
async def upload_engines(request: Request, service: TheService, _: Administrator) -> Response:
    """Check and store an engine file. It does not go live."""
    text, garbled = decode(await read_body(request.receive))
    if garbled or not text:
        raise RingfenceError("The body is empty, or is not text. Send the engine file as the body.")
    return reply(Uploaded(await rollout.upload(service, Engines.from_toml(text))))


@router.post("/backtests", **documented(replay.Backtest, Candidate))
async def backtest(
    request: Request,
    service: TheService,
    _: Analyst,
    limit: Annotated[int, Query(ge=1, le=limits.BACKTEST_ROWS)] = 10_000,
) -> Response:
    """How a candidate would have decided the latest stored payments."""
    pair = (await read_json(request, Candidate)).over(service.state.release.lineup.live)
    return reply(await replay.backtest(service.state, pair, limit))


@router.get("/release", **documented(Serving))
async def get_release(service: TheService, _: Analyst) -> Response:
    """What is live, what runs in its shadow, and how often the two agree."""
    return reply(rollout.serving(service))


@router.put("/release", **documented(Serving, Candidate))
async def swap(request: Request, service: TheService, holder: Administrator) -> Response:
    """Make a stored model or engine file live. No payment is refused meanwhile."""
    await rollout.swap(service, await read_json(request, Candidate), holder.name)
    return reply(rollout.serving(service))


@router.post("/release/rollback", **documented(Serving))
async def roll_back(service: TheService, holder: Administrator) -> Response:
    """Return to what was live before."""
    await rollout.roll_back(service, holder.name)
    return reply(rollout.serving(service))


@router.put("/release/shadow", **documented(Serving, Candidate))
async def start_shadow(request: Request, service: TheService, holder: Administrator) -> Response:
    """Score every payment with a candidate too. Its risk is stored, and never answered."""
    await rollout.shadow(service, await read_json(request, Candidate), holder.name)
    return reply(rollout.serving(service))


@router.delete("/release/shadow", **documented(Serving))
async def stop_shadow(service: TheService, holder: Administrator) -> Response:
    """Stop the shadow run."""
    await rollout.shadow(service, None, holder.name)
    return reply(rollout.serving(service))
