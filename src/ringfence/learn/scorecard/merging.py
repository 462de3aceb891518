"""A bank's blend of two cards, made one card again: as few bins, and as monotone, as was asked."""

import numpy as np

from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.learn.scorecard.joining import grouped, simplified
from ringfence.learn.scorecard.settings import ScorecardSettings, Trend
from ringfence.models.blend import Blend
from ringfence.models.scorecard.steps import Steps, stepped_blend, steps_by_feature

_STEP_COST = 2e-5  # the variance of the log-odds that a bin must account for
_UNSEEN_ROWS = 2.0  # in every bin, as the shared card knows of rows that this bank has yet to meet


def one_card(blend: Blend, rows: Rows, schema: Schema, settings: ScorecardSettings) -> Blend:
    """The card whose log-odds on the bank's rows are nearest to the blend's, column by column."""
    trends, bias = settings.trends(schema), blend.bias
    columns, variances = dict[int, Steps](), dict[int, float]()
    for feature, steps in steps_by_feature(blend).items():
        counts = np.bincount(steps.places(rows.features[feature]), minlength=len(steps.levels))
        shares = (counts + _UNSEEN_ROWS) / (counts + _UNSEEN_ROWS).sum()
        trend = None if schema.features[feature].kind == "category" else trends[feature]
        levels, seen = _fewer_levels(steps, shares, settings, trend), counts / max(len(rows), 1)
        bias += seen @ steps.levels
        levels -= seen @ levels
        columns[feature] = Steps(steps.edges, steps.singles, levels).compact()
        variances[feature] = shares @ levels**2
    strongest = sorted(columns, key=lambda feature: -variances[feature])[: settings.columns]
    return stepped_blend(bias, {feature: columns[feature] for feature in sorted(strongest)})


def _fewer_levels(
    steps: Steps, shares: np.ndarray, settings: ScorecardSettings, trend: Trend | None
) -> np.ndarray:
    """A category has no trend."""
    levels, most = steps.levels.copy(), settings.bins
    if trend is not None:
        at, least = steps.ranges, settings.smallest_bin
        levels[at] = simplified(
            levels[at], shares[at], most, trend, cost=_STEP_COST, smallest=least
        )
    elif len(steps.singles):
        at = slice(steps.ranges.stop, None)
        levels[at] = grouped(levels[at], shares[at], most, cost=_STEP_COST)
    return levels
