"""A run's folder at the coordinator: its orders, its progress, and every answer so far."""

import fcntl
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import msgspec

from ringfence.consortium.jobs import Job
from ringfence.consortium.kits import Kit, write_secret
from ringfence.errors import FederationError
from ringfence.federation.terms import Terms
from ringfence.files import replacing
from ringfence.privacy.keys import RunKey, SignedKey
from ringfence.workflows.shift.report import ShiftReport

# "waiting": the run lacks a bank, and can go on once it is back.
State = Literal["starting", "running", "waiting", "failed", "done"]


class Order(msgspec.Struct, frozen=True, kw_only=True):
    job: Job
    terms: Terms
    created: datetime


class Status(msgspec.Struct, frozen=True, kw_only=True):
    state: State = "starting"
    round: int = 0
    of: int = 1
    round_trips: int = 0
    message: str = ""


class _Round(msgspec.Struct, frozen=True):
    digest: bytes
    answers: dict[str, bytes]


@dataclass(frozen=True)
class Checkpoint:
    """Training is a pure function of the seed and the answers, so replaying them resumes it."""

    folder: Path

    @classmethod
    def create(cls, kit: Kit, job: Job) -> Self:
        terms = job.terms(kit.about.members)
        checkpoint = cls(kit.runs / terms.run)
        write_secret(checkpoint.folder / "run.key", RunKey().private)
        checkpoint.report(Status())
        checkpoint._write("order.json", Order(job=job, terms=terms, created=datetime.now(UTC)))
        return checkpoint

    @classmethod
    def all_in(cls, kit: Kit) -> list[Self]:
        """Oldest first."""
        found = [cls(path.parent) for path in kit.runs.glob("*/order.json")]
        return sorted(found, key=lambda checkpoint: checkpoint.order.created)

    @property
    def order(self) -> Order:
        return msgspec.json.decode((self.folder / "order.json").read_bytes(), type=Order)

    @property
    def status(self) -> Status:
        return msgspec.json.decode((self.folder / "status.json").read_bytes(), type=Status)

    @property
    def key(self) -> RunKey:
        return RunKey((self.folder / "run.key").read_bytes())

    @property
    def model_file(self) -> Path:
        return self.folder / "shared.model"

    @property
    def shift_report(self) -> ShiftReport:
        return msgspec.json.decode((self.folder / "report.json").read_bytes(), type=ShiftReport)

    @property
    def has_answers(self) -> bool:
        return self._round_file(0).exists()

    @contextmanager
    def claimed(self, *, wait: bool = True) -> Iterator[None]:
        """One process at a time conducts the run. A killed one's claim ends with it."""
        with (self.folder / "run.key").open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    @property
    def is_live(self) -> bool:
        with suppress(BlockingIOError), self.claimed(wait=False):
            return False
        return True

    def report(self, status: Status) -> None:
        self._write("status.json", status)

    def banks_keys(self) -> dict[str, SignedKey]:
        path = self.folder / "keys.json"
        return (
            msgspec.json.decode(path.read_bytes(), type=dict[str, SignedKey])
            if path.exists()
            else {}
        )

    def keep_banks_keys(self, keys: Mapping[str, SignedKey]) -> None:
        self._write("keys.json", keys)

    def remaining(self) -> tuple[str, ...]:
        """The banks that had not dropped out by the last stored round."""
        last = max(self.folder.glob("rounds/*.round"), default=None)
        return tuple(_read_round(last).answers) if last else self.order.terms.banks

    def recall(self, number: int, requests: Mapping[str, bytes]) -> dict[str, bytes] | None:
        if not (path := self._round_file(number)).exists():
            return None
        if (stored := _read_round(path)).digest != _digest(requests):
            raise FederationError(
                "This run cannot be resumed, as it would now ask other things than before. "
                "Use the version and the machine that it began with, or start a new run."
            )
        return stored.answers

    def keep(self, number: int, requests: Mapping[str, bytes], answers: dict[str, bytes]) -> None:
        with replacing(self._round_file(number)) as scratch:
            scratch.write_bytes(msgspec.msgpack.encode(_Round(_digest(requests), answers)))

    def _round_file(self, number: int) -> Path:
        return self.folder / "rounds" / f"{number:06d}.round"

    def _write(self, name: str, value: object) -> None:
        with replacing(self.folder / name) as scratch:
            scratch.write_bytes(msgspec.json.encode(value))


def _read_round(path: Path) -> _Round:
    return msgspec.msgpack.decode(path.read_bytes(), type=_Round)


def _digest(requests: Mapping[str, bytes]) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(requests)).digest()
