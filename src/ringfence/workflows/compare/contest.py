"""Choosing the winner. Nothing here reads a test row.

Every cell is judged on one fold. That holds few positives, so the leaders race on: each further
fold adds to their evidence and drops the last of them. The winner is the best of those that
finish, on the out-of-fold scores of all rows outside the test.
"""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from ringfence.workflows.compare.search import Searched, search
from ringfence.workflows.compare.trials import Bench, Entry, Trained
from ringfence.workflows.plan import Progress

_RUNNERS = (14, 8, 5, 4)  # the cells that go on to the second fold, the third, and so on


class Contest(NamedTuple):
    cells: list[Entry]  # each on the folds that it lasted, the best first
    finalists: list[Entry]  # on every fold, the best first; a search's best is among them
    searched: Searched | None
    final: Trained  # the winner, from all rows outside the test

    @property
    def winner(self) -> Entry:
        return self.finalists[0]


def hold_contest(bench: Bench, progress: Progress) -> Contest:
    cells = _race(bench, progress)
    finalists = [entry for entry in cells if len(entry.trials) == len(bench.layout.folds)]
    searched = search(bench, finalists, progress) if bench.options.search else None
    if searched:
        finalists = _ranked([*finalists, *_ranked(searched.entries)[:1]])
    return Contest(cells, finalists, searched, _from_all_rows(bench, finalists[0]))


def _race(bench: Bench, progress: Progress) -> list[Entry]:
    """A cell that lasts longer ranks higher."""
    cells, n_folds = bench.options.cells, len(bench.layout.folds)
    later = (_RUNNERS[min(fold, len(_RUNNERS) - 1)] for fold in range(n_folds - 1))
    sizes = [len(cells), *(len(cells) if bench.options.folds else n for n in later)]
    n_fits, done = sum(min(size, len(cells)) for size in sizes), count()
    ranking: list[Entry] = []
    for fold, size in enumerate(sizes):
        running = [entry.cell for entry in ranking[:size]] or cells
        entries = []
        for cell in filter(running.__contains__, cells):  # in the order that resamples least
            progress("Fitting", next(done), n_fits)
            entries.append(bench.entry(cell, fold + 1))
        ranking[:size] = _ranked(entries)
    progress("Fitting", n_fits, n_fits)
    return ranking


def _ranked(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.merit)


def _from_all_rows(bench: Bench, winner: Entry) -> Trained:
    """By time, the early folds' models have seen little, so one is fitted anew."""
    if bench.options.split == "time":
        return bench.train(winner.cell, bench.layout.untested)
    return winner.mean()
