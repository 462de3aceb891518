"""Connections to the store. All that differs between SQLite and PostgreSQL is in this file."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import alembic.command
import alembic.config
import alembic.util
import filelock
import sqlalchemy as sa

from ringfence.errors import RingfenceError
from ringfence.service.problems import UnavailableError
from ringfence.service.store.tables import properties
from ringfence.service.vault import VARIABLE, Vault

Result = TypeVar("Result")

_ADVISORY_LOCK = int.from_bytes(b"ringfenc")
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit survives a power cut
    "fullfsync = ON",  # on macOS too
    "wal_autocheckpoint = 16000",  # by then `tidy` has done most of the copying
    "cache_size = -16000",
)
_POSTGRES_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "client_encoding": "utf8",
    # The server's own probes free the lock of a Ringfence whose host has vanished.
    "options": "-c synchronous_commit=on -c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5",
}


class DuplicateError(UnavailableError):
    """A write broke a unique key, and was rolled back."""


class Database:
    """Any thread may read. One thread at a time may write, and only in one process."""

    def __init__(self, location: str) -> None:
        url = _parse(location)
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        self.is_local = self._file is not None
        self.name = str(self._file or f"{url.database} (PostgreSQL)")
        self._secret_file = Path(f"{self._file or 'ringfence'}.secret")
        self._file_lock = filelock.FileLock(f"{self._file}.lock", mode=0o600, thread_local=False)
        self._writer: sa.Connection | None = None
        try:
            self.engine = sa.create_engine(url, hide_parameters=True, pool_pre_ping=not self._file)
        except ImportError:
            raise RingfenceError(
                "PostgreSQL needs its driver. In the checkout, run: pip install '.[postgres]'"
            ) from None
        if self._file:
            sa.event.listen(self.engine, "connect", _set_pragmas)

    def open(self) -> Vault:
        """Become the store's only writer, bring its tables up to date, and fetch its secret."""
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._file_lock.acquire(blocking=False)
            except filelock.Timeout:
                raise self._in_use() from None
            if not self._file.exists():
                self._file.touch(mode=0o600)
        with self._explaining(), self.writing() as connection:
            if self._file:  # Python's driver opens no transaction for CREATE TABLE by itself
                connection.exec_driver_sql("BEGIN")
            self._migrate(connection)
            return self._vault(connection, create=True)

    def open_to_read(self) -> Vault:
        if self._file and not self._file.is_file():
            raise RingfenceError(f"There is no store at {self._file}. Check --db.")
        with self._explaining(), self.reading() as connection:
            return self._vault(connection, create=False)

    def tidy(self) -> None:
        """Copy SQLite's write-ahead log into its file, without stopping the writer."""
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._drop_writer()
        self.engine.dispose()
        self._file_lock.release()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            raise _unavailable() from error

    async def read(self, work: Callable[[sa.Connection], Result]) -> Result:
        """`reading`, off the event loop."""

        def read() -> Result:
            with self.reading() as connection:
                return work(connection)

        return await asyncio.to_thread(read)

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, which is on disk when the block ends."""
        try:
            writer = self._writer or self._connect_writer()
            with writer.begin():
                yield writer
        except sa.exc.IntegrityError:
            raise DuplicateError("The store changed during this write. Send it again.") from None
        except sa.exc.SQLAlchemyError as error:
            self._drop_writer()
            raise _unavailable() from error

    def _connect_writer(self) -> sa.Connection:
        self._writer = writer = self.engine.connect()
        if not self._file:  # the lock lasts as long as this connection
            granted = writer.scalar(sa.select(sa.func.pg_try_advisory_lock(_ADVISORY_LOCK)))
            writer.commit()
            if not granted:
                self._drop_writer()
                raise self._in_use()
        return writer

    def _drop_writer(self) -> None:
        if self._writer is not None:
            self._writer.invalidate()
            self._writer.close()
            self._writer = None

    def _migrate(self, connection: sa.Connection) -> None:
        config = alembic.config.Config(attributes={"connection": connection})
        config.set_main_option("script_location", "ringfence.service.store:migrations")
        try:
            alembic.command.upgrade(config, "head")
        except alembic.util.CommandError:
            raise RingfenceError(
                f"The store {self.name} is from a newer Ringfence. Upgrade to use it."
            ) from None

    def _vault(self, connection: sa.Connection, *, create: bool) -> Vault:
        name = "secret_fingerprint"
        known = connection.scalar(sa.select(properties.c.value).where(properties.c.name == name))
        vault = Vault.load(self._secret_file, create=create and known is None)
        if known is None and create:
            connection.execute(properties.insert().values(name=name, value=vault.fingerprint))
        elif known != vault.fingerprint:
            raise RingfenceError(
                f"The store {self.name} was made with another secret. Set {VARIABLE} to that one, "
                f"or put its file back at {self._secret_file}."
            )
        return vault

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """An operator is told the driver's own words, which a client never is."""
        try:
            yield
        except UnavailableError as error:
            if error.__cause__ is None:
                raise
            raise RingfenceError(
                f"Cannot open the store {self.name}: {cause_of(error)}. Check --db."
            ) from None

    def _in_use(self) -> UnavailableError:
        return UnavailableError(
            f"Another Ringfence server is using the store {self.name}, and two would each miss "
            "the other's history. Stop it first, or give this one its own --db."
        )


def cause_of(error: BaseException) -> str:
    cause = error.__cause__ or error
    return str(getattr(cause, "orig", cause)).partition("\n")[0]


def _unavailable() -> UnavailableError:
    return UnavailableError(
        "The store cannot be reached or written. Send the request again shortly, with the same id."
    )


def _parse(location: str) -> sa.URL:
    if "://" in location:
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            url = sa.URL.create("unreadable")
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(
                drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | {**url.query}
            )
        location = url.database or "" if url.get_backend_name() == "sqlite" else ""
    if location in ("", ":memory:"):
        raise RingfenceError(
            "--db takes a file's path, or a URL such as postgresql://user@host/db."
        )
    return sa.URL.create("sqlite", database=str(Path(location).resolve()))


def _set_pragmas(connection: Any, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
