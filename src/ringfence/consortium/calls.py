"""Asking banks over a line that may fail: retries, deadlines and refusals."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from ringfence.bank.refusals import Reason, RefusalError
from ringfence.consortium.jobs import Patience
from ringfence.consortium.messages import Message, Reply, wrap

# Sends each bank its bytes once, and returns the replies that came within a few seconds.
Line = Callable[[Mapping[str, bytes]], dict[str, bytes]]

_PAUSE = 0.5  # seconds before a silent bank is tried again


class Heard(NamedTuple):
    answers: dict[str, bytes]
    refusals: list[RefusalError]


def call(line: Line, messages: Mapping[str, Message], patience: Patience) -> Heard:
    """Ask until each bank has answered, refused or run out of time. Asking twice is harmless."""
    waiting = {bank: wrap(message) for bank, message in messages.items()}
    started = time.monotonic()
    last_heard, heard = dict.fromkeys(waiting, started), Heard({}, [])
    while waiting:
        replies, now = line(waiting), time.monotonic()
        for bank, reply in _readable(replies).items():
            last_heard[bank] = now
            if reply.refusal is not None:
                reason = Reason.__members__.get(reply.refusal, Reason.MALFORMED)
                heard.refusals.append(RefusalError(bank, reason, _printable(reply.names)))
            elif reply.answer is not None:
                heard.answers[bank] = reply.answer
            else:
                continue
            del waiting[bank]
        in_time = now - started < patience.answer
        waiting = {
            b: m for b, m in waiting.items() if in_time and now - last_heard[b] < patience.silence
        }
        if waiting.keys() - replies.keys():
            time.sleep(_PAUSE)
    return Heard({b: heard.answers[b] for b in messages if b in heard.answers}, heard.refusals)


def _readable(replies: Mapping[str, bytes]) -> dict[str, Reply]:
    readable = {}
    for bank, reply in replies.items():
        try:
            readable[bank] = msgspec.msgpack.decode(reply, type=Reply)
        except (msgspec.DecodeError, ValueError, RecursionError):
            readable[bank] = Reply(refusal=Reason.MALFORMED.name)
    return readable


def _printable(names: tuple[str, ...]) -> list[str]:
    """They end up in the operator's terminal."""
    return [name[:100] if name.isprintable() else "?" for name in names[:50]]
