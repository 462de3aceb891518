"""The fits that make up a run: the shared model, a bank's model of its own rows, and the blend."""

from typing import NamedTuple

import numpy as np

from ringfence.bank.pooled import Pooled
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.federation.terms import Terms
from ringfence.learn.blending import Blended, Candidate, blend_models, own_threshold
from ringfence.learn.catalog import Fitted, fit
from ringfence.learn.training import Training, Watcher
from ringfence.models.blend import Blend
from ringfence.models.file import Contents
from ringfence.models.model import Model
from ringfence.models.record import Protection, Record, Round
from ringfence.workflows.plan import Plan


class PooledFit(NamedTuple):
    fitted: Fitted
    margins: np.ndarray


def fit_pooled(
    pooled: Pooled, plan: Plan, *, own: bool = False, watcher: Watcher | None = None
) -> PooledFit:
    training = Training(federation=pooled, seed=plan.seed, own=own, watcher=watcher)
    return PooledFit(fit(plan.model, training, plan.tuning), pooled.margins())


def fit_alone(rows: Rows, schema: Schema, plan: Plan, watcher: Watcher | None = None) -> Blended:
    fitted, margins = fit_pooled(Pooled.exact(rows, schema), plan, own=True, watcher=watcher)
    return Blended(fitted.blend, margins, own_threshold(rows, margins, plan.tuning), 0.0)


def join(
    rows: Rows, alone: Blended, shared: Blend, margins: np.ndarray, plan: Plan, *, private: bool
) -> Blended:
    """`margins` are what the shared training left with these rows."""
    own = Candidate(alone.blend, alone.margins)
    return blend_models(rows, own, Candidate(shared, margins), plan.tuning, private=private)


def protection_of(terms: Terms) -> Protection:
    if len(terms.banks) == 1:
        return Protection(mode="alone", banks=terms.banks, period=terms.period)
    return Protection(
        mode="exact" if terms.budget is None else "private",
        banks=terms.banks,
        budget=terms.budget,
        unit=terms.unit,
        colluders=terms.colluders,
        period=terms.period,
    )


def to_model(
    fitted: Fitted | Blended, owner: str | None, terms: Terms, plan: Plan, rounds: list[Round]
) -> Model:
    record = Record(
        kind=plan.model,
        owner=owner,
        protection=protection_of(terms),
        goal=plan.tuning.goal,
        rounds=tuple(rounds),
        shared_weight=fitted.shared_weight if isinstance(fitted, Blended) else 1.0,
    )
    return Model(
        Contents(schema=terms.schema, record=record, threshold=fitted.threshold, blend=fitted.blend)
    )
