"""A bank's own model: the shared one, blended with one of its own rows. Nothing here leaves it."""

from typing import NamedTuple

import numpy as np

from ringfence.data.graph.nodes import Graph
from ringfence.data.rows import Rows
from ringfence.learn.mixing import fit_mix
from ringfence.learn.thresholds import Scored, Tuning, tune_threshold
from ringfence.models.blend import Blend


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
    rarer = min(np.count_nonzero(rows.labels), np.count_nonzero(rows.labels == 0))
    if not rarer:  # one label says more about how the bank labels than about its risk
        return Blended(*shared, own_threshold(rows, shared.margins, tuning), 1.0, rows.graph)
    # An exact shared model has already learned all that the bank's rows teach, unless it differs.
    expected = (0.6 if private else 0.1) * rarer / (rarer + 4)
    margins = np.array([own.margins, shared.margins])
    weights, shift = fit_mix(margins, rows.labels, 1.0, prior=[expected, 1 - expected], doubt=0.08)
    mixed = weights @ margins + shift
    return Blended(
        own.blend.scaled(weights[0], shift) + shared.blend.scaled(weights[1]),
        mixed,
        own_threshold(rows, mixed, tuning),
        float(weights[1] / (weights.sum() or 1)),
        rows.graph,
    )


def own_threshold(rows: Rows, margins: np.ndarray, tuning: Tuning) -> float:
    return tune_threshold(Scored.of_rows(margins, rows.labels, rows.amounts), tuning)
