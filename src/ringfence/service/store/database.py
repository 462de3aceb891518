"""Connections to the store."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import alembic.command
import alembic.config
import alembic.util
import sqlalchemy as sa

from ringfence.errors import RingfenceError
from ringfence.service.problems import UnavailableError
from ringfence.service.store.backends import Sqlite, backend_at
from ringfence.service.store.tables import properties
from ringfence.service.vault import VARIABLE, Vault

Result = TypeVar("Result")


class DuplicateError(UnavailableError):
    """A write broke a unique key, and was rolled back."""


class Database:
    """Any thread may read. One thread at a time may write, and only in one process."""

    def __init__(self, location: str) -> None:
        self._backend = backend = backend_at(location)
        self.engine, self.name = backend.engine, backend.name
        self.is_local = isinstance(backend, Sqlite)
        self._writer: sa.Connection | None = None

    def open(self) -> Vault:
        """Become the store's only writer, bring its tables up to date, and fetch its secret."""
        with self._explaining(), self.writing() as connection:
            self._backend.before_migrating(connection)
            self._migrate(connection)
            return self._vault(connection, create=True)

    def open_to_read(self) -> Vault:
        if not self._backend.exists():
            raise RingfenceError(f"There is no store at {self.name}. Check --db.")
        with self._explaining(), self.reading() as connection:
            return self._vault(connection, create=False)

    def tidy(self) -> None:
        """Copy SQLite's write-ahead log into its file, without stopping the writer."""
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        self._drop_writer()
        self._backend.close()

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
        self._writer = self._backend.connect_writer()
        if self._writer is None:
            raise UnavailableError(
                f"Another Ringfence server is using the store {self.name}, and two would each miss "
                "the other's history. Stop it first, or give this one its own --db."
            )
        return self._writer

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
        name, secret_file = "secret_fingerprint", self._backend.secret_file
        known = connection.scalar(sa.select(properties.c.value).where(properties.c.name == name))
        vault = Vault.load(secret_file, create=create and known is None)
        if known is None and create:
            connection.execute(properties.insert().values(name=name, value=vault.fingerprint))
        elif known != vault.fingerprint:
            raise RingfenceError(
                f"The store {self.name} was made with another secret. Set {VARIABLE} to that one, "
                f"or put its file back at {secret_file}."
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


def cause_of(error: BaseException) -> str:
    cause = error.__cause__ or error
    return str(getattr(cause, "orig", cause)).partition("\n")[0]


def _unavailable() -> UnavailableError:
    return UnavailableError(
        "The store cannot be reached or written. Send the request again shortly, with the same id."
    )
