"""Fitting a cell on a fold and judging it on that fold's validation rows, at most once each."""

import operator
import time
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from statistics import fmean
from typing import NamedTuple

import msgspec

from ringfence.data.schema import Schema
from ringfence.models.blend import Blend
from ringfence.models.neural.inputs import Inputs
from ringfence.workflows.compare.engine import Engine, Job
from ringfence.workflows.compare.folds import Counted, Layout
from ringfence.workflows.compare.grid import Cell
from ringfence.workflows.compare.options import Options
from ringfence.workflows.compare.quality import Tuned, figures, tune
from ringfence.workflows.compare.store import Store
from ringfence.workflows.compare.tally import Tally, on_grid


class Trained(msgspec.Struct, frozen=True, eq=False):
    blend: Blend  # corrected for the strategy
    correction: float  # so these are the log-odds at which the model as fitted said 0.5
    ran: str
    equivalent: str | None
    seconds: float


class Trial(NamedTuple):
    trained: Trained
    validation: Tally


@dataclass(frozen=True, eq=False)
class Entry:
    """A cell, as its trials on the first folds show it."""

    cell: Cell
    trials: tuple[Trial, ...]
    options: Options

    @cached_property
    def validation(self) -> Tally:
        return reduce(operator.add, (trial.validation for trial in self.trials))

    @cached_property
    def tuned(self) -> Tuned:
        return tune(self.validation, self.options.tuning)

    @cached_property
    def merit(self) -> float:
        """What cells are ranked by. Higher is better."""
        criterion = self.options.rank_by
        value = figures(self.validation, self.tuned.cut, self.options.tuning)[criterion][0]
        return float(-value if criterion == "cost" else value)

    def mean(self) -> Trained:
        """The folds' models as one, in log-odds."""
        fits = [trial.trained for trial in self.trials]
        exact = fmean(fit.correction for fit in fits)
        total = reduce(operator.add, (fit.blend for fit in fits))
        return msgspec.structs.replace(
            fits[0],
            blend=total.scaled(1 / len(fits), on_grid(exact) - exact),
            correction=on_grid(exact),
            seconds=sum(fit.seconds for fit in fits),
        )


@dataclass(frozen=True, kw_only=True)
class Bench:
    engine: Engine
    store: Store
    schema: Schema
    layout: Layout
    inputs: Inputs
    options: Options

    def entry(self, cell: Cell, n_folds: int) -> Entry:
        return Entry(cell, tuple(self.trial(cell, fold) for fold in range(n_folds)), self.options)

    def trial(self, cell: Cell, fold: int) -> Trial:
        training, validation = self.layout.folds[fold]
        trained = self.train(cell, training)
        return Trial(trained, self.tally(trained.blend, validation))

    def train(self, cell: Cell, rows: Counted) -> Trained:
        job = Job(
            model=cell.model,
            strategy=cell.strategy if rows.changed_by(cell.strategy) else "none",  # saves a fit
            settings=cell.settings,
            rows=rows.selection,
            negatives=rows.negatives,
            positives=rows.positives,
            inputs=self.inputs,
            seed=self.options.seed,
        )
        trained = self.store.get(job, Trained, partial(self._fit, job))
        trained.blend.check(len(self.schema.features))  # it may come from a file
        return trained

    def tally(self, blend: Blend, rows: Counted) -> Tally:
        measure = partial(Tally.of, blend, rows.selection)
        return self.store.get((blend, rows), Tally, partial(self.engine.total, measure))

    def _fit(self, job: Job) -> Trained:
        started = time.monotonic()
        fit = self.engine.fit(job)
        correction = on_grid(job.recipe.correction)
        blend = fit.blend.scaled(1.0, correction)
        return Trained(blend, correction, fit.ran, fit.equivalent, time.monotonic() - started)
