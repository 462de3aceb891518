"""A tiny logistic regression on margins: it calibrates one model, or blends two."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from ringfence.models.blend import probabilities

_SHIFT_DOUBT = 1.0
_DEGREES_OF_FREEDOM = 4


def fit_mix(
    margins: np.ndarray,
    positives: np.ndarray,
    rows: np.ndarray | float,
    *,
    prior: Sequence[float],
    doubt: float,
) -> tuple[np.ndarray, float]:
    """A weight for each of the (n_models, n_groups) margins, and a shift.

    With few positives the weights stay within about `doubt` of `prior`. The prior is Student's t,
    whose heavy tails give way to strong evidence. No weight is negative: a model that points the
    wrong way is dropped, not turned round.
    """
    terms = np.vstack((margins, np.ones(margins.shape[1])))
    centre = np.r_[prior, 0.0]
    spread = _DEGREES_OF_FREEDOM * np.r_[np.full(len(prior), doubt), _SHIFT_DOUBT] ** 2

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixed, moved = weights @ terms, weights - centre
        p = probabilities(mixed)
        loss = (rows * (mixed - np.log(p)) - positives * mixed).sum()
        loss += (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(moved**2 / spread).sum()
        pull = (_DEGREES_OF_FREEDOM + 1) * moved / (spread + moved**2)
        return loss, terms @ (rows * p - positives) + pull

    bounds = [(0, None)] * len(prior) + [(None, None)]
    *weights, shift = minimize(objective, centre, jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.array(weights), float(shift)
