"""The two private models, and how each divides its budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ringfence.learn.bins import BINS, Bin, Column
from ringfence.learn.calibration import SPEND as KEPT_FOR_CALIBRATION
from ringfence.learn.census import Census
from ringfence.learn.private import terms, trees
from ringfence.learn.private.descent import Basis, Fit, descend
from ringfence.learn.private.layout import Profile, lay_out
from ringfence.learn.training import Training
from ringfence.models.additive import Additive, Curve
from ringfence.models.blend import Blend

_CURVE_ROUNDS = 24
_LINE_ROUNDS = 60
_MOST_FOR_TREES = 0.75
_POSITIVES_PER_NOISE = 220  # at which trees get half of that


def fit_private_trees(training: Training, census: Census) -> Blend:
    """A stepped curve for each feature and then, if there are positives enough, deeper trees.

    A curve is a tree on one feature. All curves learn from the same few noisy numbers, which is
    all that a few hundred frauds can pay for.
    """
    profiles = lay_out(training, census)
    left = 1 - training.spent - KEPT_FOR_CALIBRATION
    plenty = (census.rarer / training.federation.noise(1.0) / _POSITIVES_PER_NOISE) ** 2
    for_trees = _MOST_FOR_TREES * plenty / (1 + plenty) if plenty > 0.3 else 0.0
    of_rounds = _CURVE_ROUNDS + (trees.ROUNDS if for_trees else 0)
    basis = _basis([terms.ramps(profile) + terms.flags(profile) for profile in profiles])

    def to_model(fit: Fit) -> Blend:
        pairs = zip(profiles, basis.curves(fit.weights, len(profiles)), strict=True)
        return Blend(fit.bias, (Additive.of([p.column.curve(heights) for p, heights in pairs]),))

    fit = descend(
        training,
        census,
        basis,
        _shares(profiles),
        to_model,
        spend=left * (1 - for_trees),
        n_rounds=_CURVE_ROUNDS,
        of_rounds=of_rounds,
    )
    curves = to_model(fit)
    if not for_trees:
        return curves

    heights = basis.curves(fit.weights, len(profiles))
    profiles = [_ordered(profile, curve) for profile, curve in zip(profiles, heights, strict=True)]
    columns = tuple(profile.column for profile in profiles)
    if training.features(categories=True):
        training.federation.tell(Bin(columns=columns))
    return trees.boost(
        training,
        curves,
        columns,
        _shares(profiles),
        heights,
        spend=left * for_trees,
        of_rounds=of_rounds,
    )


def fit_private_logistic(training: Training, census: Census) -> Blend:
    profiles = lay_out(training, census)
    lines = [terms.line(profile) for profile in profiles]
    shapes = [
        ([found[1]] if found else []) + terms.flags(profile)
        for profile, found in zip(profiles, lines, strict=True)
    ]
    basis = _basis(shapes)

    def to_model(fit: Fit) -> Blend:
        curves = []
        for index, (profile, found) in enumerate(zip(profiles, lines, strict=True)):
            weights, heights = (a[basis.columns == index] for a in (fit.weights, basis.heights))
            n_lines = 1 if found else 0
            curves.append(profile.column.curve(weights[n_lines:] @ heights[n_lines:]))
            if found:
                low, high, centre, slope = found[0]
                feature = profile.column.feature
                curves.append(Curve.line(feature, low, high, centre, slope * weights[0]))
        return Blend(fit.bias, (Additive.of(curves),))

    fit = descend(
        training,
        census,
        basis,
        _shares(profiles),
        to_model,
        spend=1 - training.spent - KEPT_FOR_CALIBRATION,
        n_rounds=_LINE_ROUNDS,
        of_rounds=_LINE_ROUNDS,
    )
    return to_model(fit)


def _basis(shapes_by_column: list[list[np.ndarray]]) -> Basis:
    kept = [(index, shape) for index, shapes in enumerate(shapes_by_column) for shape in shapes]
    return Basis(
        np.array([index for index, _ in kept], np.int32),
        np.array([shape for _, shape in kept]).reshape(-1, BINS),
        np.zeros(len(kept)),
    )


def _shares(profiles: Sequence[Profile]) -> np.ndarray:
    return np.array([profile.shares for profile in profiles])


def _ordered(profile: Profile, heights: np.ndarray) -> Profile:
    """Put a category's bins in order of risk, and `heights` with them, so that cuts make sense."""
    if (ranking := profile.column.ranking) is None:
        return profile
    order = np.r_[0, 1 + np.argsort(heights[1:], kind="stable")]
    heights[:] = heights[order]
    column = Column(feature=profile.column.feature, ranking=np.argsort(order)[ranking].astype("u1"))
    return replace(profile, column=column, shares=profile.shares[order])
