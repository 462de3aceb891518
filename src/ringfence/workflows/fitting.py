"""The fits that make up a run: the shared model, a bank's model of its own rows, and the blend."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.arrays import unpack_array
from ringfence.bank.holdings import Spread
from ringfence.bank.pooled import Pooled
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.federation.protocol import Federation
from ringfence.federation.robust import Robust
from ringfence.federation.terms import Terms
from ringfence.learn.blending import Blended, Candidate, blend_models, own_threshold
from ringfence.learn.fitting import Fitted, fit
from ringfence.learn.neural.queries import AnyNetwork
from ringfence.learn.shift.detection import find_shift
from ringfence.learn.shift.findings import Findings
from ringfence.learn.training import Training, Watcher
from ringfence.models.file import Contents
from ringfence.models.model import Model
from ringfence.models.record import Protection, Record, Round
from ringfence.workflows.cards import as_one_card, in_points
from ringfence.workflows.intake import Intake
from ringfence.workflows.plan import Plan, Progress

_SHIFT_SPEND = 0.2


class PooledFit(NamedTuple):
    fitted: Fitted
    margins: np.ndarray


def watching(progress: Progress, task: str) -> Watcher:
    return lambda round_, of, _: progress(task, round_.number, of)


def fit_pooled(
    pooled: Pooled, plan: Plan, *, own: bool = False, watcher: Watcher | None = None
) -> PooledFit:
    blend, threshold = fit(plan.model, _training(pooled, plan, watcher, own=own), plan.tuning)
    return PooledFit(Fitted(pooled.personal(blend), threshold), pooled.margins())


def _training(
    federation: Federation, plan: Plan, watcher: Watcher | None, *, own: bool = False
) -> Training:
    decode = msgspec.msgpack.Decoder(AnyNetwork, dec_hook=unpack_array).decode
    shifted = None if own else plan.shifted
    return Training(
        federation=federation,
        seed=plan.seed,
        own=own,
        watcher=watcher,
        settings=plan.checked_settings(),
        device=plan.device,
        imbalance=plan.imbalance,
        left_out=shifted or (),
        spent=0.0 if shifted is None else _SHIFT_SPEND,  # as in the run that this one repeats
        start=decode(plan.start) if plan.start else None,
    )


class SharedFit(NamedTuple):
    fitted: Fitted
    protection: Protection
    rounds: tuple[Round, ...]
    shift: Findings | None


def fit_shared(federation: Federation, plan: Plan, watcher: Watcher | None = None) -> SharedFit:
    """The coordinator's whole part, the same over any runner."""
    terms = federation.terms
    robust = None if terms.rule == "sum" else Robust(federation)
    training = _training(robust or federation, plan, watcher)
    shift = None
    if plan.drop_shifted and plan.shifted is None:
        shift = find_shift(training, spend=_SHIFT_SPEND)
        training.left_out = tuple(shift.dropped_features)
    fitted = fit(plan.model, training, plan.tuning)
    protection = msgspec.structs.replace(
        protection_of(terms),
        shift_test=shift is not None,
        set_aside=robust.set_aside if robust else (),
        dropped=tuple(bank for bank in terms.banks if bank not in federation.banks),
    )
    return SharedFit(fitted, protection, tuple(training.rounds), shift)


def fit_alone(
    rows: Rows,
    schema: Schema,
    plan: Plan,
    watcher: Watcher | None = None,
    spread: Spread | None = None,
) -> Blended:
    """With `spread`, the model learns from those rows, and `rows` are their sample."""
    pooled = Pooled.exact(spread or rows, schema)
    fitted, margins = fit_pooled(pooled, plan, own=True, watcher=watcher)
    return Blended(
        fitted.blend, margins, own_threshold(rows, margins, plan.tuning), 0.0, rows.graph
    )


def join(rows: Rows, alone: Blended, shared: Candidate, plan: Plan, terms: Terms) -> Blended:
    """`shared` is the holdings' `personal` model, and the margins that the run left with them."""
    own, private = Candidate(alone.blend, alone.margins), terms.budget is not None
    blended = blend_models(rows, own, shared, plan.tuning, private=private)
    return as_one_card(blended, rows, terms.schema, plan)


def protection_of(terms: Terms) -> Protection:
    if len(terms.banks) == 1:
        return Protection(mode="alone", banks=terms.banks, period=terms.period)
    return Protection(
        mode="exact" if terms.budget is None else "private",
        banks=terms.banks,
        budget=terms.budget,
        unit=terms.unit,
        colluders=terms.colluders,
        aggregate=terms.rule,
        period=terms.period,
    )


def shared_model(shared: SharedFit, schema: Schema, plan: Plan) -> Model:
    record = Record(
        kind=plan.model,
        owner=None,
        protection=shared.protection,
        goal=plan.tuning.goal,
        rounds=shared.rounds,
        shifted=shared.shift.dropped if shared.shift else None,
    )
    blend, threshold = shared.fitted
    contents = Contents(schema=schema, record=record, threshold=threshold, blend=blend)
    return Model(in_points(contents, plan, names={}))


def own_model(
    bank: str,
    blended: Blended,
    shared: Model | None,
    terms: Terms,
    plan: Plan,
    intake: Intake,
) -> Model:
    record = Record(
        kind=plan.model,
        owner=bank,
        protection=shared.record.protection if shared else protection_of(terms),
        goal=plan.tuning.goal,
        rounds=shared.record.rounds if shared else (),
        shifted=shared.record.shifted if shared else None,
        shared_weight=blended.shared_weight,
    )
    contents = Contents(
        schema=terms.schema,
        record=record,
        threshold=blended.threshold,
        blend=blended.blend,
        graph=blended.graph,
    )
    return Model(in_points(contents, plan, intake.names[bank])).with_mapping(
        intake.mappings.get(bank)
    )
