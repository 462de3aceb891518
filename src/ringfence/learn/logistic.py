"""Logistic regression from exact sums, by Newton's method: the same fit as on the pooled rows.

It is scikit-learn's `LogisticRegression(C=1)` on standardised numbers and one-hot categories,
except that a number is held within fences far outside its usual range.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.federation.partition import Partition
from ringfence.federation.queries import Query, Step, to_integers
from ringfence.federation.vote import Vote
from ringfence.learn.bins import bucket_curve
from ringfence.learn.categories import commonest, count_buckets
from ringfence.learn.census import Census
from ringfence.learn.sampling import FOLDS, folds
from ringfence.learn.sketch import Sketch, sketch_numbers
from ringfence.learn.training import Training
from ringfence.models.additive import Additive, Curve
from ringfence.models.blend import Blend, probabilities

_FINE = 2.0**26  # the 1.0 of a Newton answer, which needs more digits than a count
_CELLS_A_BLOCK = 1 << 17
_MOST_FLAGS = 400
_MOST_STEPS = 40
_CAUTIOUS_STEPS = 20
_GAP = -1


class Design(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """A row's terms: a constant, each number scaled from its fences to [-1, 1], then the flags."""

    numbers: np.ndarray  # (n_numbers,) int32 features
    fences: np.ndarray  # (n_numbers, 2) float64
    flags: np.ndarray  # (n_flags, 2) int32: a feature, and its bucket or _GAP

    def __len__(self) -> int:
        return 1 + len(self.numbers) + len(self.flags)

    def blocks(self, part: Partition) -> Iterator[tuple[slice, np.ndarray]]:
        """(n_terms, n_rows) float64 terms, a few rows at a time."""
        require_array(self.fences, np.float64, len(self.numbers), 2)
        low, high = self.fences.T[..., None]
        size = max(_CELLS_A_BLOCK // len(self), 1024)
        for first in range(0, len(part), size):
            rows = slice(first, min(first + size, len(part)))
            terms = np.ones((len(self), rows.stop - first))
            numbers, flags = np.split(terms[1:], [len(self.numbers)])
            for out, feature in zip(numbers, self.numbers.tolist(), strict=True):
                out[:] = part.column(feature)[rows]
            numbers -= (low + high) / 2
            numbers *= 2 / (high - low)
            numbers.clip(-1, 1, out=numbers)[np.isnan(numbers)] = 0
            for out, (feature, bucket) in zip(flags, self.flags.tolist(), strict=True):
                values = part.column(feature)[rows]
                out[:] = np.isnan(values) if bucket == _GAP else values == bucket
            yield rows, terms


class NewtonSums(Query, frozen=True, kw_only=True):
    """The loss, gradient and Hessian of a logistic regression."""

    design: Design
    weights: np.ndarray
    without_fold: int | None
    seed: int

    @property
    def size(self) -> int:
        return 1 + len(self.design) * (len(self.design) + 3) // 2

    @property
    def row_limit(self) -> float:
        return 16 * _FINE

    @property
    def never_negative(self) -> slice:
        return slice(1)

    def robust_total(self, vote: Vote) -> np.ndarray:
        """The rule sets the gradient only: cell by cell, it would give no valid Hessian."""
        total, gradient = vote.total(), slice(1, 1 + len(self.design))
        total[gradient] = vote.by_rule(vote.per_row[:, gradient]) * vote.n_rows
        return total

    def answer(self, part: Partition) -> np.ndarray:
        counted = folds(part.units, self.seed) != self.without_fold
        n_terms = len(self.design)
        loss, gradient, hessian = 0.0, np.zeros(n_terms), np.zeros((n_terms, n_terms))
        for rows, terms in self.design.blocks(part):
            margins, labels, used = self.weights @ terms, part.labels[rows], counted[rows]
            p = probabilities(margins)
            loss += used @ (np.logaddexp(0, margins) - labels * margins)
            gradient += terms @ (used * (labels - p))
            terms *= np.sqrt(used * p * (1 - p))
            hessian += terms @ terms.T
        return to_integers(np.r_[loss, gradient, hessian[np.triu_indices(n_terms)]] * _FINE)


class SetFoldWeights(Step, frozen=True, kw_only=True):
    """Leave each row the margin of the fit that never saw it."""

    design: Design
    weights: np.ndarray  # (FOLDS, n_terms)
    seed: int

    def apply(self, part: Partition) -> None:
        fold = folds(part.units, self.seed)
        for rows, terms in self.design.blocks(part):
            part.margins[rows] = np.choose(fold[rows], self.weights @ terms)


class _Sums(NamedTuple):
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray


def fit_logistic(training: Training, census: Census) -> Blend:
    design = _agree_on_design(training)
    start = np.r_[census.log_odds, np.zeros(len(design) - 1)]
    # With equal weights, the Hessian is the terms' second moments.
    moments = _ask(training, design, start, None).hessian
    moments /= max(moments[0, 0], 1e-9)
    means = moments[0]
    penalties = np.r_[0, np.ones(len(design) - 1)]
    numbers = slice(1, 1 + len(design.numbers))
    penalties[numbers] = np.maximum(np.diag(moments) - means**2, 1e-9)[numbers]

    for weights, sums in _newton(training, design, start, penalties):
        model = partial(_to_model, design, weights, means)
        training.report("newton", model, of=_MOST_STEPS, loss=sums.loss / census.rows)
    # A bank alone may have too few rows for so light a penalty, and no sum needs to match its fit.
    for _ in range(4 if training.own else 0):
        penalties = penalties * _evidence_factor(weights, sums.hessian, penalties)
        *_, (weights, sums) = _newton(training, design, weights, penalties)

    of_folds = [[*_newton(training, design, weights, penalties, f)][-1][0] for f in range(FOLDS)]
    step = SetFoldWeights(design=design, weights=np.array(of_folds), seed=training.seed)
    training.federation.tell(step)
    return _to_model(design, weights, means)


def _agree_on_design(training: Training) -> Design:
    sketches, buckets = sketch_numbers(training), count_buckets(training)
    flags = [(sketch.feature, _GAP) for sketch in sketches if sketch.gaps]
    for feature, counts in buckets.items():
        common = commonest(counts, max(_MOST_FLAGS // len(buckets), 8), fewest_rows=5)
        flags += [(feature, bucket) for bucket in [*common, *([_GAP] if counts[-1] else [])]]
    sketches = [sketch for sketch in sketches if np.count_nonzero(sketch.counts) > 1]
    return Design(
        np.array([sketch.feature for sketch in sketches], np.int32),
        np.array([_fences(sketch) for sketch in sketches]).reshape(-1, 2),
        np.array(flags, np.int32).reshape(-1, 2),
    )


def _fences(sketch: Sketch) -> tuple[float, float]:
    """The span of the middle 99%, widened by its own length on each side."""
    first, last = sketch.span(0.005)
    if first == last:  # a rare flag, whose whole point is its tail
        first, last = sketch.span(0)
    low, high = sketch.bounds()[[first, last + 1]].astype(np.float64)
    fences = np.clip([2 * low - high, 2 * high - low], -3e38, 3e38).astype(np.float32)
    return float(fences[0]), float(fences[1])


def _ask(training: Training, design: Design, weights: np.ndarray, fold: int | None) -> _Sums:
    query = NewtonSums(design=design, weights=weights, without_fold=fold, seed=training.seed)
    (loss,), gradient, upper = np.split(
        training.federation.sum(query) / _FINE, [1, 1 + len(design)]
    )
    hessian = np.zeros((len(design), len(design)))
    hessian[np.triu_indices(len(design))] = upper
    return _Sums(float(loss), gradient, hessian + np.triu(hessian, 1).T)


def _newton(
    training: Training,
    design: Design,
    weights: np.ndarray,
    penalties: np.ndarray,
    without_fold: int | None = None,
) -> Iterator[tuple[np.ndarray, _Sums]]:
    """Each better point in turn, with the sums last asked for. A step that fails is halved."""
    if training.robust:
        yield from _cautious_newton(training, design, weights, penalties, without_fold)
        return
    best, step = math.inf, np.zeros(len(weights))
    for _ in range(_MOST_STEPS):
        trial = weights + step
        sums = _ask(training, design, trial, without_fold)
        if (objective := sums.loss + penalties @ trial**2 / 2) > best + 1e-5:
            step = step / 2
            continue
        best, weights, gradient = objective, trial, sums.gradient - penalties * trial
        step = np.linalg.solve(sums.hessian + np.diag(penalties + 1e-6), gradient)
        # Convergence is quadratic, so a step this small is the last one that matters.
        if gradient @ step < (1e-5 if without_fold is None else 1e-1):
            yield weights + step, sums
            return
        yield weights, sums


def _cautious_newton(
    training: Training,
    design: Design,
    weights: np.ndarray,
    penalties: np.ndarray,
    without_fold: int | None,
) -> Iterator[tuple[np.ndarray, _Sums]]:
    """Short steps and no test of the loss, which is not comparable when its banks may change."""
    for number in range(_CAUTIOUS_STEPS if without_fold is None else 2):
        sums = _ask(training, design, weights, without_fold)
        curvatures, axes = np.linalg.eigh(sums.hessian + np.diag(penalties))
        step = axes @ (axes.T @ (sums.gradient - penalties * weights) / curvatures.clip(1e-3))
        weights = weights + step / max(1 + number / 8, float(np.linalg.norm(step)) / 2)
        yield weights, sums


def _evidence_factor(weights: np.ndarray, hessian: np.ndarray, penalties: np.ndarray) -> float:
    """What the penalty should be multiplied by (MacKay, "Bayesian Interpolation")."""
    covariance = np.linalg.inv(hessian + np.diag(penalties + 1e-6))
    well_determined = (1 - penalties * np.diag(covariance))[1:].sum()
    return float(np.clip(well_determined / (penalties @ weights**2 + 1e-9), 0.5, 8))


def _to_model(design: Design, weights: np.ndarray, means: np.ndarray) -> Blend:
    """Each curve is zero on average, so that its height is a row's reason."""
    n_numbers = len(design.numbers)
    curves, by_feature = [], dict[int, np.ndarray]()
    for term, (feature, bucket) in enumerate(design.flags.tolist(), 1 + n_numbers):
        heights = by_feature.setdefault(feature, np.zeros(CATEGORY_BUCKETS + 1))
        heights -= weights[term] * means[term]
        heights[bucket] += weights[term]
    for term, (feature, (low, high)) in enumerate(
        zip(design.numbers, design.fences, strict=True), 1
    ):
        half, has_gaps = (high - low) / 2, feature in by_feature
        # Training read a gap as the middle of the fences. If it saw none, the mean is safer.
        gap = -weights[term] * means[term] if has_gaps else 0.0
        centre = low + half * (1 + means[term])
        curves.append(Curve.line(feature, low, high, centre, weights[term] / half, gap))
    curves += [
        bucket_curve(f, heights[:-1], gap=heights[_GAP]) for f, heights in by_feature.items()
    ]
    return Blend(float(weights @ means), (Additive.of(curves),))
