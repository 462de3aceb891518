"""The durable record of every run that a bank joined, and of every answer that it gave."""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ringfence.errors import RingfenceError
from ringfence.privacy.spending import Debit, Spent, total_spent

FORMAT_VERSION = 1

_WAIT = 30  # seconds, for another process to let go of the file

_TABLES = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE debits (position INTEGER PRIMARY KEY, debit BLOB NOT NULL);
CREATE TABLE seal (sha256 TEXT NOT NULL);
INSERT INTO seal VALUES ('{hashlib.sha256().hexdigest()}');
CREATE TABLE answers (
    run TEXT NOT NULL, bank TEXT NOT NULL, number INTEGER NOT NULL, query TEXT NOT NULL,
    spend REAL NOT NULL, digest BLOB NOT NULL, roster TEXT NOT NULL, size INTEGER NOT NULL,
    message BLOB, PRIMARY KEY (run, bank, number)
);
"""


class LedgerError(RingfenceError):
    """The ledger cannot be trusted or written, so nothing may be spent."""


class BudgetSpentError(RingfenceError):
    """A run would take a bank past its cap."""


class Answered(NamedTuple):
    """One message that left a bank."""

    number: int
    query: str  # empty for a request that asked this bank nothing
    spend: float  # the share of the run's budget
    digest: bytes  # of the request, and of all requests before it
    roster: str  # a JSON list of the banks in the sum
    size: int  # bytes
    message: bytes | None = None  # kept between hosts, where a request may come again


class Ledger:
    """A SQLite file, made on first use. Processes may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def debit(self, debits: Sequence[Debit], *, cap: float | None = None) -> None:
        """Pay for a whole run before it starts: all these debits, or none if one passes `cap`."""
        with self._transaction() as db:
            stored = self._verified(db)
            require_room([*_decoded(stored), *debits], {debit.bank for debit in debits}, cap)
            entries = [msgspec.json.encode(debit) for debit in debits]
            db.executemany("INSERT INTO debits (debit) VALUES (?)", [(e,) for e in entries])
            db.execute("UPDATE seal SET sha256 = ?", [_seal(stored + entries)])

    def debits(self) -> list[Debit]:
        if not self.path.exists():
            return []
        with self._transaction() as db:
            return _decoded(self._verified(db))

    def spent(self, bank: str) -> Spent:
        return total_spent(debit for debit in self.debits() if debit.bank == bank)

    def record(self, run: str, answers: Sequence[tuple[str, Answered]]) -> None:
        """Store (bank, answer) pairs in one step."""
        with self._transaction() as db:
            db.executemany(
                "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [(run, bank, *answer) for bank, answer in answers],
            )

    def answers(self, run: str, bank: str) -> list[Answered]:
        """What the bank was asked in a run, without the messages themselves."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT number, query, spend, digest, roster, size FROM answers "
                "WHERE run = ? AND bank = ? AND query != '' ORDER BY number",
                [run, bank],
            )
            return [Answered(*row) for row in rows]

    def recall(self, run: str, bank: str, number: int) -> Answered | None:
        with self._transaction() as db:
            row = db.execute(
                "SELECT number, query, spend, digest, roster, size, message FROM answers "
                "WHERE run = ? AND bank = ? AND number = ?",
                [run, bank, number],
            ).fetchone()
            return row and Answered(*row)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self.path.exists():
                self._create()
            with closing(sqlite3.connect(self.path, _WAIT, isolation_level=None)) as db:
                db.execute("PRAGMA synchronous = EXTRA")  # a commit survives a power cut
                db.execute("BEGIN IMMEDIATE")  # two runs cannot both see room under the cap
                yield db
                db.execute("COMMIT")
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise LedgerError(  # to restore a backup would only forget what was spent
                    f"Another program holds the privacy ledger {self.path}. Close it there."
                ) from error
            raise self._unusable(str(error)) from error

    def _create(self) -> None:
        """The file appears whole, so that an empty one can only be a damaged one."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        scratch = self.path.with_name(f".{self.path.name}.{secrets.token_hex(4)}.partial")
        try:
            with closing(sqlite3.connect(scratch)) as db:
                db.executescript(f"BEGIN; {_TABLES} COMMIT;")
            with suppress(FileExistsError):  # another process got there first
                os.link(scratch, self.path)
        finally:
            scratch.unlink(missing_ok=True)

    def _verified(self, db: sqlite3.Connection) -> list[bytes]:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise LedgerError(f"{self.path} is from a newer Ringfence. Upgrade to use it.")
        query = "SELECT CAST(debit AS BLOB) FROM debits ORDER BY position"
        entries = [entry for (entry,) in db.execute(query)]
        if db.execute("SELECT sha256 FROM seal").fetchall() != [(_seal(entries),)]:
            raise self._unusable("its entries do not match their checksum")
        return entries

    def _unusable(self, cause: str) -> LedgerError:
        return LedgerError(
            f"The privacy ledger {self.path} is damaged or cannot be written ({cause}). "
            "Check the disk, or restore it from a backup: nothing is spent without it."
        )


def _seal(entries: list[bytes]) -> str:
    return hashlib.sha256(b"".join(entries)).hexdigest()


def _decoded(entries: list[bytes]) -> list[Debit]:
    return [msgspec.json.decode(entry, type=Debit) for entry in entries]


def require_room(debits: Sequence[Debit], banks: Iterable[str], cap: float | None) -> None:
    for bank in banks:
        spent = total_spent(debit for debit in debits if debit.bank == bank)
        if cap is not None and spent.epsilon > cap * (1 + 1e-12):
            raise BudgetSpentError(
                f"This run would bring the privacy spent to ε = {spent.epsilon:g}, past the cap of "
                f"{cap:g}. Use a smaller ε or a new period, or raise the cap."
            )
