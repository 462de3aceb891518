"""All that differs between SQLite and PostgreSQL."""

from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa

from ringfence.errors import RingfenceError

_ADVISORY_LOCK = int.from_bytes(b"ringfenc")
_PRAGMAS = (
    "busy_timeout = 2000",  # a write may be waiting on the event loop
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit survives a power cut
    "fullfsync = ON",  # on macOS too
    "wal_autocheckpoint = 16000",  # by then `Database.tidy` has done most of the copying
    "journal_size_limit = 134217728",  # or the log would stay as large as the largest upload
    "cache_size = -16000",
)
_CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "client_encoding": "utf8",
}
# Not given as `options`, which a URL's own would replace, and which PgBouncer refuses.
_SESSION_SETTINGS = (
    "synchronous_commit = on",
    "lock_timeout = 2000",  # by default a write waits for ever behind someone else's lock
    # The server's own probes free the lock of a Ringfence whose host has vanished.
    "tcp_keepalives_idle = 10",
    "tcp_keepalives_interval = 5",
)


class Sqlite:
    def __init__(self, file: Path) -> None:
        self.name, self.secret_file = str(file), Path(f"{file}.secret")
        self._file = file
        self._lock = filelock.FileLock(f"{file}.lock", mode=0o600, thread_local=False)
        url = sa.URL.create("sqlite", database=self.name)
        self.engine = sa.create_engine(url, hide_parameters=True)
        sa.event.listen(self.engine, "connect", _set_pragmas)

    def exists(self) -> bool:
        return self._file.is_file()

    def connect_writer(self) -> sa.Connection | None:
        """None if another process is the writer."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        if not self._lock.is_locked:
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                return None
            if not self._file.exists():
                self._file.touch(mode=0o600)
        return self.engine.connect()

    def before_migrating(self, writer: sa.Connection) -> None:
        writer.exec_driver_sql("BEGIN")  # Python's driver opens no transaction for CREATE TABLE

    def close(self) -> None:
        self.engine.dispose()
        self._lock.release()


class Postgres:
    def __init__(self, url: sa.URL) -> None:
        self.name, self.secret_file = f"{url.database} (PostgreSQL)", Path("ringfence.secret")
        url = url.set(drivername="postgresql+psycopg", query=_CONNECTION_DEFAULTS | {**url.query})
        try:
            self.engine = sa.create_engine(url, hide_parameters=True, pool_pre_ping=True)
        except ImportError:
            raise RingfenceError(
                "PostgreSQL needs its driver. In the checkout, run: pip install '.[postgres]'"
            ) from None
        sa.event.listen(self.engine, "connect", _set_session)

    def exists(self) -> bool:
        """Ringfence makes no database, and a connection to one that is absent says so."""
        return True

    def connect_writer(self) -> sa.Connection | None:
        """None if another process is the writer. The lock lasts as long as the connection."""
        writer = self.engine.connect()
        with writer.begin():
            if writer.scalar(sa.select(sa.func.pg_try_advisory_lock(_ADVISORY_LOCK))):
                return writer
        writer.close()
        return None

    def before_migrating(self, writer: sa.Connection) -> None:
        """In another encoding, one foreign name would fail every payment that is stored with it."""
        encoding = writer.scalar(sa.text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):  # the latter stores bytes as they come
            raise RingfenceError(
                f"The store {self.name} has the encoding {encoding}, which cannot hold all text. "
                "Make the database with `createdb --encoding UTF8 --template template0`."
            )

    def close(self) -> None:
        self.engine.dispose()


def backend_at(location: str) -> Sqlite | Postgres:
    if "://" in location:
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            url = sa.URL.create("unreadable")
        if url.get_backend_name() in ("postgres", "postgresql"):
            return Postgres(url)
        location = url.database or "" if url.get_backend_name() == "sqlite" else ""
    if location in ("", ":memory:"):
        raise RingfenceError(
            "--db takes a file's path, or a URL such as postgresql://user@host/db."
        )
    return Sqlite(Path(location).resolve())


def _set_pragmas(connection: Any, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _set_session(connection: Any, _: object) -> None:
    for setting in _SESSION_SETTINGS:
        connection.execute(f"SET {setting}")
    connection.commit()  # a rollback would undo them
