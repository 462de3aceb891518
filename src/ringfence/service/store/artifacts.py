"""Models and engine settings, stored under the hash of their content."""

import hashlib
from datetime import datetime

import msgspec
import sqlalchemy as sa

from ringfence.decide.engines import Engines
from ringfence.decide.settings import Settings
from ringfence.errors import RingfenceError
from ringfence.models.model import Model
from ringfence.service.problems import NotFoundError
from ringfence.service.store.log import moment
from ringfence.service.store.tables import artifacts

Convergence = dict[str, list[tuple[int, float]]]  # (round, held-out AUC-PR) for each contestant


class Artifact(msgspec.Struct, frozen=True):
    version: str
    kind: str
    added_at: datetime


def add(
    connection: sa.Connection, item: Model | Engines, at: int, convergence: Convergence | None
) -> None:
    this = artifacts.c.version == item.version
    if connection.scalar(sa.select(artifacts.c.version).where(this)) is None:
        kind, content = (
            ("model", item.to_bytes())
            if isinstance(item, Model)
            else ("engines", msgspec.json.encode(item.settings))
        )
        row = {"version": item.version, "kind": kind, "at": at, "content": content}
        connection.execute(artifacts.insert(), row)
    if convergence:
        curves = msgspec.json.encode(convergence).decode()
        connection.execute(artifacts.update().where(this).values(convergence=curves))


def listing(connection: sa.Connection) -> list[Artifact]:
    query = sa.select(*artifacts.c["version", "kind", "at"]).order_by(artifacts.c.at.desc())
    return [Artifact(version, kind, moment(at)) for version, kind, at in connection.execute(query)]


def model(connection: sa.Connection, version: str) -> Model:
    """It keeps its stored version, though an upgrade may write the same model as other bytes."""
    content = _content(connection, "model", version)
    _require_unchanged(hashlib.sha256(content).hexdigest()[: len(version)], version)
    found = Model.from_bytes(content, f"Model {version}")
    found.version = version
    return found


def settings(connection: sa.Connection, version: str) -> Settings:
    found = msgspec.json.decode(_content(connection, "engines", version), type=Settings)
    _require_unchanged(found.version, version)
    return found


def convergence(connection: sa.Connection, version: str | None) -> Convergence:
    query = sa.select(artifacts.c.convergence).where(artifacts.c.version == version)
    return msgspec.json.decode(connection.scalar(query) or "{}", type=Convergence)


def _content(connection: sa.Connection, kind: str, version: str) -> bytes:
    query = sa.select(artifacts.c.content).filter_by(kind=kind, version=version)
    if (content := connection.scalar(query)) is None:
        raise NotFoundError(f"No {kind} file has that version. Upload it first.")
    return content


def _require_unchanged(found: str, version: str) -> None:
    if found != version:
        raise RingfenceError(f"The stored file {version} was changed. Restore it from a backup.")
