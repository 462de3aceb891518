"""A row's largest effects, in words."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import msgspec
import numpy as np

from ringfence.data.agreed.declarations import SPECIAL_SUFFIX
from ringfence.data.schema import Feature

MOST_REASONS = 3
_SMALLEST_EFFECT = math.log(1.1)


class Reason(msgspec.Struct, frozen=True):
    feature: str
    effect: float  # on the log-odds
    text: str


def reasons(
    features: Sequence[Feature],
    levels: Sequence[Mapping[int, str]],
    row: np.ndarray,
    effects: np.ndarray,
) -> list[Reason]:
    """What raised the odds most or, where nothing did, what lowered them most.

    `levels` names each feature's declared buckets. The model knows any other only by its hash.
    """
    order = effects.argsort().tolist()
    listed = effects.tolist()
    chosen = [i for i in order[: -MOST_REASONS - 1 : -1] if listed[i] >= _SMALLEST_EFFECT]
    return [
        Reason(
            features[i].name,
            listed[i],
            f"{_subject(features[i], levels[i], row.item(i))} {odds_phrase(listed[i])}",
        )
        for i in chosen or [i for i in order[:MOST_REASONS] if listed[i] < 0]
    ]


def odds_phrase(effect: float) -> str:
    verb = "multiplies" if effect > 0 else "divides"
    factor = math.exp(min(abs(effect), 20))
    return f"{verb} the odds by {_rounded(factor, 3)}"


def _subject(feature: Feature, levels: Mapping[int, str], value: float) -> str:
    if math.isnan(value):
        return f"{feature.name} (missing)"
    if feature.source == "special" and value in levels:
        return f"{feature.name.removesuffix(SPECIAL_SUFFIX)} (special code: {levels[int(value)]})"
    if feature.kind == "category":
        return f"{feature.name} ({levels[int(value)]})" if value in levels else feature.name
    if feature.kind == "date" and abs(value) < 700_000:
        return f"{feature.name} ({date(1970, 1, 1) + timedelta(days=value)})"
    return f"{feature.name} ({_rounded(value, 4)})"


def _rounded(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.{digits}g}"
