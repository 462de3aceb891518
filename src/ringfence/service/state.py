"""All that the service holds in memory. It follows from the log, and is rebuilt from it."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import sqlalchemy as sa

from ringfence.data.history import History
from ringfence.errors import RingfenceError
from ringfence.service.cards import Cards
from ringfence.service.earlier import Earlier
from ringfence.service.keys import KeyChange, Keyring
from ringfence.service.parties import same_parties
from ringfence.service.problems import UnavailableError
from ringfence.service.releases import Lineup, Release, load_release, read_lineup
from ringfence.service.store import checkpoints, log
from ringfence.service.store.database import Database
from ringfence.service.store.tables import events, properties
from ringfence.service.tally import Agreement, Tally
from ringfence.service.vault import Vault

# Whether a history file already gave this payment, or (if the flag is set) gave it as a fraud.
Known = Callable[[Mapping[str, Any], bool], bool]


def _unknown(record: Mapping[str, Any], as_fraud: bool) -> bool:
    return False


class _Checkpoint(msgspec.Struct):
    head: log.Head
    seed: str | None
    tally: Tally
    history: bytes


@dataclass
class State:
    database: Database
    vault: Vault
    keys: Keyring
    release: Release
    history: History
    head: log.Head = field(default_factory=log.Head)
    tally: Tally = field(default_factory=Tally)
    seed: str | None = None  # a hash of the history file that it began from
    saved: int | None = None  # the entry as of which the store has a checkpoint of this

    def __post_init__(self) -> None:
        self.cards = Cards(self.vault)

    def restore(self, earlier: Earlier | None) -> None:
        """Go on from the checkpoint if it fits. If not, from `earlier` and the whole log."""
        self.seed = earlier.digest if earlier else None
        if self._load_checkpoint() or earlier is None:
            self.catch_up()
        else:
            self.history = earlier.history()
            self.catch_up(earlier.knows)

    def catch_up(self, known: Known = _unknown) -> None:
        """Take in what the log has beyond the head: after a start, or a commit of unknown fate."""
        with self.database.writing() as connection:
            if not log.holds(connection, self.head.seq, self.head.seal):
                raise UnavailableError(
                    f"The store no longer has entry {self.head.seq} of its log. If it was restored "
                    "from a backup, restart the server. If not, run `ringfence verify`."
                )
            until = log.last_seq(connection)
            self._load_keys(connection)
            # A real write, as a full disk or a read-only database can still be read.
            connection.execute(properties.delete().filter_by(name="opened_at"))
            connection.execute(properties.insert().values(name="opened_at", value=str(time.time())))
            if (latest := read_lineup(connection)) and latest[0] > self.release.seq:
                self.release = load_release(connection, latest[1], latest[0])
        self.history = self.history.with_roles(self.release.live.roles)
        for entry in log.entries(self.database, self.head.seq, until):
            self._take_in(entry, known)
            self.head = log.Head(entry.seq, entry.at, entry.seal)

    def go_live(self, release: Release) -> None:
        self.release = release
        self.history = self.history.with_roles(release.live.roles)
        self._restart_shadow(release.lineup)

    def label(self, row: log.Stored, label: log.Labelled, known: Known = _unknown) -> None:
        self.tally.label(row, label)
        if "fraud" in (label.verdict, label.was):
            with suppress(RingfenceError):  # it was decided under other roles, and is no history
                record = self.release.live.agreed(self.cards.reveal(row.inputs, row.cards))
                if not known(record, True):
                    was_fraud = label.was == "fraud"
                    self.history.label(record, label.verdict == "fraud", was_fraud=was_fraud)

    def snapshot(self) -> Callable[[], bytes]:
        """Copy the state, which is quick. The slow packing may then run on another thread."""
        head, seed, history = self.head, self.seed, self.history.copy()
        tally = msgspec.msgpack.decode(msgspec.msgpack.encode(self.tally), type=Tally)
        return lambda: msgspec.msgpack.encode(_Checkpoint(head, seed, tally, history.to_bytes()))

    def _load_keys(self, connection: sa.Connection) -> None:
        changes = []
        for event in log.events_where(connection, events.c.kind == "key"):
            if event.seal != log.seal_of(event, log.seal_at(connection, event.seq - 1), self.vault):
                raise UnavailableError(
                    f"Entry {event.seq} of the log, about a key, does not match its seal. "
                    "Run `ringfence verify`, and restore the store from a backup."
                )
            changes.append(msgspec.json.decode(event.body, type=KeyChange))
        self.keys.apply(*changes)

    def _load_checkpoint(self) -> bool:
        with self.database.reading() as connection:
            data = checkpoints.load(connection, self.vault)
        if data is None:
            return False
        saved = msgspec.msgpack.decode(data, type=_Checkpoint)
        history = History.from_bytes(saved.history)
        if self.seed not in (None, saved.seed):
            return False
        if not same_parties(history.roles, self.release.live.roles):
            if saved.seed and not self.seed:
                raise RingfenceError(
                    "History must be rebuilt, as it is now read from other fields, and it began "
                    "from a file. Give that file again with --history, or start anew with "
                    "another --db."
                )
            return False
        self.head, self.seed, self.tally = saved.head, saved.seed, saved.tally
        self.history, self.saved = history, saved.head.seq
        return True

    def _take_in(self, entry: log.Entry, known: Known) -> None:
        if isinstance(entry, log.Stored):
            sent = self.cards.reveal(entry.inputs, entry.cards)
            with suppress(RingfenceError):  # it was decided under other roles
                record = self.release.live.agreed(sent)
                if not known(record, False):
                    self.history.observe(record)
            self.tally.add(entry)
        elif entry.kind == "release":
            self._restart_shadow(msgspec.json.decode(entry.body, type=Lineup))
        elif entry.kind == "label":
            with self.database.reading() as connection:
                rows = log.find(connection, "seq", [entry.decision])
            for row in rows:
                self.label(row, msgspec.json.decode(entry.body, type=log.Labelled), known)

    def _restart_shadow(self, lineup: Lineup) -> None:
        self.tally.shadow = Agreement() if lineup.shadow else None
