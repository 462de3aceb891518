"""The routes that score payments."""

import time
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ringfence.decide.engines import EngineResult
from ringfence.errors import RingfenceError
from ringfence.service import limits
from ringfence.service.api.common import (
    AnyHolder,
    ScorerHolder,
    TheService,
    bearer,
    documented,
    header,
    read_body,
    read_json,
    refusal,
    refuse,
    reply,
)
from ringfence.service.cards import without_long_numbers
from ringfence.service.payments import Flat, Payment, read_record
from ringfence.service.problems import NotFoundError, Problem, TooLargeError
from ringfence.service.scoring import Answer
from ringfence.service.service import Service

router = APIRouter(prefix="/v1", tags=["Deciding"])

IdempotencyKey = Annotated[str | None, Header(description="The id, if the payment has none.")]


class EngineDescription(msgspec.Struct, frozen=True):
    weights: dict[str, float]
    fields: list[str]  # those that it reads, and those from which history is kept


class Shortcut:
    """Answers POST /v1/decisions ahead of FastAPI, whose routing costs as much as the decision."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] != "/v1/decisions":
            await self._app(scope, receive, send)
            return
        response = await _decide(self._service, scope, receive)
        await response(scope, receive, send)


@router.post("/decisions", **documented(Answer, Flat))
async def decide(
    request: Request, service: TheService, _: ScorerHolder, idempotency_key: IdempotencyKey = None
) -> Response:
    """Decide one payment. A repeated id gives the first decision, or 409 if the content differs."""
    return await _decide(service, request.scope, request.receive)


async def _decide(service: Service, scope: Scope, receive: Receive) -> Response:
    started = time.perf_counter()
    try:
        holder = service.state.keys.admit(bearer(scope), "scorer")
        record = read_record(await read_body(receive))
        key = header(scope, b"idempotency-key").decode("latin-1")
        answer = await service.decide(service.accept(record, holder.name, key))
    except RingfenceError as error:
        return refuse(service, error)
    service.metrics.seconds.observe(time.perf_counter() - started)
    return reply(answer)


@router.post("/decisions/batch", **documented(list[Answer], list[Flat], partly_refused=True))
async def decide_batch(
    request: Request,
    service: TheService,
    holder: ScorerHolder,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Decide payments in order. One that is refused has `status` and `detail` in its place."""
    remedy = "Send a JSON array of payments"
    rows = await read_json(request, list[msgspec.Raw], limits.BATCH_BYTES, remedy=remedy)
    if len(rows) > limits.BATCH_ROWS:
        raise TooLargeError(f"A batch may have {limits.BATCH_ROWS} payments. Split it.")
    service.state.keys.charge(holder, len(rows[1:]))

    def accept(index: int, row: msgspec.Raw) -> Payment | RingfenceError:
        key = idempotency_key and f"{idempotency_key}:{index}"
        try:
            return service.accept(read_record(row), holder.name, key)
        except RingfenceError as error:
            return error

    accepted = [accept(index, row) for index, row in enumerate(rows)]
    futures = iter(service.recorder.submit([p for p in accepted if isinstance(p, Payment)]))
    outcomes = [await next(futures) if isinstance(p, Payment) else p for p in accepted]
    for outcome in outcomes:
        if isinstance(outcome, RingfenceError) and Problem.of(outcome).status == 503:
            raise type(outcome)(*outcome.args)
    return reply(
        [msgspec.Raw(o) if isinstance(o, bytes) else refusal(service, o) for o in outcomes]
    )


@router.get("/engines", **documented(dict[str, EngineDescription]))
async def list_engines(service: TheService, _: AnyHolder) -> Response:
    """The live engines, with their weights and the fields that they read."""
    live = service.state.release.live
    engines = live.decider.engines
    parties = [name for role, name in live.roles.columns().items() if role != "label"]
    described = {}
    for name, result in engines.assess({}).items():
        read = [field for field in result.missing if field in engines.fields]
        fields = list(dict.fromkeys(parties + read))
        described[name] = EngineDescription(engines.settings.engines[name].weights, fields)
    return reply(described)


@router.post("/engines/{name}", **documented(EngineResult, Flat))
async def try_engine(name: str, request: Request, service: TheService, _: AnyHolder) -> Response:
    """Ask one engine. The payment sees history, but is not stored and does not become history."""
    sent, state = read_record(await read_body(request.receive)), service.state
    decider, record = state.release.live.decider, state.release.live.agreed(sent)
    decider.quantities.check(record)
    results = decider.engines.assess(record, state.history.peek(record))
    if name not in results:
        raise NotFoundError(f"There is no such engine. The choices are {', '.join(results)}.")
    return reply(without_long_numbers(msgspec.json.encode(results[name])))
