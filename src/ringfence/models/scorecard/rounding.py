"""From stepped log-odds to a card of whole numbers."""

import numpy as np

from ringfence.models.blend import Blend
from ringfence.models.scorecard.card import Card, Characteristic, Scaling
from ringfence.models.scorecard.steps import Steps, steps_by_feature

_OFFSETS = np.arange(32)[:, None] / 32


def to_card(blend: Blend, scaling: Scaling) -> Card:
    """Columns that make no difference of a whole point are left out."""
    base, characteristics = scaling.points(blend.bias), []
    for feature, steps in steps_by_feature(blend).items():
        points, shift = _rounded(steps.mapped(lambda levels: levels * scaling.slope))
        base -= shift
        if points.levels.any():
            characteristics.append(
                Characteristic(feature=feature, points=points, typical=round(shift, 6))
            )
    return Card(scaling=scaling, base_points=round(base), characteristics=tuple(characteristics))


def _rounded(points: Steps) -> tuple[Steps, float]:
    """Whole numbers from 0 up, and what was added: the shift that rounding hurts least."""
    errors = np.rint(points.levels + _OFFSETS) - points.levels
    whole = np.rint(points.levels + _OFFSETS[errors.var(axis=1).argmin()])
    whole -= whole.min()
    return Steps(points.edges, points.singles, whole).compact(), float(
        np.mean(whole - points.levels)
    )
