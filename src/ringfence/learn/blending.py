"""A bank's own model: the shared one, blended with one of its own rows. Nothing here leaves it."""

from typing import NamedTuple

import numpy as np

from ringfence.data.graph.nodes import Graph
from ringfence.data.rows import Rows
from ringfence.learn.mixing import fit_mix
from ringfence.learn.thresholds import Scored, Tuning, tune_threshold
from ringfence.metrics import Ranking
from ringfence.models.blend import Blend

_MOST_DISCOUNT = 0.65
_MANY_POSITIVES = 1000


class Candidate(NamedTuple):
    blend: Blend
    margins: np.ndarray  # of the bank's rows, out of fold


class Blended(NamedTuple):
    blend: Blend
    margins: np.ndarray
    threshold: float
    shared_weight: float
    graph: Graph | None = None  # the bank's, in which new rows find their neighbours


def blend_models(
    rows: Rows, own: Candidate, shared: Candidate, tuning: Tuning, *, private: bool
) -> Blended:
    """Weigh the two by how well they predict the bank's rows, which drops a poisoned model."""
    rarer = int(np.bincount(rows.labels, minlength=2).min())
    if not rarer:  # one label says more about how the bank labels than about its risk
        return Blended(*shared, own_threshold(rows, shared.margins, tuning), 1.0, rows.graph)
    # An exact shared model has already learned all that the bank's rows teach, unless it differs.
    expected = (0.6 if private else 0.1) * rarer / (rarer + 4)
    margins = np.array([own.margins, shared.margins])
    weights, shift = fit_mix(margins, rows.labels, 1.0, prior=[expected, 1 - expected], doubt=0.08)
    if private and _ranks_better(own, shared, rows.labels):
        weights, shift = _discounted(weights, margins, rows.labels, rarer)
    mixed = weights @ margins + shift
    return Blended(
        own.blend.scaled(weights[0], shift) + shared.blend.scaled(weights[1]),
        mixed,
        own_threshold(rows, mixed, tuning),
        float(weights[1] / (weights.sum() or 1)),
        rows.graph,
    )


def _ranks_better(own: Candidate, shared: Candidate, labels: np.ndarray) -> bool:
    ours, theirs = (Ranking(labels, model.margins).point_areas()[1] for model in (own, shared))
    return bool(ours > theirs)


def _discounted(
    weights: np.ndarray, margins: np.ndarray, labels: np.ndarray, rarer: int
) -> tuple[np.ndarray, float]:
    """Less weight on a private shared model, at a bank whose many rows have taught it most.

    Its margins are not out of fold, so they flatter it, and all the more with more of these rows.
    """
    moved = weights[1] * _MOST_DISCOUNT * rarer / (rarer + _MANY_POSITIVES)
    weights = weights + np.array([moved, -moved])
    (slope,), shift = fit_mix((weights @ margins)[None], labels, 1.0, prior=[1.0], doubt=0.08)
    return slope * weights, shift


def own_threshold(rows: Rows, margins: np.ndarray, tuning: Tuning) -> float:
    return tune_threshold(Scored.of_rows(margins, rows.labels, rows.amounts), tuning)
