"""Logistic regression from exact sums.

It is scikit-learn's `LogisticRegression(C=1)` on standardised numbers and one-hot categories,
except that a number is held within fences far outside its usual range.
"""

from functools import partial

import numpy as np

from ringfence.learn.census import Census
from ringfence.learn.logistic.design import Design, agree_on_design, to_model
from ringfence.learn.logistic.fedavg import PrepareDescent, fedavg
from ringfence.learn.logistic.newton import (
    MOST_STEPS,
    SetFoldWeights,
    ask_sums,
    finish_folds,
    newton,
    tuned,
)
from ringfence.learn.logistic.settings import LogisticSettings
from ringfence.learn.training import Training
from ringfence.models.blend import Blend

_RARE_VARIANCE = 0.1


def fit_logistic(training: Training, census: Census) -> Blend:
    design = agree_on_design(training)
    start = np.r_[census.log_odds, np.zeros(len(design) - 1)]
    means, variances = _moments(training, design, start)
    # A bank alone has nobody to average with, and gets the best fit that its rows allow.
    averaged = training.settings_as(LogisticSettings).solver == "fedavg" and not training.own
    solve = _by_fedavg if averaged else _by_newton
    return to_model(design, solve(training, census, design, start, means, variances), means)


def _moments(training: Training, design: Design, start: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each term's mean and variance."""
    # With equal weights, the Hessian is the terms' second moments.
    moments = ask_sums(training, design, start, None).hessian
    moments /= max(moments[0, 0], 1e-9)
    return moments[0], np.maximum(np.diag(moments) - moments[0] ** 2, 1e-9)


def _penalties(design: Design, variances: np.ndarray) -> np.ndarray:
    """1 on the square of a flag's weight and of a standardised number's. The constant has none."""
    return np.r_[0, variances[1 : 1 + len(design.numbers)], np.ones(len(design.flags))]


def _by_newton(
    training: Training,
    census: Census,
    design: Design,
    start: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    penalties = _penalties(design, variances)
    for weights, sums in newton(training, design, start, penalties):
        model = partial(to_model, design, weights, means)
        training.report("newton", model, of=MOST_STEPS, loss=sums.loss / census.rows)
    weights, penalties = tuned(training, design, weights, sums, penalties)
    finish_folds(training, design, weights, penalties)
    return weights


def _by_fedavg(
    training: Training,
    census: Census,
    design: Design,
    start: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> np.ndarray:
    settings = training.settings_as(LogisticSettings)
    penalties = _penalties(design, variances) / census.rows
    # A rare flag is stretched less than its variance asks, or single rows would throw it about.
    least = np.r_[1, np.zeros(len(design.numbers)), np.full(len(design.flags), _RARE_VARIANCE)]
    spreads = np.sqrt(np.maximum(variances, least))
    prepare = PrepareDescent(
        design=design, centres=np.r_[0, means[1:]], spreads=spreads, seed=training.seed
    )
    for members, loss in fedavg(training, settings, prepare, start, penalties):
        model = partial(to_model, design, members[-1], means)
        training.report("fedavg", model, of=settings.rounds, loss=loss)
    step = SetFoldWeights(design=design, weights=members[:-1], seed=training.seed)
    training.federation.tell(step)
    return members[-1]
