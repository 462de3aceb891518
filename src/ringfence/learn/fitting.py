"""The steps that every model goes through: count, resample, learn, calibrate."""

from typing import NamedTuple

from ringfence.federation.partition import Partition
from ringfence.federation.queries import Step
from ringfence.learn.calibration import calibrate
from ringfence.learn.catalog import ALGORITHMS, Learner, private_learner
from ringfence.learn.census import Census, take_census
from ringfence.learn.imbalance import recipe
from ringfence.learn.resampling import Restore, resampled, steps_for
from ringfence.learn.thresholds import Tuning
from ringfence.learn.training import Training
from ringfence.models.blend import Blend


class Rescale(Step, frozen=True, kw_only=True):
    slope: float
    shift: float

    def apply(self, part: Partition) -> None:
        part.margins = self.slope * part.margins + self.shift


class Fitted(NamedTuple):
    blend: Blend
    threshold: float


def fit(name: str, training: Training, tuning: Tuning) -> Fitted:
    """Train and calibrate a model. The rows are left with its calibrated margins."""
    algorithm = ALGORITHMS[name]
    learner = private_learner(name, training.settings) if training.private else algorithm.exact
    census = take_census(training)
    has_features = training.features(categories=False) or training.features(categories=True)
    if census.rarer and has_features:
        model = _learn(learner, training, census)
    else:  # with one label only, there is nothing to learn but that
        model = Blend(census.log_odds)
        training.federation.tell(Rescale(slope=0.0, shift=model.bias))
    as_fitted = algorithm.self_calibrated and training.imbalance == "none"
    adjust = training.private or training.own or not as_fitted
    model, threshold, (slope, shift) = calibrate(training, census, model, tuning, adjust=adjust)
    training.federation.tell(Rescale(slope=slope, shift=shift))
    return Fitted(model, threshold)


def _learn(learner: Learner, training: Training, census: Census) -> Blend:
    """Learn from resampled rows, if asked to, and correct the odds for it."""
    federation = training.federation
    wanted = recipe(training.imbalance, census.negatives, census.positives)
    categories = tuple(feature.kind == "category" for feature in federation.terms.schema.features)
    if not (steps := steps_for(wanted, categories, training.seed)):
        return learner(training, census)
    for step in steps:
        federation.tell(step)
    model = learner(training, resampled(census, wanted))
    federation.tell(Restore(model=model, correction=wanted.correction))
    return model.scaled(1.0, wanted.correction)
