"""All that passes between the coordinator and a bank."""

import hashlib
from importlib.metadata import version
from typing import Any, Self

import msgspec

from ringfence.bank.registry import QUERIES, STEPS
from ringfence.federation.terms import Terms
from ringfence.learn.imbalance import Strategy
from ringfence.learn.thresholds import Tuning
from ringfence.privacy.keys import SignedKey
from ringfence.workflows.plan import Plan


class Fitting(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a bank is to fit its own model. It is not signed, so nothing that leaves depends on it.

    It cannot hold weights to start from: that model is the bank's defence against the shared one.
    """

    model: str
    settings: dict[str, Any]
    device: str
    imbalance: Strategy
    tuning: Tuning
    seed: int
    drop_shifted: bool

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(**{name: getattr(plan, name) for name in cls.__struct_fields__})

    def plan(self, terms: Terms) -> Plan:
        """Whatever the terms say is taken from them, so that the two cannot disagree."""
        return Plan(
            roles=terms.schema.roles,
            budget=terms.budget,
            colluders=terms.colluders,
            rule=terms.rule,
            faulty=terms.faulty or None,
            period=terms.period,
            test_from=terms.test_from,
            **msgspec.structs.asdict(self),
        )


class Join(msgspec.Struct, frozen=True, tag=True):
    """Answered with the bank's `SignedKey`."""

    terms: Terms
    fitting: Fitting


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


_KINDS: tuple[type[msgspec.Struct], ...] = (Terms, Fitting, *QUERIES, *STEPS)
_LAYOUTS = repr([(kind.__name__, kind.__struct_fields__) for kind in _KINDS])
VERSION = f"{version('ringfence')}+{hashlib.sha256(_LAYOUTS.encode()).hexdigest()[:8]}"


def wrap(message: Message) -> bytes:
    return msgspec.msgpack.encode(Envelope(VERSION, msgspec.msgpack.encode(message)))
