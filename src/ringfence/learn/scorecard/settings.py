"""What `--set` can change about a scorecard."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from msgspec import Meta

from ringfence.data.columns import Header
from ringfence.data.roles import as_words
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.learn.settings import Settings
from ringfence.models.scorecard.card import BaseOdds, BaseScore, PointsToDouble, Scaling, on_a_card

Trend = Literal["free", "either", "up", "down"]  # of the risk, as a number grows

MOST_DECLARED = 8  # special codes in one column

_EXAMPLES = {"monotone": "age:down,debt:up,income", "special": "-1,age:0"}


class ScorecardSettings(Settings, frozen=True, kw_only=True):
    manual: ClassVar[str] = "docs/scorecard.md"

    monotone: str | bool | tuple[str, ...] = ()  # all, or such as "age:down,income"
    special: str | float | tuple[str | float, ...] = ()  # such as "-1,age:0"
    bins: Annotated[int, Meta(ge=2, le=20)] = 8  # the most for a column, gaps and codes aside
    smallest_bin: Annotated[float, Meta(ge=0, le=0.5)] = 0.01  # a range's share of the rows
    columns: Annotated[int, Meta(ge=1, le=60)] = 30  # the most on the card
    base_score: BaseScore = 600
    base_odds: BaseOdds = 50.0
    pdo: PointsToDouble = 20.0

    @property
    def scaling(self) -> Scaling:
        return Scaling(base_score=self.base_score, base_odds=self.base_odds, pdo=self.pdo)

    def check(self, schema: Schema) -> None:
        if not any(map(on_a_card, schema.features)):
            raise RingfenceError(
                "A scorecard reads a row's own columns, and there are none. Add some, or choose "
                "--model trees, which also reads the history."
            )
        self.trends(schema)
        self.declared_codes(schema)

    def trends(self, schema: Schema) -> dict[int, Trend]:
        """By feature."""
        trends: dict[int, Trend] = dict.fromkeys(range(len(schema.features)), "free")
        words = as_words("monotone", self.monotone)
        switches = {word for word in words if word.lower() in ("all", "true", "none", "false")}
        if any(word.lower() in ("all", "true") for word in switches):
            trends = dict.fromkeys(trends, "either")
        for word in (word for word in words if word not in switches):
            name, _, way = word.rpartition(":")
            if name and (way := way.strip().lower()) in ("up", "down"):
                trends[_find(schema, name, "monotone")] = "up" if way == "up" else "down"
            else:
                trends[_find(schema, word, "monotone")] = "either"
        return trends

    def declared_codes(self, schema: Schema) -> dict[int, np.ndarray]:
        """By feature. A code with no column before it is one in every column of numbers."""
        numbers = [index for index, each in enumerate(schema.features) if each.kind == "number"]
        codes: dict[int, set[float]] = {index: set() for index in range(len(schema.features))}
        for word in as_words("special", self.special):
            name, _, code = word.rpartition(":")
            for index in [_find(schema, name, "special")] if name else numbers:
                codes[index].add(_code(code))
        if max(map(len, codes.values()), default=0) > MOST_DECLARED:
            raise RingfenceError(
                f"A column can have {MOST_DECLARED} special codes at most. Name each code's "
                "column, as in --set special=age:-1, or declare the column a category."
            )
        return {index: np.unique(np.array([*own], np.float32)) for index, own in codes.items()}


def _find(schema: Schema, name: str, setting: str) -> int:
    readable = {each.name: index for index, each in enumerate(schema.features) if on_a_card(each)}
    purpose = f" among the features, for --set {setting} (as in {_EXAMPLES[setting]})"
    index = readable[Header(readable).find(name, purpose)]
    if schema.features[index].kind == "category":
        raise RingfenceError(
            f"--set {setting} is for numbers, but '{name}' is a category. Leave it out."
        )
    return index


def _code(text: str) -> float:
    try:
        code = float(text.replace("−", "-"))
    except ValueError:
        code = math.nan
    if not abs(code) < 1e38:
        raise RingfenceError(
            f"--set special takes numbers, each perhaps after its column, as in -1,age:0. "
            f"Got {text!r}."
        )
    return code + 0.0
