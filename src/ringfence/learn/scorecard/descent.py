"""A private card's factors, by projected descent on clipped and noisy gradients.

The evidence already says which columns matter, so no budget goes on finding that out. A weak
column's term is kept short, and leaves the room within the clipping bound to the strong ones.
"""

from collections.abc import Iterator

import numpy as np

from ringfence.learn.census import Census
from ringfence.learn.private.descent import (
    INTERCEPT,
    Basis,
    ClippedGradient,
    Fit,
    SetBasis,
    SetCurves,
)
from ringfence.learn.training import Training

ROUNDS = 30
_CLIP = 0.8  # of a typical row's length
_START = 0.4  # every factor's, to which noise also pulls it back
_DOUBT = 0.4  # how far from there a factor is expected to be
_CURVATURE = 0.6  # at most, for each unit of information
_MOMENTUM = 0.7


def descend(
    training: Training,
    census: Census,
    evidence: Basis,
    spreads: np.ndarray,
    *,
    n_columns: int,
    spend: float,
) -> Iterator[Fit]:
    """The bias and the factors after each round, averaged so that the noise evens out."""
    scales = 1 / np.sqrt(spreads * spreads.sum())  # which gives a typical row a length of 1
    basis = Basis(evidence.columns, evidence.heights * scales[:, None], evidence.direction)
    training.federation.tell(SetBasis(basis=basis))
    information = census.rarer * max(census.positives, census.negatives) / census.rows
    query = ClippedGradient(n_terms=len(scales), clip=_CLIP, spend=spend / ROUNDS)

    def fit_at(point: np.ndarray) -> Fit:
        return Fit(float(census.log_odds + point[-1] * INTERCEPT), point[:-1] * scales)

    start, lowest = np.r_[_START / scales, 0], np.r_[np.zeros(len(scales)), -np.inf]
    point, velocity, average = start, np.zeros(len(start)), start
    for number in range(1, ROUNDS + 1):
        ahead = point + _MOMENTUM * velocity
        move_to(training, evidence, fit_at(ahead), n_columns)
        gradient, noise = training.ask(query)
        # A prior weighs as much more as the noise makes the rows weigh less.
        doubt = 1 + noise**2 / ROUNDS / (information * (spreads * scales) ** 2)
        penalties = np.r_[doubt * (scales / _DOUBT) ** 2, noise**2 / ROUNDS / information]
        step = (gradient - penalties * (ahead - start)) / (_CURVATURE * information + penalties)
        velocity = np.maximum(ahead + step, lowest) - point
        point = point + velocity
        average = average + (point - average) * 3 / (number + 2)
        yield fit_at(average)


def move_to(training: Training, evidence: Basis, fit: Fit, n_columns: int) -> None:
    heights = evidence.curves(fit.weights, n_columns)
    training.federation.tell(SetCurves(bias=fit.bias, heights=heights))
