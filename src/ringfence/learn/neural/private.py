"""The private perceptron: one step of descent a round, on the sum of clipped gradients.

Abadi et al., "Deep Learning with Differential Privacy", with all rows in each step. The lengths
are found as in Goodfellow, "Efficient Per-Example Gradient Computations".
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Shares, Step, to_integers
from ringfence.learn.calibration import SPEND as KEPT_FOR_CALIBRATION
from ringfence.learn.census import Census
from ringfence.learn.neural.design import NO_WEIGHTS, agree_on_inputs, initialised
from ringfence.learn.neural.settings import MlpSettings
from ringfence.learn.private.descent import Gradient
from ringfence.learn.training import Training
from ringfence.models.blend import Blend, probabilities
from ringfence.models.neural.base import dense
from ringfence.models.neural.network import Network

_FOR_INPUTS = 0.1  # of the budget
_RATE = 1.0
_CURVATURE = 0.5  # of the loss, for each positive
_MOMENTUM = 0.8


class _Encoded(NamedTuple):
    inputs: np.ndarray


class SetInputs(Step, frozen=True, kw_only=True):
    form: Network

    def apply(self, part: Partition) -> None:
        self.form.check(part.n_features)
        part.keep(_Encoded(self.form.inputs.of(part.matrix()).astype(np.float64)))


class SetNetwork(Step, frozen=True, kw_only=True):
    form: Network
    bias: float

    def apply(self, part: Partition) -> None:
        part.margins = _layer_values(self.form, part)[-1][:, 0] + self.bias


class NetworkGradient(Gradient, PrivateQuery, frozen=True, kw_only=True):
    """The sum of the rows' clipped gradients, for a network's weights."""

    form: Network
    bias: float
    clip: float

    @property
    def size(self) -> int:
        return self.form.weights.size

    def shares(self, part: Partition) -> Shares:
        *read, out = _layer_values(self.form, part)
        # A row's gradient for a layer is the outer product of what the layer read and its slope.
        slopes = [np.ones_like(out)]
        for matrix, h in zip(
            self.form.split(self.form.weights[0])[:0:-1], read[:0:-1], strict=True
        ):
            slopes.insert(0, dense(slopes[0], matrix[:-1].T) * (h > 0))
        layers = list(zip(read, slopes, strict=True))
        lengths = np.sqrt(sum((_squares(h) + 1) * _squares(slope) for h, slope in layers))

        def add_up(weights: np.ndarray) -> np.ndarray:
            weighted = [(h, slope * weights[0, :, None]) for h, slope in layers]
            sums = [np.vstack((h.T @ slope, slope.sum(axis=0))).ravel() for h, slope in weighted]
            return to_integers(np.concatenate(sums))

        errors = (part.labels - probabilities(out[:, 0] + self.bias)) * ONE
        return Shares(errors[None], lengths, add_up)


def fit_private_mlp(training: Training, census: Census) -> Blend:
    settings, bias = training.settings_as(MlpSettings), census.log_odds
    inputs = agree_on_inputs(training, spend=_FOR_INPUTS)
    form = Network(inputs=inputs, widths=(settings.hidden,) * settings.layers, weights=NO_WEIGHTS)
    form = initialised(form, 1, training.random())
    training.federation.tell(SetInputs(form=form))

    spend = (1 - training.spent - KEPT_FOR_CALIBRATION) / settings.rounds
    velocity = np.zeros(form.weights.size)
    for number in range(settings.rounds):
        query = NetworkGradient(form=form, bias=bias, clip=settings.clip, spend=spend)
        gradient, noise = training.ask(query)
        # Few positives: the noise limits the step. Many: the curvature does.
        limit = noise * math.sqrt(settings.rounds) / _RATE
        limit += census.rarer * settings.clip * _CURVATURE
        rate = (1 - number / settings.rounds) ** 0.5 / limit
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * rate * gradient
        form = form.having(weights=(form.weights + velocity).astype(np.float32))
        training.report("network", partial(Blend, bias, (form,)), of=settings.rounds)
    training.federation.tell(SetNetwork(form=form, bias=bias))
    return Blend(bias, (form,))


def _layer_values(form: Network, part: Partition) -> list[np.ndarray]:
    """What each layer reads, and then the (n_rows, 1) log-odds."""
    form.check(part.n_features)
    values = [part.kept(_Encoded).inputs]
    if len(form.weights) > 1 or values[0].shape[1] != len(form.inputs):
        raise ValueError("expected one member, and the inputs that were set")
    *hidden, last = form.split(form.weights[0])
    for matrix in hidden:
        values.append(np.maximum(dense(values[-1], matrix), 0))
    return [*values, dense(values[-1], last)]


def _squares(values: np.ndarray) -> np.ndarray:
    """By `dense`, so that no row's length, and so its clipping, depends on its position."""
    return dense(values**2, np.ones((values.shape[1], 1)))[:, 0]
