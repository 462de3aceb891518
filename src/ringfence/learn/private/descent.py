"""Logistic regression on binned terms, by clipped and noisy gradient descent.

The noise is as large as the longest step that any row may take, so the aim is to spend that length
only where it teaches something. A first gradient shows which terms go with the label. The others
are scaled down. So is the one direction that all positives share, which is learned at once and
says nothing about which suspicious rows are honest.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Shares, Step, to_integers
from ringfence.federation.vote import Vote
from ringfence.kernels import kernel
from ringfence.learn.bins import BINS, Binned, add_by_bin
from ringfence.learn.census import Census
from ringfence.learn.training import Training
from ringfence.models.blend import Blend, probabilities

_SCREENING = 0.2  # of the descent's budget
_SCREENING_CLIP = 0.75  # of a typical row's length
_CLIP = 0.62
INTERCEPT = 0.25  # the height of the constant term
_DAMPING = 0.23  # what is left of the shared direction
_START = 2.7
_RATE = 4.5
_CURVATURE = 0.025  # of the loss, for each positive
_MOMENTUM = 0.5
_NOISE_ALLOWED = 1.2  # a gradient is cut to this many times its noise's length,
_PULL_ALLOWED = 0.1  # plus this much for each positive


class Basis(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """A row's vector is its bins' heights, damped along `direction`, and then a constant."""

    columns: np.ndarray  # (n_terms,) int32
    heights: np.ndarray  # (n_terms, BINS) float64
    direction: np.ndarray  # (n_terms,) float64, of length 1 or 0

    def check(self, n_columns: int) -> None:
        require_array(self.columns, np.int32, None, below=n_columns)
        require_array(self.heights, np.float64, len(self.columns), BINS)
        require_array(self.direction, np.float64, len(self.columns))
        # Within these limits, the lengths that clipping relies on lose no precision.
        if np.abs(self.heights).max(initial=0) > 1e3 or self.direction @ self.direction > 1 + 1e-9:
            raise ValueError("expected moderate heights, and a direction of length 1 at most")

    def damped(self, vector: np.ndarray, factor: float = _DAMPING) -> np.ndarray:
        return vector - (1 - factor) * self.direction * (self.direction @ vector)

    def by_column(self, by_term: np.ndarray, n_columns: int) -> np.ndarray:
        """(n_columns, BINS) sums of (n_terms, BINS) values."""
        tables = np.zeros((n_columns, BINS))
        np.add.at(tables, self.columns, by_term)
        return tables

    def curves(self, weights: np.ndarray, n_columns: int) -> np.ndarray:
        """(n_columns, BINS) heights of the weighted terms."""
        return self.by_column(self.heights * weights[:, None], n_columns)


class _Vectors(NamedTuple):
    bins: np.ndarray  # kept with the lengths, which a later binning would make untrue
    basis: Basis
    lengths: np.ndarray


class SetBasis(Step, frozen=True, kw_only=True):
    basis: Basis

    def apply(self, part: Partition) -> None:
        bins, basis = part.kept(Binned).bins, self.basis
        basis.check(len(bins))
        squares = _look_up(bins, basis.by_column(basis.heights**2, len(bins)))
        along = _look_up(bins, basis.curves(basis.direction, len(bins)))
        cut = 1 - _DAMPING
        squares -= along**2 * (2 * cut - cut**2 * (basis.direction @ basis.direction))
        part.keep(_Vectors(bins, basis, np.sqrt(squares + INTERCEPT**2)))


class SetCurves(Step, frozen=True, kw_only=True):
    bias: float
    heights: np.ndarray  # (n_columns, BINS) float64

    def apply(self, part: Partition) -> None:
        bins = part.kept(Binned).bins
        require_array(self.heights, np.float64, len(bins), BINS)
        part.margins = _look_up(bins, self.heights) + self.bias


class Gradient:
    """What all queries for a sum of clipped gradients have in common."""

    __slots__ = ()
    clip: float

    @property
    def bound(self) -> float:
        return self.clip

    @property
    def row_limit(self) -> float:
        return 2e3 * ONE

    @property
    def never_negative(self) -> slice:
        return slice(0)

    def robust_total(self, vote: Vote) -> np.ndarray:
        return vote.by_rule(vote.per_row) * vote.n_rows


class ClippedGradient(Gradient, PrivateQuery, frozen=True, kw_only=True):
    """The sum of the rows' clipped gradients, for the curves' weights."""

    n_terms: int
    clip: float

    @property
    def size(self) -> int:
        return self.n_terms + 1

    def shares(self, part: Partition) -> Shares:
        bins, basis, lengths = part.kept(_Vectors)

        def add_up(weights: np.ndarray) -> np.ndarray:
            sums = np.zeros((len(bins), BINS), np.int64)
            for column, out in zip(bins, sums, strict=True):
                add_by_bin(column, weights[0], out)
            gradient = basis.damped((basis.heights * sums[basis.columns]).sum(axis=1))
            return to_integers(np.r_[gradient, INTERCEPT * weights.sum()])

        errors = (part.labels - probabilities(part.margins)) * ONE
        return Shares(errors[None], lengths, add_up)


class Fit(NamedTuple):
    bias: float
    weights: np.ndarray  # one for each term


def descend(
    training: Training,
    census: Census,
    terms: Basis,
    shares: np.ndarray,
    to_model: Callable[[Fit], Blend],
    *,
    spend: float,
    n_rounds: int,
    of_rounds: int,
) -> Fit:
    """Fit the terms' weights, and leave the rows their margins. `shares` is (n_columns, BINS)."""
    tell, n_terms = training.federation.tell, len(terms.columns)
    variances = (terms.heights**2 * shares[terms.columns]).sum(axis=1)
    information = census.rarer * max(census.positives, census.negatives) / census.rows

    def move_to(fit: Fit) -> None:
        tell(SetCurves(bias=fit.bias, heights=terms.curves(fit.weights, len(shares))))

    move_to(Fit(census.log_odds, np.zeros(n_terms)))
    tell(SetBasis(basis=terms))
    typical = _SCREENING_CLIP * math.sqrt(variances.sum() + INTERCEPT**2)
    first, noise = training.ask(
        ClippedGradient(n_terms=n_terms, clip=typical, spend=spend * _SCREENING)
    )
    scales, direction, start = _precondition(
        first[:-1] / information, noise / information, variances
    )
    basis = Basis(terms.columns, terms.heights * scales[:, None], direction)
    tell(SetBasis(basis=basis))

    def fit_at(point: np.ndarray) -> Fit:
        return Fit(
            float(census.log_odds + point[-1] * INTERCEPT), basis.damped(point[:-1]) * scales
        )

    point, velocity = np.r_[basis.damped(start / scales, 1 / _DAMPING), 0], np.zeros(n_terms + 1)
    query = ClippedGradient(n_terms=n_terms, clip=_CLIP, spend=spend * (1 - _SCREENING) / n_rounds)
    for number in range(n_rounds):
        move_to(fit_at(point + _MOMENTUM * velocity))
        gradient, noise = training.ask(query)
        # Few positives: the noise limits the step. Many: the curvature does.
        rate = 1 / (noise * math.sqrt(n_rounds) / _RATE + information * _CURVATURE)
        rate *= (1 - number / n_rounds) ** 0.2
        # One long step can overshoot so far that the clipped gradients never lead back.
        longest = _NOISE_ALLOWED * noise * math.sqrt(query.size) + _PULL_ALLOWED * information
        rate *= min(1.0, longest / max(float(np.linalg.norm(gradient)), 1e-9))
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * rate * gradient
        point = point + velocity
        training.report("curves", partial(to_model, fit_at(point)), of=of_rounds)
    move_to(fit_at(point))
    return fit_at(point)


def _precondition(
    contrasts: np.ndarray, noise: float, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each term's scale, the direction to damp, and the weights to start from.

    A term's contrast is its mean among positives less its mean among negatives.
    """
    evidence = np.maximum(np.abs(contrasts) - noise, 0)
    believed = np.sign(contrasts) * evidence
    evidence /= max(evidence.max(initial=0), noise)
    scales = (evidence + 0.04) ** 0.42
    # A typical positive's vector gets a length of about 1.
    scales /= math.sqrt((scales**2 * (variances + np.abs(contrasts).clip(0, 1) / 2)).sum() + 1e-3)
    direction = _unit(np.sign(contrasts) * evidence**0.4 * scales)
    strongest = _unit(np.sign(contrasts) * evidence**2)
    return scales, direction, strongest * _START * min(strongest @ believed, 2.0)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


@kernel
def _look_up(bins: np.ndarray, tables: np.ndarray) -> np.ndarray:
    total = np.zeros(bins.shape[1])
    for column in range(len(bins)):
        for row in range(len(total)):
            total[row] += tables[column, bins[column, row]]
    return total
