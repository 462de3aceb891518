"""`serve` and `verify`, with the options of the commands."""

from contextlib import closing
from os import PathLike, fspath
from pathlib import Path

from ringfence.decide.engines import Engines
from ringfence.models.model import Model, load
from ringfence.service import server
from ringfence.service.provenance import convergence_beside
from ringfence.service.startup import Launch
from ringfence.service.store import verification
from ringfence.service.store.database import Database

File = str | PathLike[str]


def serve(
    model: Model | File | None = None,
    *,
    engines: File | None = None,
    history: File | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    db: File = "ringfence.db",
    id: str | None = None,
    tls_cert: File | None = None,
    tls_key: File | None = None,
) -> None:
    """Decide payments over HTTP until SIGINT or SIGTERM. Call it from the main thread."""
    address = server.Address(host=host, port=port, tls_cert=_path(tls_cert), tls_key=_path(tls_key))
    convergence = None
    if model is not None and not isinstance(model, Model):
        path, model = Path(model), load(model)
        convergence = convergence_beside(path, model)
    launch = Launch(
        db=fspath(db),
        model=model,
        convergence=convergence,
        engines=Engines.load(Path(engines)) if engines else None,
        history=_path(history),
        id_field=id,
    )
    server.serve(launch, address)


def verify(db: File = "ringfence.db", *, anchor: str | None = None) -> verification.Verification:
    """Check that the log of decisions was not changed. The server may be running."""
    with closing(Database(fspath(db))) as database:
        return verification.verify(database, database.open_to_read(), *filter(None, [anchor]))


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)
