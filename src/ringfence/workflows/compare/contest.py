"""Choosing the winner. Nothing here reads a test row.

Every cell is judged on one fold. That holds few positives, so the leaders are then cross-validated,
and the winner is the best of them on the out-of-fold scores of all rows outside the test.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ringfence.workflows.compare.grid import Cell
from ringfence.workflows.compare.search import Searched, search
from ringfence.workflows.compare.trials import Bench, Entry, Trained
from ringfence.workflows.plan import Progress

FINALISTS = 4


class Contest(NamedTuple):
    cells: list[Entry]  # all on the same folds, the best first
    finalists: list[Entry]  # on every fold, the best first; a search's best is among them
    searched: Searched | None
    final: Trained  # the winner, from all rows outside the test

    @property
    def winner(self) -> Entry:
        return self.finalists[0]


def hold_contest(bench: Bench, progress: Progress) -> Contest:
    options, n_folds = bench.options, len(bench.layout.folds)
    cells = _entries(bench, options.cells, n_folds if options.folds else 1, progress, "Fitting")
    leaders = [entry.cell for entry in cells[:FINALISTS]]
    finalists = _entries(bench, leaders, n_folds, progress, "Cross-validating the best")
    searched = search(bench, finalists, progress) if options.search else None
    if searched:
        finalists = _ranked([*finalists, *_ranked(searched.entries)[:1]])
    progress("Finishing the winner", 0, 1)
    final = _from_all_rows(bench, finalists[0])
    progress("Finishing the winner", 1, 1)
    return Contest(cells, finalists, searched, final)


def _entries(
    bench: Bench, cells: Sequence[Cell], n_folds: int, progress: Progress, task: str
) -> list[Entry]:
    fits = [(cell, fold) for fold in range(n_folds) for cell in cells]
    for done, (cell, fold) in enumerate(fits):
        progress(task, done, len(fits))
        bench.trial(cell, fold)
    progress(task, len(fits), len(fits))
    return _ranked(bench.entry(cell, n_folds) for cell in cells)


def _ranked(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.merit)


def _from_all_rows(bench: Bench, winner: Entry) -> Trained:
    """By time, the early folds' models have seen little, so one is fitted anew."""
    if bench.options.split == "time":
        return bench.train(winner.cell, bench.layout.untested)
    return winner.mean()
