"""The WebSocket: a feed for analysts, and one more way for scorers to send payments."""

import asyncio
import binascii
from contextlib import suppress

import msgspec
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from ringfence.errors import RingfenceError
from ringfence.service.api.common import TheService, bearer, refusal, refuse
from ringfence.service.feed import TOPICS, Reader
from ringfence.service.keys import Holder
from ringfence.service.payments import read_record
from ringfence.service.problems import UnauthorisedError
from ringfence.service.scoring import with_fields
from ringfence.service.service import Service, cancel

router = APIRouter()

# A browser cannot set headers, so it offers the subprotocols "ringfence" and the key in hex.
_PROTOCOL = "ringfence"
_POLICY_VIOLATION = 1008


@router.websocket("/v1/stream")
async def stream(socket: WebSocket, service: TheService, topics: str | None = None) -> None:
    offered = socket.scope["subprotocols"]
    key = bearer(socket.scope) or _offered_key(offered)
    try:
        holder = service.state.keys.identify(key)
        with service.feed.subscription(_choose(holder, topics)) as reader:
            await socket.accept(_PROTOCOL if _PROTOCOL in offered else None)
            feeding = asyncio.create_task(_feed(socket, service, reader, key))
            try:
                await _answer(socket, service, key)
            finally:
                await cancel(feeding)
    except RingfenceError as error:
        await socket.send_denial_response(refuse(service, error))


def _offered_key(protocols: list[str]) -> bytes:
    with suppress(binascii.Error, ValueError):
        return binascii.unhexlify(protocols[-1]) if _PROTOCOL in protocols else b""
    return b""


def _choose(holder: Holder, topics: str | None) -> set[str]:
    if topics is None:
        return set(TOPICS) if holder.may("analyst") else set()
    if (chosen := set(topics.split(",")) - {""}) - set(TOPICS):
        raise RingfenceError(f"There is no such topic. The choices are {', '.join(TOPICS)}.")
    if chosen:
        holder.require("analyst")
    return chosen


async def _feed(socket: WebSocket, service: Service, reader: Reader, key: bytes) -> None:
    # RuntimeError is how Starlette and uvicorn say that the socket is closed already.
    with suppress(WebSocketDisconnect, RuntimeError):
        try:
            while True:
                message = await reader.take()
                service.state.keys.identify(key)
                await socket.send_text(message)
        except UnauthorisedError:
            await socket.close(_POLICY_VIOLATION, "The key was revoked.")


async def _answer(socket: WebSocket, service: Service, key: bytes) -> None:
    """Each message is a payment. Answers come in the same order."""
    with suppress(WebSocketDisconnect, RuntimeError):
        while (message := await socket.receive())["type"] == "websocket.receive":
            try:
                holder = service.state.keys.admit(key, "scorer")
                record = read_record(message.get("text") or message.get("bytes") or b"")
                kind, answer = "answer", await service.decide(service.accept(record, holder.name))
            except RingfenceError as error:
                kind, answer = "refusal", msgspec.json.encode(refusal(service, error))
            await socket.send_text(with_fields(answer, type=kind).decode())
