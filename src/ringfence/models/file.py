"""The model file: one JSON document with a format version and a checksum. It holds no code."""

import hashlib
from pathlib import Path

import msgspec

from ringfence.arrays import pack_array, unpack_array
from ringfence.data.agreed.declarations import Declarations
from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.graph.averages import check_relations
from ringfence.data.graph.nodes import Graph
from ringfence.data.history import places
from ringfence.data.roles import fold
from ringfence.data.schema import Schema
from ringfence.data.values import CLOCK
from ringfence.errors import RingfenceError
from ringfence.models.blend import Blend
from ringfence.models.neural.relational import Relational
from ringfence.models.record import Record
from ringfence.models.scorecard.card import Card

FORMAT = "ringfence-model"
FORMAT_VERSION = 1
LARGEST_FILE = 256 * 2**20


class Contents(msgspec.Struct, frozen=True, kw_only=True, eq=False, omit_defaults=True):
    schema: Schema
    record: Record
    threshold: float
    blend: Blend
    card: Card | None = None  # a scorecard's points, from which its blend was made
    graph: Graph | None = None  # only in a bank's own model
    mapping: BankMapping | None = None  # likewise

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise ValueError("expected a threshold between 0 and 1")
        if self.mapping and self.record.owner is None:
            raise ValueError("expected no bank's mapping in a shared model")
        agreed = [fold(rule.agreed) for rule in self.mapping.rules] if self.mapping else []
        if len(set(agreed)) < len(agreed):
            raise ValueError("expected a mapping with one rule for each column")
        _check_derived(self.schema)
        Declarations(self.schema.roles).check()
        self.blend.check(len(self.schema.features))
        if self.card is not None:
            self.card.check(self.schema)
            self.card.check_against(self.blend)
        check_relations(self.schema)
        if self.graph is not None:
            self.graph.check(self.schema)
        for part in self.blend.parts:
            if isinstance(part, Relational):
                part.check_relations(self.schema)


def _check_derived(schema: Schema) -> None:
    """The features that are worked out, and not read from a cell, are found by their names."""
    places(schema)
    if any(f.source == "clock" and f.name not in CLOCK for f in schema.features):
        raise ValueError(f"expected the clock's features to be among {', '.join(CLOCK)}")


class _Envelope(msgspec.Struct):
    format: str
    version: int
    sha256: str  # of the bytes of `model`, as they stand in the file
    model: msgspec.Raw


def to_bytes(contents: Contents) -> bytes:
    body = msgspec.json.encode(contents, enc_hook=pack_array)
    if len(body) > LARGEST_FILE - 1024:
        raise RingfenceError(
            f"The model would be over {LARGEST_FILE >> 20} MB, as it holds the bank's graph. "
            "Train on fewer rows or edges."
        )
    checksum = hashlib.sha256(body).hexdigest()
    return msgspec.json.encode(_Envelope(FORMAT, FORMAT_VERSION, checksum, msgspec.Raw(body)))


def from_bytes(data: bytes, name: str) -> Contents:
    """`name` is what messages call the file."""
    remedy = "Use a .model file from `ringfence train`, or copy it again."
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
    except (ValueError, msgspec.DecodeError, RecursionError):
        envelope = None
    if envelope is None or envelope.format != FORMAT:
        raise RingfenceError(f"{name} is not a Ringfence model, or is cut short. {remedy}")
    if envelope.version > FORMAT_VERSION:
        raise RingfenceError(
            f"{name} has format version {envelope.version}, and this Ringfence reads up to "
            f"{FORMAT_VERSION}. Upgrade Ringfence."
        )
    if hashlib.sha256(envelope.model).hexdigest() != envelope.sha256:
        raise RingfenceError(f"{name} is damaged: it does not match its checksum. {remedy}")
    try:
        return msgspec.json.decode(envelope.model, type=Contents, dec_hook=unpack_array)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise RingfenceError(f"{name} is not a valid model ({error}). {remedy}") from None


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise RingfenceError(f"There is no model file at {path}. `ringfence train` writes them.")
    if path.stat().st_size > LARGEST_FILE:
        raise RingfenceError(
            f"{path} is larger than any model ({LARGEST_FILE >> 20} MB). Check that the model "
            "comes first on the command line."
        )
    return path.read_bytes()
