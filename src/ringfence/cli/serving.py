"""The commands of the live service: serve and verify."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ringfence.cli import options as o
from ringfence.errors import RingfenceError

commands = typer.Typer()

Port = Annotated[int, Option(help="The port to serve on. 0 takes a free one.")]
Store = Annotated[str, Option(help="A SQLite file or a PostgreSQL URL.", metavar="PATH_OR_URL")]


@commands.command(epilog="Example: ringfence serve run/north.model --history last_month.csv")
def serve(
    model: Annotated[
        Path | None, Argument(help="A .model file. The engines need none.", metavar="MODEL")
    ] = None,
    engines: Annotated[Path | None, Option(help="A TOML engine file.", metavar="FILE")] = None,
    history: o.History = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    db: Store = "ringfence.db",
    id: Annotated[
        o.Text, Option(help="The field with a payment's id.  [default: the model's]", metavar="COL")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate.", metavar="FILE")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.", metavar="FILE")] = None,
) -> None:
    """Decide payments over HTTP, with a dashboard."""
    from ringfence.service.commands import serve

    serve(
        model,
        engines=engines,
        history=history,
        host=host,
        port=port,
        db=db,
        id=id,
        tls_cert=tls_cert,
        tls_key=tls_key,
    )


@commands.command(epilog="Example: ringfence verify --db ringfence.db")
def verify(
    db: Store = "ringfence.db",
    anchor: Annotated[o.Text, Option(help="What an earlier check printed.")] = None,
) -> None:
    """Check that the log of decisions was not changed. The server may be running."""
    from ringfence.service.commands import verify

    found = verify(db, anchor=anchor)
    if not found.intact:
        raise RingfenceError(f"{found.fault} Keep the store as evidence, and restore a backup.")
    print(f"All {found.entries:,} entries are intact. Keep this anchor elsewhere: {found.anchor}")
