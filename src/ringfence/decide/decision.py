"""One risk, with its reasons, from the engines and an optional model."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ringfence.data.agreed.mapping import NO_MAPPING
from ringfence.decide.asking import ModelAsker, ModelResult
from ringfence.decide.engines import EngineResult, Engines
from ringfence.decide.facts import NUMBERS
from ringfence.decide.fields import Quantities, absent
from ringfence.models.model import Model
from ringfence.models.risk import band

MOST_REASONS = 6


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    probability: float | None  # the model's, and None without one
    risk: int
    level: str
    action: str
    decided_by: str | None  # "model", an engine's name, or None if nothing could judge
    reasons: list[str]  # those behind the risk come first
    missing: list[str]  # fields that the model, an engine or history would have read
    engines: dict[str, EngineResult]
    engines_version: str
    model: ModelResult | None


class Decider:
    """Holds no state: the same record and history values always give the same decision."""

    def __init__(self, engines: Engines, model: Model | None = None) -> None:
        self.engines = engines
        self.model = model
        self.mapping = model.mapping if model else NO_MAPPING
        self._fields = frozenset(engines.fields)
        roles = model.schema.roles if model else engines.roles
        self._keys = [name for name in (roles.time, roles.account, roles.counterparty) if name]
        numbers = (engines.settings.fields[field] for field in NUMBERS)
        self.quantities = Quantities(numbers, model.schema if model else None, self.mapping)
        self._ask = ModelAsker(model) if model else None

    def decide(self, record: Mapping[str, Any], history: np.ndarray | None = None) -> Decision:
        """Judge a flat record in agreed terms, given the values that `History` gave for it."""
        return self.decide_many([record], [history])[0]

    def decide_many(
        self, records: Sequence[Mapping[str, Any]], histories: Sequence[np.ndarray | None]
    ) -> list[Decision]:
        """`decide` for each record. Step by step over all of them is quicker than one by one."""
        for record in records:
            self.quantities.check(record)
        engines = list(map(self.engines.assess, records, histories))
        models = self._ask(records, histories) if self._ask else [None] * len(records)
        return list(map(self._join, records, engines, models))

    def _join(
        self, record: Mapping[str, Any], engines: dict[str, EngineResult], model: ModelResult | None
    ) -> Decision:
        risks = self._risks_that_count(engines, model)
        ranked = sorted(risks, key=risks.__getitem__, reverse=True)
        risk = risks[ranked[0]] if ranked else 0
        _, level, action = band(risk)
        return Decision(
            probability=None if model is None else model.probability,
            risk=risk,
            level=level,
            action=action,
            decided_by=ranked[0] if ranked else None,
            reasons=_reasons(ranked, engines, model),
            missing=self._missing(record, engines, model),
            engines=engines,
            engines_version=self.engines.version,
            model=model,
        )

    def _missing(
        self, record: Mapping[str, Any], engines: dict[str, EngineResult], model: ModelResult | None
    ) -> list[str]:
        """Beside a model, an engine that abstains is most likely for another kind of row."""
        judges = [e for e in engines.values() if model is None or not e.abstained]
        missing = [name for e in judges for name in e.missing if name in self._fields]
        # Without its time or a party, a payment silently loses its history features.
        missing += absent(record, self._keys)
        if self.mapping:
            missing = list(map(self.mapping.own_name, missing))
        return sorted({*missing, *(model.missing if model else ())})

    def _risks_that_count(
        self, engines: dict[str, EngineResult], model: ModelResult | None
    ) -> dict[str, int]:
        of_model = {} if model is None else {"model": model.risk}
        of_engines = {name: e.risk for name, e in engines.items() if e.risk is not None}
        match self.engines.settings.combine:
            case "model":
                return of_model or of_engines
            case "engines":
                return of_engines or of_model
        return of_model | of_engines


def _reasons(
    ranked: list[str], engines: dict[str, EngineResult], model: ModelResult | None
) -> list[str]:
    """The model's, the deciding engine's, and those of any other engine that flags the payment."""
    if not ranked:
        return ["Nothing was checked: every engine abstained, and there is no model."]
    texts: list[str] = []
    for source in ranked:
        if source == "model" and model is not None:
            texts += _model_reasons(model)
        elif source == ranked[0] or engines[source].action != "approve":
            factors = sorted(engines[source].factors, key=lambda f: -f.weight * f.score)
            texts += [factor.reason for factor in factors if factor.reason]
    return list(dict.fromkeys(texts))[:MOST_REASONS] or ["Nothing unusual was found."]


def _model_reasons(model: ModelResult) -> list[str]:
    """A typical row may itself be flagged. Reasons that all lower the odds would not say why."""
    texts = [reason.text for reason in model.reasons]
    if band(model.risk).action == "approve" or any(r.effect > 0 for r in model.reasons):
        return texts
    chance = f"{100 * model.probability:.3g}%"
    return [f"The model gives a probability of {chance}, though no field adds much to it.", *texts]
