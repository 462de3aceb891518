"""All that passes between the coordinator and a bank."""

import hashlib
from importlib.metadata import version

import msgspec

from ringfence.bank.registry import QUERIES, STEPS
from ringfence.federation.terms import Terms
from ringfence.privacy.keys import SignedKey
from ringfence.workflows.plan import Plan

_REGISTRY = repr([(kind.__name__, kind.__struct_fields__) for kind in (*QUERIES, *STEPS)])
VERSION = f"{version('ringfence')}+{hashlib.sha256(_REGISTRY.encode()).hexdigest()[:8]}"


class Join(msgspec.Struct, frozen=True, tag=True):
    """Answered with the bank's `SignedKey`."""

    terms: Terms
    plan: Plan  # for the bank's own model; only the terms say what may leave


class Meet(msgspec.Struct, frozen=True, tag=True):
    keys: tuple[SignedKey, ...]
    coordinator: bytes


class Ask(msgspec.Struct, frozen=True, tag=True):
    request: bytes


class Finish(msgspec.Struct, frozen=True, tag=True):
    shared_model: bytes


Message = Join | Meet | Ask | Finish


class Envelope(msgspec.Struct, frozen=True):
    """The one layout that every version must be able to read."""

    version: str
    message: bytes


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    """An answer, a refusal, or word that the bank is still working."""

    answer: bytes | None = None
    refusal: str | None = None  # the name of a `Reason`
    names: tuple[str, ...] = ()


def wrap(message: Message) -> bytes:
    return msgspec.msgpack.encode(Envelope(VERSION, msgspec.msgpack.encode(message)))
