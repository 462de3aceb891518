"""Running the service on a port, until it is told to stop."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import ssl
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn

from ringfence.errors import RingfenceError
from ringfence.service import keys, limits
from ringfence.service.api.app import create_app
from ringfence.service.cards import Cards
from ringfence.service.connections import BoundedConnection
from ringfence.service.service import Service, cancel
from ringfence.service.startup import Launch, first_key, open_service

# Runs beside the server, and is given the service, its address and a key that was just made.
Companion = Callable[[Service, str, str | None], Coroutine[Any, Any, None]]

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 5
_STOPS = signal.SIGINT, signal.SIGTERM


@dataclass(frozen=True, kw_only=True)
class Address:
    host: str = "127.0.0.1"
    port: int = 8000
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.port < 2**16:
            raise RingfenceError(f"--port must be from 0 to 65535, got {self.port}.")
        if self.tls_key and not self.tls_cert:
            raise RingfenceError("--tls-key needs its certificate. Give --tls-cert too.")
        if self.tls_cert:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            try:
                context.load_cert_chain(self.tls_cert, self.tls_key, password="")
            except OSError as error:
                raise RingfenceError(
                    f"Cannot load the TLS certificate and key ({error.strerror}). Give PEM files "
                    "that belong together, with no password, to --tls-cert and --tls-key."
                ) from None

    def bind(self) -> socket.socket:
        """The port is taken at once, and refuses connections until the service is ready."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        listener = socket.socket(family, proto=socket.IPPROTO_TCP)  # or asyncio sets no TCP_NODELAY
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((self.host, self.port))
        except (OSError, TypeError) as error:
            listener.close()
            raise RingfenceError(
                f"Cannot listen on {self.host}, port {self.port}: "
                f"{getattr(error, 'strerror', error)}. Choose another --host or --port."
            ) from None
        return listener

    def url(self, listener: socket.socket) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"


def serve(launch: Launch, address: Address, companion: Companion | None = None) -> None:
    with address.bind() as listener, ExitStack() as afterwards:
        for stop in _STOPS:
            afterwards.callback(signal.signal, stop, signal.getsignal(stop))
        if not address.tls_cert and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            logger.warning("Warning: without --tls-cert, keys and payments cross the network bare.")
        fastest_loop = uvicorn.Config("", log_config=None).get_loop_factory()
        with asyncio.Runner(loop_factory=fastest_loop) as runner:
            runner.run(_serve(launch, address, listener, companion))


async def _serve(
    launch: Launch, address: Address, listener: socket.socket, companion: Companion | None
) -> None:
    service = await open_service(launch)
    try:
        _hide_cards_in_logs(service.state.cards)
        if key := await first_key(service):
            print(f"The administrator's key, shown only now: {key}", flush=True)
            print(f"If it is lost, set a new one in {keys.VARIABLE}.")
        server = uvicorn.Server(_configuration(service, address))
        # After its own handlers, uvicorn raises the signal again, which would cut short the rest.
        for stop in _STOPS:
            signal.signal(stop, server.handle_exit)
        _settle_garbage_collection()
        url = address.url(listener)
        listener.listen()
        print(_assumptions(service))
        print(f"Serving {_describe(service)} at {url}", flush=True)
        async with service.running():
            beside = companion and asyncio.create_task(companion(service, url, key))
            if beside:  # if it fails, the server stops and `cancel` raises the cause
                beside.add_done_callback(lambda task: _stop_on_failure(task, server))
            try:
                await server.serve([listener])
            finally:
                if beside:
                    await cancel(beside)
    finally:
        service.journal.close()


def _stop_on_failure(task: asyncio.Task[None], server: uvicorn.Server) -> None:
    server.should_exit |= not task.cancelled() and task.exception() is not None


def _configuration(service: Service, address: Address) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(service),
        http=BoundedConnection,
        lifespan="off",
        log_config=None,
        access_log=False,  # a path may hold a card number
        proxy_headers=False,
        server_header=False,
        ws_max_size=limits.BODY_BYTES,
        ws_per_message_deflate=False,  # compressing for each reader would slow scoring
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ssl_certfile=address.tls_cert,
        ssl_keyfile=address.tls_key,
    )


def _describe(service: Service) -> str:
    live = service.state.release.lineup.live
    model = f"model {live.model}" if live.model else "no model"
    return f"{model} and engines {live.engines} from {service.state.database.name}"


def _assumptions(service: Service) -> str:
    """With another country's settings, ordinary payments look foreign and made at night."""
    settings = service.state.release.live.decider.engines.settings
    return (
        f"The engines take amounts as {settings.currency}, home as {settings.home_country} and "
        f"the time zone as {settings.time_zone}. `ringfence serve --engines FILE` changes that."
    )


def _settle_garbage_collection() -> None:
    """A full collection walks every party in history, and would hold up all payments meanwhile."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 10, 100)


def _hide_cards_in_logs(cards: Cards) -> None:
    class Hiding(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return cards.mask(super().format(record))

    logging.basicConfig()  # without a handler, Python's last resort would print the numbers
    for handler in logging.getLogger().handlers:
        handler.setFormatter(Hiding("%(asctime)s %(message)s"))
