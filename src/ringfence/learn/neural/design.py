"""Agreeing on a network's inputs, and its first weights."""

from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from ringfence.errors import RingfenceError
from ringfence.federation.queries import MOST_CELLS
from ringfence.learn.categories import commonest, count_buckets
from ringfence.learn.sketch import Sketch, sketch_numbers
from ringfence.learn.training import Training
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.base import WIDEST, Neural
from ringfence.models.neural.inputs import GAP, KNOTS, Inputs

Form = TypeVar("Form", bound=Neural)

NO_WEIGHTS = np.zeros((0, 0), np.float32)
_MOST_FLAGS = 128  # among all categories
_FEWEST_FLAGS = 4  # but each may have so many


def agree_on_inputs(training: Training, *, spend: float = 1.0) -> Inputs:
    """Centres, spreads and categories come from counts, so no row's own value is among them."""
    n_numbers, n_categories = (len(training.features(categories=c)) for c in (False, True))
    of_numbers = n_numbers / (n_numbers + n_categories)
    sketches = sketch_numbers(training, spend=spend * of_numbers)
    buckets = count_buckets(training, spend=spend * (1 - of_numbers))
    flags = [(sketch.feature, GAP) for sketch in sketches if sketch.gaps]
    for feature, counts in buckets.items():
        common = commonest(counts, max(_MOST_FLAGS // len(buckets), _FEWEST_FLAGS), fewest_rows=5)
        flags += [(feature, bucket) for bucket in [*common, GAP]]
    centres, spreads = np.array([_scale(sketch) for sketch in sketches]).reshape(-1, 2).T.copy()
    numbers = np.array([sketch.feature for sketch in sketches], np.int32)
    curves = np.array([_curve(sketch) for sketch in sketches]).reshape(-1, 2, KNOTS)
    knots, heights = curves.transpose(1, 0, 2).copy()
    return Inputs(
        numbers, centres, spreads, knots, heights, np.array(flags, np.int32).reshape(-1, 2)
    )


def initialised(form: Form, n_members: int, random: np.random.Generator) -> Form:
    """Uniform within one over the root of a matrix's rows, as PyTorch's `Linear` starts."""
    if (n_weights := n_members * sum(a * b for a, b in form.shapes())) >= MOST_CELLS:
        raise RingfenceError(
            f"The model would have {n_weights:,} weights, and the most is {MOST_CELLS:,}. Lower "
            "hidden or layers with --set, or leave out some columns with --ignore."
        )
    limits = np.concatenate([np.full(a * b, a**-0.5) for a, b in form.shapes()])
    weights = random.uniform(-limits, limits, (n_members, len(limits)))
    return form.having(weights=weights.astype(np.float32))


def check_for_training(form: Neural, n_features: int) -> None:
    """A form from the coordinator must be one that settings could ask for, as it costs memory."""
    form.check(n_features)
    form.require_within(WIDEST * (form.heads if isinstance(form, Attention) else 1))
    if len(form.inputs) > _MOST_FLAGS + (_FEWEST_FLAGS + 1) * n_features:
        raise ValueError("expected fewer inputs")


def _curve(sketch: Sketch) -> tuple[np.ndarray, np.ndarray]:
    """Knots at the starts of cells of about equal interest, and their rows' normal scores."""
    sketch = sketch.merged(KNOTS, drop_empty=True)
    if not len(sketch.edges):
        return np.zeros(KNOTS), np.zeros(KNOTS)
    middles = (np.cumsum(sketch.counts) - sketch.counts / 2) / sketch.total
    scores = ndtri(middles.clip(sketch.thinnest_tail, 1 - sketch.thinnest_tail))
    # Each knot takes the middle of the cell above it, and one just below the first takes the rest.
    edges = sketch.edges[: KNOTS - 1].astype(np.float64)
    knots = np.r_[np.nextafter(edges[0], -np.inf), edges]
    spare = (0, KNOTS - len(knots))
    return np.pad(knots, spare, "edge"), np.pad(scores[: len(knots)], spare, "edge")


def _scale(sketch: Sketch) -> tuple[float, float]:
    """The median, and half the span of the middle two thirds, or of more if that is one value."""
    edges = sketch.edges.astype(np.float64) if len(sketch.edges) else np.zeros(1)
    starts = np.r_[edges[0], edges]
    centre = starts[sketch.span(0.5)[0]]
    for tail in (0.16, 0.02, 0.0):
        low, high = starts[list(sketch.span(tail))]
        if high - low > 1e-20:
            return centre, (high - low) / 2
    return centre, abs(centre) or 1.0
