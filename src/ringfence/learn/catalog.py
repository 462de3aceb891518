"""The models that `--model` can name, and the steps that all of them go through."""

from collections.abc import Callable
from typing import NamedTuple

from ringfence.errors import RingfenceError
from ringfence.federation.partition import Partition
from ringfence.federation.queries import Step
from ringfence.learn.boosting.fit import fit_trees
from ringfence.learn.calibration import calibrate
from ringfence.learn.census import Census, take_census
from ringfence.learn.logistic import fit_logistic
from ringfence.learn.private.fit import fit_private_logistic, fit_private_trees
from ringfence.learn.thresholds import Tuning
from ringfence.learn.training import Training
from ringfence.models.blend import Blend

# It returns the model, and leaves each row's margin with the row: out of fold, unless private.
Learner = Callable[[Training, Census], Blend]


class Algorithm(NamedTuple):
    exact: Learner
    private: Learner
    self_calibrated: bool = False  # true of the exact shared fit, which then stays as it is


ALGORITHMS = {
    "trees": Algorithm(fit_trees, fit_private_trees),
    "logistic": Algorithm(fit_logistic, fit_private_logistic, self_calibrated=True),
}


class Rescale(Step, frozen=True, kw_only=True):
    slope: float
    shift: float

    def apply(self, part: Partition) -> None:
        part.margins = self.slope * part.margins + self.shift


class Fitted(NamedTuple):
    blend: Blend
    threshold: float


def require_algorithm(name: str) -> None:
    if name not in ALGORITHMS:
        raise RingfenceError(f"There is no model {name!r}. Choose from {', '.join(ALGORITHMS)}.")


def fit(name: str, training: Training, tuning: Tuning) -> Fitted:
    """Train and calibrate a model. The rows are left with its calibrated margins."""
    algorithm, census = ALGORITHMS[name], take_census(training)
    if census.rarer and training.federation.terms.shared_features:
        model = (algorithm.private if training.private else algorithm.exact)(training, census)
    else:  # with one label only, there is nothing to learn but that
        model = Blend(census.log_odds)
        training.federation.tell(Rescale(slope=0.0, shift=model.bias))
    adjust = training.private or training.own or not algorithm.self_calibrated
    model, threshold, (slope, shift) = calibrate(training, census, model, tuning, adjust=adjust)
    training.federation.tell(Rescale(slope=slope, shift=shift))
    return Fitted(model, threshold)
