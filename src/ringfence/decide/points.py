"""A scorecard's points and reason codes for one row, quickly."""

import msgspec
import numpy as np

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.schema import Schema
from ringfence.models.additive import Additive
from ringfence.models.scorecard.card import Card
from ringfence.models.scorecard.scoring import MOST_CODES
from ringfence.models.scorecard.sections import sections


class ReasonCode(msgspec.Struct, frozen=True, gc=False):
    code: str
    field: str
    points_lost: int  # against the most that this field can give


class Score(msgspec.Struct, frozen=True):
    points: int  # more is safer
    reason_codes: list[ReasonCode]  # the fields that lost most


class CardScorer:
    """Gives what `ringfence score` writes, with the card's sections worked out only once."""

    def __init__(self, card: Card, schema: Schema, mapping: BankMapping) -> None:
        self._base = card.base_points
        self._curves = Additive.of([c.points.curve(c.feature) for c in card.characteristics])
        self._sections = [
            (
                section.reason_code,
                mapping.own_name(section.coding.column),
                int(section.steps().levels.max()),
                {part.feature for part, _ in section.parts},
            )
            for section in sections(card, schema)
        ]

    def __call__(self, row: np.ndarray) -> Score:
        by_feature = np.zeros((1, len(row)))
        self._curves.add_effects(row[:, None], by_feature)
        points = by_feature[0].astype(np.int64).tolist()
        codes = [
            ReasonCode(code, field, lost)
            for code, field, best, features in self._sections
            if (lost := best - sum([points[feature] for feature in features])) > 0
        ]
        codes.sort(key=lambda code: -code.points_lost)
        return Score(self._base + sum(points), codes[:MOST_CODES])
