"""Newton's method on exact sums, which gives the same fit as on the pooled rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.federation.queries import Query, Step, to_integers
from ringfence.federation.vote import Vote
from ringfence.learn.logistic.design import Design
from ringfence.learn.logistic.tables import Tables
from ringfence.learn.sampling import FOLDS, folds
from ringfence.learn.training import Training
from ringfence.models.blend import probabilities

AnyDesign = Design | Tables

MOST_STEPS = 40
_CAUTIOUS_STEPS = 20
_EXACT = 1e-7  # of the loss: what a step must gain for another to follow
_ROUGH = 1e-3  # for a fold's fit and a bank's own, which no other fit must match
_FINE = 2.0**26  # the 1.0 of a Newton answer, which needs more digits than a count


class NewtonSums(Query, frozen=True, kw_only=True):
    """The loss, gradient and Hessian of a logistic regression."""

    design: AnyDesign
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
        counted, n_terms = folds(part.units, self.seed) != self.without_fold, len(self.design)
        require_array(self.weights, np.float64, n_terms)
        loss, gradient, hessian = 0.0, np.zeros(n_terms), np.zeros((n_terms, n_terms))
        for block in self.design.blocks(part):
            margins = block.margins(self.weights)
            labels, used, p = part.labels[block.rows], counted[block.rows], probabilities(margins)
            loss += used @ (np.logaddexp(0, margins) - labels * margins)
            block.add_sums(used * (labels - p), used * p * (1 - p), gradient, hessian)
        return to_integers(np.r_[loss, gradient, hessian.T[np.triu_indices(n_terms)]] * _FINE)


class SetFoldWeights(Step, frozen=True, kw_only=True):
    """Leave each row the margin of the fit that never saw it."""

    design: AnyDesign
    weights: np.ndarray  # (FOLDS, n_terms)
    seed: int

    def apply(self, part: Partition) -> None:
        fold = folds(part.units, self.seed)
        for block in self.design.blocks(part):
            part.margins[block.rows] = np.choose(fold[block.rows], block.margins(self.weights))


class Sums(NamedTuple):
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray


def ask_sums(training: Training, design: AnyDesign, weights: np.ndarray, fold: int | None) -> Sums:
    query = NewtonSums(design=design, weights=weights, without_fold=fold, seed=training.seed)
    (loss,), gradient, upper = np.split(
        training.federation.sum(query) / _FINE, [1, 1 + len(design)]
    )
    hessian = np.zeros((len(design), len(design)))
    hessian[np.triu_indices(len(design))] = upper
    return Sums(float(loss), gradient, hessian + np.triu(hessian, 1).T)


def newton(
    training: Training,
    design: AnyDesign,
    weights: np.ndarray,
    penalties: np.ndarray,
    without_fold: int | None = None,
) -> Iterator[tuple[np.ndarray, Sums]]:
    """Each better point in turn, with the sums last asked for. A step that fails is halved."""
    if training.robust:
        yield from _cautious_newton(training, design, weights, penalties, without_fold)
        return
    tolerance = _ROUGH if training.own or without_fold is not None else _EXACT
    best, step = math.inf, np.zeros(len(weights))
    for _ in range(MOST_STEPS):
        trial = weights + step
        sums = ask_sums(training, design, trial, without_fold)
        away = trial - design.expected
        if (objective := sums.loss + penalties @ away**2 / 2) > best + 1e-5:
            step = step / 2
            continue
        best, weights, gradient = objective, trial, sums.gradient - penalties * away
        step = _step(sums.hessian + np.diag(penalties + 1e-6), gradient, design.lowest - trial)
        # Convergence is quadratic, so a step this small is the last one that matters.
        if gradient @ step < tolerance * max(sums.loss, 10):
            yield weights + step, sums
            return
        yield weights, sums


def tuned(
    training: Training, design: AnyDesign, weights: np.ndarray, sums: Sums, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a bank alone, the weights and the penalties that its own rows call for.

    It may have too few rows for the usual penalty, and no sum needs to match its fit.
    """
    for _ in range(4 if training.own else 0):
        free = weights > design.lowest
        hessian = sums.hessian[np.ix_(free, free)]
        penalties = penalties * _evidence_factor(
            (weights - design.expected)[free], hessian, penalties[free]
        )
        *_, (weights, sums) = newton(training, design, weights, penalties)
    return weights, penalties


def finish_folds(
    training: Training, design: AnyDesign, weights: np.ndarray, penalties: np.ndarray
) -> None:
    """Fit again without each fold, from the fit on all rows, and leave the rows their margins."""
    fits = (newton(training, design, weights, penalties, f) for f in range(FOLDS))
    of_folds = [[*points][-1][0] for points in fits]
    step = SetFoldWeights(design=design, weights=np.array(of_folds), seed=training.seed)
    training.federation.tell(step)


def _cautious_newton(
    training: Training,
    design: AnyDesign,
    weights: np.ndarray,
    penalties: np.ndarray,
    without_fold: int | None,
) -> Iterator[tuple[np.ndarray, Sums]]:
    """Short steps and no test of the loss, which is not comparable when its banks may change."""
    for number in range(_CAUTIOUS_STEPS if without_fold is None else 2):
        sums = ask_sums(training, design, weights, without_fold)
        curvatures, axes = np.linalg.eigh(sums.hessian + np.diag(penalties))
        hessian = axes * curvatures.clip(1e-3) @ axes.T
        gradient = sums.gradient - penalties * (weights - design.expected)
        step = _step(hessian, gradient, design.lowest - weights)
        weights = weights + step / max(1 + number / 8, float(np.linalg.norm(step)) / 2)
        yield weights, sums


def _step(hessian: np.ndarray, gradient: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """To the top of the quadratic, or as near to it as steps of at least `lowest` can get."""
    step = np.linalg.solve(hessian, gradient)
    if (step >= lowest).all():
        return step
    root = np.linalg.cholesky(hessian)
    bounded = lsq_linear(root.T, np.linalg.solve(root, gradient), (lowest, np.inf), "bvls")
    return np.maximum(bounded.x, lowest)


def _evidence_factor(weights: np.ndarray, hessian: np.ndarray, penalties: np.ndarray) -> float:
    """What the penalty should be multiplied by (MacKay, "Bayesian Interpolation")."""
    covariance = np.linalg.inv(hessian + np.diag(penalties + 1e-6))
    well_determined = (1 - penalties * np.diag(covariance))[1:].sum()
    return float(np.clip(well_determined / (penalties @ weights**2 + 1e-9), 0.5, 8))
