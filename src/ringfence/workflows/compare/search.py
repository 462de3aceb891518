"""A search of the leading cells' settings within a time budget, by Optuna's TPE.

Proposals follow from the seed and the scores so far, and the budget is charged with the seconds
that each fit first took. So an interrupted search replays from the store and then goes on.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import optuna

from ringfence.workflows.compare.grid import MODELS, Cell, Setting
from ringfence.workflows.compare.trials import Bench, Entry
from ringfence.workflows.plan import Progress

_CELLS_SEARCHED = 3
_RANDOM_TRIALS = 6
_MOST_TRIALS = 1000
_LEAST_SECONDS = 0.02  # for a fit, as proposing and scoring take time too


class Searched(NamedTuple):
    entries: list[Entry]  # those that went through every fold
    tried: int
    seconds: float


def search(bench: Bench, leaders: Sequence[Entry], progress: Progress) -> Searched:
    """No fit starts once the budget is spent, but one that has started is finished."""
    leaders, budget = leaders[:_CELLS_SEARCHED], bench.options.search
    entries, spent, tried = [], 0.0, 0
    with _study(bench.options.seed) as study:
        while spent < budget and tried < _MOST_TRIALS:
            trial = study.ask()
            entry, seconds = _tried(bench, trial, _proposed(trial, leaders), budget - spent)
            if len(entry.trials) == len(bench.layout.folds):
                study.tell(trial, entry.merit)
                entries.append(entry)
            else:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            spent, tried = spent + seconds, tried + 1
            progress("Searching settings", int(100 * min(spent / budget, 1)), 100)
    return Searched(entries, tried, spent)


def _tried(bench: Bench, trial: optuna.Trial, cell: Cell, left: float) -> tuple[Entry, float]:
    """Fold by fold, until the cell falls behind earlier proposals or the time is up."""
    seconds = 0.0
    for n_folds in range(1, len(bench.layout.folds) + 1):
        entry = bench.entry(cell, n_folds)
        seconds += max(entry.trials[-1].trained.seconds, _LEAST_SECONDS)
        trial.report(entry.merit, n_folds)
        if seconds >= left or trial.should_prune():
            break
    return entry, seconds


def _proposed(trial: optuna.Trial, leaders: Sequence[Entry]) -> Cell:
    model, strategy, _ = leaders[trial.suggest_categorical("cell", range(len(leaders)))].cell
    ranges = MODELS[model].settings.items()
    return Cell(model, strategy, {n: _suggested(trial, f"{model} {n}", s) for n, s in ranges})


def _suggested(trial: optuna.Trial, name: str, setting: Setting) -> float:
    if isinstance(setting.default, int):
        return trial.suggest_int(name, int(setting.low), int(setting.high), log=True)
    return float(f"{trial.suggest_float(name, setting.low, setting.high, log=True):.3g}")


@contextmanager
def _study(seed: int) -> Iterator[optuna.Study]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed % 2**32),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=2),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)
