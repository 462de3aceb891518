"""A card of whole-number points, and the scale that ties them to the odds."""

import math
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ringfence.data.schema import Feature, Schema
from ringfence.models.blend import Blend, log_odds
from ringfence.models.scorecard.steps import Steps, stepped_blend, steps_by_feature

_MOST_POINTS = 2**31

BaseScore = Annotated[int, Meta(ge=-100_000, le=100_000)]
BaseOdds = Annotated[float, Meta(ge=1e-6, le=1e6)]
PointsToDouble = Annotated[float, Meta(ge=5, le=10_000)]  # fewer would lose much to rounding
Names = dict[int, tuple[str, ...]]  # by hash bucket, the categories known to fall in it


def on_a_card(feature: Feature) -> bool:
    """A card is filled in from one application's cells, with no clock, history or graph."""
    return feature.source in ("column", "special")


class Scaling(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """At `base_score` there are `base_odds` good rows to a bad one. `pdo` more points double it."""

    base_score: BaseScore
    base_odds: BaseOdds
    pdo: PointsToDouble

    @property
    def slope(self) -> float:
        """Points for each unit of the log-odds of a bad row."""
        return -self.pdo / math.log(2)

    def describe(self) -> str:
        return (
            f"{self.base_score} points are odds of {self.base_odds:g} good to 1 bad, "
            f"and {self.pdo:g} more double them"
        )

    def points(self, margin: float) -> float:
        return self.base_score + self.slope * (margin + math.log(self.base_odds))

    def log_odds(self, points: float) -> float:
        return (points - self.base_score) / self.slope - math.log(self.base_odds)


class Characteristic(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    feature: int
    points: Steps  # whole numbers, of which the least is 0
    typical: float  # about the mean of the training rows' points
    names: Names = {}


class Card(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """A row's score is `base_points` plus its points for each characteristic. More is safer."""

    scaling: Scaling
    base_points: Annotated[int, Meta(gt=-_MOST_POINTS, lt=_MOST_POINTS)]
    characteristics: tuple[Characteristic, ...]

    def check(self, schema: Schema) -> None:
        for each in self.characteristics:
            each.points.check()
            whole = np.rint(each.points.levels).clip(0, _MOST_POINTS) == each.points.levels
            known = 0 <= each.feature < len(schema.features)
            if not (whole.all() and known and on_a_card(schema.features[each.feature])):
                raise ValueError("expected a card of whole points for the model's features")

    def check_against(self, blend: Blend) -> None:
        """Points come from the card and probabilities from the blend, so they must be one model."""
        own = self.blend()
        ours, theirs = steps_by_feature(own), steps_by_feature(blend)
        differences = [own.bias - blend.bias]
        for feature in ours.keys() & theirs.keys():
            negated = theirs[feature].mapped(np.negative)
            differences.extend(Steps.sum([ours[feature], negated]).levels)
        if ours.keys() != theirs.keys() or not np.allclose(differences, 0):
            raise ValueError("expected a card whose points give the model's probabilities")

    def blend(self) -> Blend:
        """The log-odds that the whole-number points stand for, so that the two never disagree."""
        typical = self.base_points + sum(each.typical for each in self.characteristics)
        curves = {each.feature: self._log_odds(each) for each in self.characteristics}
        return stepped_blend(self.scaling.log_odds(typical), curves)

    def cut_off(self, threshold: float) -> int:
        """The most points whose probability reaches the threshold."""
        return math.floor(self.scaling.points(log_odds(threshold)))

    def _log_odds(self, each: Characteristic) -> Steps:
        return each.points.mapped(lambda points: (points - each.typical) / self.scaling.slope)
