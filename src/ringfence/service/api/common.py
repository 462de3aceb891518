"""What all routes share: keys, bodies of bounded size, answers, and their OpenAPI schemas."""

import re
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope

from ringfence.errors import RingfenceError
from ringfence.service import limits
from ringfence.service.keys import Holder, Role
from ringfence.service.problems import Problem, TooLargeError, TooOftenError
from ringfence.service.service import Service

Body = TypeVar("Body")

SCHEMAS: dict[str, Any] = {}  # what `documented` has referred to

_documents_bearer = Depends(HTTPBearer(auto_error=False))
_JSON = "application/json"
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_quoted_by_msgspec = re.compile(r"(Invalid (?:enum )?value|unknown field) .*", re.DOTALL)


async def _service(connection: HTTPConnection) -> Service:
    return connection.app.state.service


TheService = Annotated[Service, Depends(_service)]


def header(scope: Scope, name: bytes) -> bytes:
    for given, value in scope["headers"]:
        if given == name:
            return value
    return b""


def bearer(scope: Scope) -> bytes:
    scheme, _, key = header(scope, b"authorization").partition(b" ")
    return key.strip() if scheme.lower() == b"bearer" else b""


def needs(*roles: Role) -> Any:
    """A dependency that gives the key's holder, who has one of the roles or is an administrator."""

    async def check(request: Request, service: TheService, _: Any = _documents_bearer) -> Holder:
        return service.state.keys.admit(bearer(request.scope), *roles)

    return Depends(check)


AnyHolder = Annotated[Holder, needs("scorer", "analyst")]
ScorerHolder = Annotated[Holder, needs("scorer")]
Analyst = Annotated[Holder, needs("analyst")]
Administrator = Annotated[Holder, needs()]


async def read_body(receive: Receive, most: int = limits.BODY_BYTES) -> bytes:
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RingfenceError("The request was cut short. Send it again.")
        chunks.append(message.get("body", b""))
        if (size := size + len(chunks[-1])) > most:
            raise TooLargeError(f"This request may have {most:,} bytes. Send less at a time.")
        if not message.get("more_body"):
            return b"".join(chunks)


async def read_json(
    request: Request,
    kind: type[Body],
    most: int = limits.BODY_BYTES,
    *,
    remedy: str = "Compare the request with /docs",
) -> Body:
    body = await read_body(request.receive, most)
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        cause = _quoted_by_msgspec.sub(r"\1", str(error))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        cause = "The body is not JSON in UTF-8, or is nested too deeply"
    raise RingfenceError(f"{cause}. {remedy}.")


def reply(content: object, status: int = 200) -> Response:
    """Bytes are taken to be JSON already."""
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return Response(body, status, _ADVICE.get(status), _JSON)


def refusal(service: Service, error: RingfenceError) -> Problem:
    problem = Problem.of(error)
    service.metrics.refusals.labels(problem.status).inc()
    return problem


def refuse(service: Service, error: RingfenceError) -> Response:
    problem = refusal(service, error)
    response = reply(problem, problem.status)
    if isinstance(error, TooOftenError):
        response.headers["Retry-After"] = str(error.wait)
    return response


def documented(
    answer: Any, body: Any = None, *, media: str = _JSON, partly_refused: bool = False
) -> dict[str, Any]:
    """A route's keywords that put msgspec's schemas in the OpenAPI document.

    `media` is the body's type or, for an answer of `str`, the answer's.
    """
    template = "#/components/schemas/{name}"
    schemas, named = msgspec.json.schema_components([answer, Problem, body], ref_template=template)
    SCHEMAS.update(named)
    good, bad, taken = schemas
    if partly_refused:  # msgspec has no union of structs without tags
        good["items"] = {"anyOf": [good["items"], bad]}
    if body is bytes:
        taken = {"type": "string", "format": "binary"}
    request = {"requestBody": {"required": True, "content": {media: {"schema": taken}}}}
    return {
        "response_class": Response,
        "responses": {
            200: {"content": {media if answer is str else _JSON: {"schema": good}}},
            "default": {"description": "A refusal", "content": {_JSON: {"schema": bad}}},
        },
        "openapi_extra": request if body else None,
    }
