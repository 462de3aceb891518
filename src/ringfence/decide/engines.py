"""The four engines. Each is a weighted sum of factors, and needs neither labels nor a model."""

import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ringfence.data.columns import blaming
from ringfence.data.formats.toml_files import read_toml
from ringfence.data.roles import Roles
from ringfence.decide.factors import FACTORS
from ringfence.decide.facts import FIELDS, FactReader, Facts
from ringfence.decide.rules import Rules, words
from ringfence.decide.settings import EngineSettings, Settings, check_settings, settings_from
from ringfence.errors import RingfenceError
from ringfence.models.risk import band, to_risk

_POINTS_WORTH_A_REASON = 5
# A first payment has no value for these. That is knowledge of the account, not a gap in it.
_NEED_A_PAST = ("hours_since_payment", "times_usual")


class FactorScore(msgspec.Struct, frozen=True, gc=False):
    name: str
    score: float  # from 0 to 100
    weight: float
    reason: str | None  # None when the factor adds too little to mention


class EngineResult(msgspec.Struct, frozen=True, kw_only=True):
    """If the engine abstained, `abstained` says why, and there is no risk, level or action."""

    risk: int | None = None
    level: str | None = None
    action: str | None = None
    factors: tuple[FactorScore, ...] = ()
    missing: tuple[str, ...] = ()  # fields and history features that it would have read
    abstained: str | None = None


class Engine:
    def __init__(self, settings: EngineSettings, rules: Rules, labels: list[str]) -> None:
        # In a fixed order, as the order of a file's keys must not change a rounding.
        self._factors = [
            (name, weight, FACTORS[name].strength, FACTORS[name].reason)
            for name, weight in sorted(settings.weights.items(), key=lambda w: (-w[1], w[0]))
            if weight > 0
        ]
        read = {fact for name, *_ in self._factors for fact in FACTORS[name].inputs}
        self._inputs = [(i, labels[i]) for i, fact in enumerate(Facts._fields) if fact in read]
        self._inputs_without_past = [
            (i, label) for i, label in self._inputs if Facts._fields[i] not in _NEED_A_PAST
        ]
        self._skipped = words(settings.skip_channels)
        self._rules = rules

    def assess(self, facts: Facts) -> EngineResult:
        if facts.channel in self._skipped:
            return EngineResult(abstained="It does not judge payments on this channel.")
        has_history = not math.isnan(facts.payments_in_hour + facts.amount)
        expected = self._inputs_without_past if has_history else self._inputs
        missing = tuple([label for i, label in expected if facts[i] != facts[i]])
        if 2 * len(missing) > len(self._inputs):
            why = f"It lacks {len(missing)} of its {len(self._inputs)} inputs."
            return EngineResult(missing=missing, abstained=why)

        factors, rules = [], self._rules
        for name, weight, strength, template in self._factors:
            score = 100.0 * strength(facts, rules)
            notable = weight * score >= _POINTS_WORTH_A_REASON
            reason = template.format(p=facts, r=rules) if notable else None
            factors.append(FactorScore(name, score, weight, reason))
        risk = weighted_risk(factors)
        _, level, action = band(risk)
        return EngineResult(
            risk=risk, level=level, action=action, factors=tuple(factors), missing=missing
        )


def weighted_risk(factors: list[FactorScore]) -> int:
    total = 1e-9  # keeps an exact half, such as 35.5, from rounding down by float error
    for factor in factors:
        total += factor.weight * factor.score
    return to_risk(total)


class Engines:
    """The engines of one engine file. Results depend on nothing but the arguments of `assess`."""

    def __init__(self, settings: Settings) -> None:
        check_settings(settings, FACTORS)
        self.settings = settings
        self.version = settings.version
        self.fields = tuple(settings.fields[field] for field in FIELDS)
        self._read = FactReader(settings.fields, settings.time_unit)
        rules = Rules(settings)
        self._engines = {
            name: Engine(engine, rules, self._read.labels)
            for name, engine in settings.engines.items()
        }

    @classmethod
    def from_toml(cls, text: str = "") -> "Engines":
        try:
            given = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise RingfenceError(f"It is not TOML: {error}. Correct that line.") from None
        return cls(settings_from(given))

    @classmethod
    def load(cls, path: Path | str | None = None) -> "Engines":
        """The engines of a file, or the default ones."""
        if path is None:
            return cls.from_toml()
        given = read_toml(Path(path))
        with blaming(path):
            return cls(settings_from(given))

    @property
    def roles(self) -> Roles:
        """The roles with which to keep a `History` when there is no model to take them from."""
        names = self.settings.fields
        return Roles(
            time=names["time"],
            amount=names["amount"],
            account=names["account"],
            counterparty=names["counterparty"],
            time_unit=self.settings.time_unit,
        )

    def assess(
        self, record: Mapping[str, Any], history: np.ndarray | None = None
    ) -> dict[str, EngineResult]:
        """Each engine's result for a flat record and the values that `History` gave for it."""
        facts = self._read(record, history)
        return {name: engine.assess(facts) for name, engine in self._engines.items()}
