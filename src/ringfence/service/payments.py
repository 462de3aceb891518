"""A payment as it arrives: reading it, and giving it an id."""

import os
import time
from typing import NamedTuple

import msgspec

from ringfence.data.roles import fold
from ringfence.errors import RingfenceError
from ringfence.service import limits
from ringfence.service.cards import Cards, Record
from ringfence.service.problems import TooLargeError

Flat = dict[str, str | int | float | bool | None]

# A typed decoder stops at the first nested value, so nesting costs nothing however deep it is.
_decode = msgspec.json.Decoder(Flat).decode
_LETTERS = str.maketrans("0123456789abcdef", "abcdefghijklmnop")


class Payment(NamedTuple):
    sent_id: str  # which is given back to the sender, and never stored
    id: str  # with tokens for card numbers
    actor: str
    record: Record
    masked: Record
    cards: bytes | None


def read_record(body: bytes | str | msgspec.Raw) -> Record:
    if len(body) > limits.BODY_BYTES:
        raise TooLargeError(f"A payment may have {limits.BODY_BYTES} bytes. Leave out some fields.")
    try:
        record = _decode(body)
    except msgspec.ValidationError:
        raise RingfenceError(
            "A payment is one flat JSON object, whose values are text, finite numbers, true, "
            "false or null. Flatten any lists and objects in it."
        ) from None
    except (msgspec.DecodeError, UnicodeError):
        raise RingfenceError("This is not JSON in UTF-8. Send one flat JSON object.") from None
    if len(record) > limits.FIELDS:
        raise TooLargeError(f"A payment may have {limits.FIELDS} fields. Leave out some.")
    return record


def accept(
    record: Record, id_field: str | None, idempotency_key: str | None, actor: str, cards: Cards
) -> Payment:
    given = _field(record, id_field) if id_field else None
    if given is None or given == "":
        given = idempotency_key or _new_id()
    sent_id = as_name(given)
    if (
        isinstance(given, bool)
        or len(sent_id) > limits.NAME_CHARACTERS
        or not sent_id.isprintable()
    ):
        raise RingfenceError(
            f"An id is a number, or up to {limits.NAME_CHARACTERS} printable characters. "
            "Send another."
        )
    return Payment(sent_id, cards.mask(sent_id), actor, record, *cards.hide(record))


def searchable(value: object) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    return as_name(value)[: limits.NAME_CHARACTERS].replace("\0", "\ufffd")


def as_name(value: object) -> str:
    """17.0 is 17: a row taken from a table of numbers often has nothing but floats."""
    if type(value) is float and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return str(value)


def _field(record: Record, name: str) -> object:
    if name in record:
        return record[name]
    return next((value for key, value in record.items() if fold(key) == fold(name)), None)


def _new_id() -> str:
    """In order of time, which keeps the index compact. In letters, so never like a card number."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(6).hex()}".translate(_LETTERS)
