"""The web application: the routes, their documentation, and the dashboard's files."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringfence.errors import RingfenceError
from ringfence.service.api import deciding, keyholding, overseeing, releasing, reviewing, stream
from ringfence.service.api.common import SCHEMAS, refuse, reply
from ringfence.service.problems import Problem
from ringfence.service.service import Service

_DASHBOARD = Path(__file__).parent.parent / "dashboard"
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
# Swagger UI starts from an inline script. Its page shows nothing that was stored.
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"


def create_app(service: Service) -> ASGIApp:
    app = FastAPIOffline(
        title="Ringfence",
        version=version("ringfence"),
        description="Live, explained decisions on payments. The WebSocket is at `/v1/stream`.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # or it would call swagger.io
    )
    app.state.service = service
    for module in (deciding, reviewing, releasing, overseeing, keyholding, stream):
        app.include_router(module.router)
    app.mount("/dashboard", StaticFiles(directory=_DASHBOARD))
    app.add_api_route("/", _dashboard_page, include_in_schema=False)
    app.add_exception_handler(RingfenceError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    app.add_exception_handler(HTTPException, _no_such_route)
    app.add_middleware(_SafeHeaders)
    _add_schemas(app)
    return deciding.Shortcut(app, service)


async def _dashboard_page() -> Response:
    """It holds no data, and asks for a key before it fetches any."""
    return FileResponse(_DASHBOARD / "index.html")


async def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer quotes the input
        first = error.errors()[0]
        name = request.app.state.service.state.cards.mask(first["loc"][-1])
        cause = "Expected an ISO 8601 time" if first["type"] == "value_error" else first["msg"]
        error = RingfenceError(f"Parameter '{name}': {cause}. See /docs.")
    return refuse(request.app.state.service, error)


async def _no_such_route(request: Request, error: Any) -> Response:
    problem = Problem(error.status_code, f"{error.detail}. /docs lists the routes.")
    response = reply(problem, problem.status)
    response.headers.update(error.headers or {})
    # Starlette names only the methods of the first route that has this path.
    if methods := request.app.openapi()["paths"].get(request.scope["path"]):
        response.headers["Allow"] = ", ".join(methods).upper()
    return response


def _add_schemas(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"].setdefault("schemas", {}).update(SCHEMAS)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


class _SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers, path = MutableHeaders(scope=message), scope["path"]
                headers["Content-Security-Policy"] = _DOCS_POLICY if path == "/docs" else _POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cache-Control"] = "no-store" if path.startswith("/v1/") else "no-cache"
            await send(message)

        await self._app(scope, receive, send_with_headers)
