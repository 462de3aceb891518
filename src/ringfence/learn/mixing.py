"""A tiny logistic regression on margins: it calibrates one model, or blends two."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from ringfence.models.blend import probabilities

_WEIGHT_DOUBT = 0.25  # the prior's deviation
_SHIFT_DOUBT = 1.0


def fit_mix(
    margins: np.ndarray, positives: np.ndarray, rows: np.ndarray | float, prior: Sequence[float]
) -> tuple[np.ndarray, float]:
    """A weight for each of the (n_models, n_groups) margins, and a shift.

    With few positives the weights stay near `prior`. None is negative: a model that points the
    wrong way is dropped, not turned round.
    """
    terms = np.vstack((margins, np.ones(margins.shape[1])))
    centre = np.r_[prior, 0.0]
    precision = 1 / np.r_[np.full(len(prior), _WEIGHT_DOUBT), _SHIFT_DOUBT] ** 2

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixed, pull = weights @ terms, precision * (weights - centre)
        p = probabilities(mixed)
        loss = (rows * (mixed - np.log(p)) - positives * mixed).sum()
        return loss + pull @ (weights - centre) / 2, terms @ (rows * p - positives) + pull

    bounds = [(0, None)] * len(prior) + [(None, None)]
    *weights, shift = minimize(objective, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.array(weights), float(shift)
