"""A worker's side of a run: its partitions stay on its own disk, with all that the run adds.

Nothing here is trusted to last. Each visit uses up a stamp and leaves a new one. State that a task
left half changed, or whose reply was lost, has no stamp that the driver knows, and is made again.
"""

import gc
import secrets
import shutil
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from ringfence.bank.holdings import Holdings
from ringfence.data.hashing import row_keys
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.federation.queries import Step
from ringfence.federation.terms import Terms
from ringfence.spark import shelf
from ringfence.spark.files import scratch_folder
from ringfence.spark.shelf import Ticket


class Depot(NamedTuple):
    """The partitions that one task answers for. They never change."""

    folder: Path
    rows: list[Ticket]


class State(NamedTuple):
    """A depot's `Holdings`, after all steps so far."""

    stamp: Path
    holdings: list[Ticket]


class Miss(Enum):
    ELSEWHERE = "the task ran on a machine that does not have the depot"
    STALE = "the state is gone, or may have changed"


class Visit(NamedTuple):
    terms: Terms
    states: dict[int, State]  # by depot; one without is made from its rows
    missed: Sequence[Step]  # the steps that such a depot must take first
    ask: Callable[[Holdings, Rows], Any]
    combine: Callable[[Any, Any], Any]


def digest(rows: Rows) -> int:
    """A hash of the rows, in any order. Those of partitions add up to that of all, modulo 2**64."""
    return int(row_keys(rows.features, np.arange(len(rows.features)), [rows.keys]).sum())


def stock(partitions: Iterable[Rows], digests: frozenset[int]) -> list[Depot]:
    """Spark runs this again if a worker is lost, and may then have to read the files again."""
    folder, tickets = Path(mkdtemp(prefix="ringfence-", dir=scratch_folder())), []
    for rows in partitions:
        if digest(rows) not in digests:
            raise RingfenceError("The table changed while it was in use. Start again.")
        tickets.append(shelf.put(rows, folder))
    return [Depot(folder, tickets)]


def visit(number: int, depot: Depot, call: Visit) -> tuple[State, Any] | Miss:
    _spare_the_collector()
    shelf.forget_removed()
    if not depot.folder.exists():
        return Miss.ELSEWHERE
    state = call.states.get(number)
    if state is not None and not _claim(state, depot):
        return Miss.STALE
    folder = state.stamp.parent if state else Path(mkdtemp(dir=depot.folder))
    tickets, total = [], None
    for at, stocked in enumerate(depot.rows):
        earlier = state.holdings[at] if state else stocked
        holdings, rows = shelf.take(earlier) if state else _caught_up(shelf.take(stocked), call)
        found = call.ask(holdings, rows)
        total = call.combine(total, found) if at else found
        tickets.append(shelf.put((holdings, rows), folder, earlier))
    stamp = folder / f"{secrets.token_hex(8)}.stamp"
    stamp.touch()
    return State(stamp, tickets), total


def clear(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shelf.forget_removed()


@cache
def _spare_the_collector() -> None:
    """PySpark collects garbage after each task. Walking the libraries would outlast the query."""
    gc.freeze()


def _claim(state: State, depot: Depot) -> bool:
    """Of several attempts at one task, only one can remove the stamp."""
    try:
        state.stamp.unlink()
    except FileNotFoundError:
        return False
    return state.stamp.is_relative_to(depot.folder)


def _caught_up(rows: Rows, call: Visit) -> tuple[Holdings, Rows]:
    holdings = Holdings(rows, call.terms, threads=1)
    holdings.answer(call.missed, None)
    return holdings, rows
