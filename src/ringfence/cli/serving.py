"""The commands of the live service: serve and verify."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import ringfence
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
    from ringfence.decide.engines import Engines
    from ringfence.service import server
    from ringfence.service.provenance import convergence_beside
    from ringfence.service.startup import Launch

    address = server.Address(host=host, port=port, tls_cert=tls_cert, tls_key=tls_key)
    loaded = ringfence.load(model) if model else None
    launch = Launch(
        db=db,
        model=loaded,
        convergence=convergence_beside(model, loaded) if model and loaded else None,
        engines=Engines.load(engines) if engines else None,
        history=history,
        id_field=id,
    )
    server.serve(launch, address)


@commands.command(epilog="Example: ringfence verify --db ringfence.db")
def verify(
    db: Store = "ringfence.db",
    anchor: Annotated[o.Text, Option(help="What an earlier check printed.")] = None,
) -> None:
    """Check that the log of decisions was not changed. The server may be running."""
    from contextlib import closing

    from ringfence.service.store import verification
    from ringfence.service.store.database import Database

    with closing(Database(db)) as database:
        found = verification.verify(database, database.open_to_read(), *filter(None, [anchor]))
    if not found.intact:
        raise RingfenceError(f"{found.fault} Keep the store as evidence, and restore a backup.")
    print(f"All {found.entries:,} entries are intact. Keep this anchor elsewhere: {found.anchor}")
