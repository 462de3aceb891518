"""The private perceptron: one step of descent a round, on the sum of clipped gradients.

Abadi et al., "Deep Learning with Differential Privacy", with all rows in each step. The lengths
are found as in Goodfellow, "Efficient Per-Example Gradient Computations".
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple, Self

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Shares, Step, to_integers
from ringfence.learn.calibration import SPEND as KEPT_FOR_CALIBRATION
from ringfence.learn.census import Census
from ringfence.learn.neural.design import (
    NO_WEIGHTS,
    agree_on_inputs,
    check_for_training,
    initialised,
)
from ringfence.learn.neural.settings import Clip, MlpSettings
from ringfence.learn.private.descent import Gradient
from ringfence.learn.training import Training
from ringfence.models.blend import Blend, probabilities
from ringfence.models.neural.base import dense
from ringfence.models.neural.network import Network

_FOR_INPUTS = 0.1  # of the budget
_RATE = 1.0
_CURVATURE = 0.5  # of the loss, for each positive
_MOMENTUM = 0.8
_CELLS_AT_ONCE = 1 << 23  # of hidden layers


class _Encoded(NamedTuple):
    inputs: np.ndarray


class SetInputs(Step, frozen=True, kw_only=True):
    form: Network

    def apply(self, part: Partition) -> None:
        check_for_training(self.form, part.n_features)
        part.keep(_Encoded(self.form.inputs.of(part.matrix()).astype(np.float64)))


class SetNetwork(Step, frozen=True, kw_only=True):
    form: Network
    bias: float

    def apply(self, part: Partition) -> None:
        found = [_layer_values(self.form, inputs)[-1][:, 0] for inputs in _blocks(self.form, part)]
        part.margins = np.concatenate(found) + self.bias


class NetworkGradient(Gradient, PrivateQuery, frozen=True, kw_only=True):
    """The sum of the rows' clipped gradients, for a network's weights."""

    form: Network
    bias: float
    clip: Clip

    @property
    def size(self) -> int:
        return self.form.weights.size

    def shares(self, part: Partition) -> Shares:
        blocks = _blocks(self.form, part)
        # All lengths come before any sum. Only one block is held, so the others are passed twice.
        passed = lru_cache(maxsize=1)(lambda block: _Pass.of(self.form, blocks[block]))
        found = [(passed(block).margins, passed(block).lengths()) for block in range(len(blocks))]
        margins, lengths = np.hstack(found)

        def add_up(weights: np.ndarray) -> np.ndarray:
            pieces = enumerate(np.array_split(weights[0], len(blocks)))
            return to_integers(np.sum([passed(block).gradient(w) for block, w in pieces], axis=0))

        errors = (part.labels - probabilities(margins + self.bias)) * ONE
        return Shares(errors[None], lengths, add_up)


class _Pass(NamedTuple):
    """A row's gradient for a layer is the outer product of what the layer read and its slope."""

    margins: np.ndarray
    layers: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, form: Network, inputs: np.ndarray) -> Self:
        *read, out = _layer_values(form, inputs)
        slopes = [np.ones_like(out)]
        for matrix, h in zip(form.split(form.weights[0])[:0:-1], read[:0:-1], strict=True):
            slopes.insert(0, dense(slopes[0], matrix[:-1].T) * (h > 0))
        return cls(out[:, 0], list(zip(read, slopes, strict=True)))

    def lengths(self) -> np.ndarray:
        return np.sqrt(sum((_squares(h) + 1) * _squares(slope) for h, slope in self.layers))

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        weighted = ((h, slope * weights[:, None]) for h, slope in self.layers)
        return np.concatenate([np.vstack((h.T @ s, s.sum(axis=0))).ravel() for h, s in weighted])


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


def _blocks(form: Network, part: Partition) -> list[np.ndarray]:
    """The rows' inputs, so few at a time that even the widest network takes little memory."""
    check_for_training(form, part.n_features)
    inputs = part.kept(_Encoded).inputs
    if len(form.weights) > 1 or inputs.shape[1] != len(form.inputs):
        raise ValueError("expected one member, and the inputs that were set")
    return np.array_split(inputs, len(inputs) * sum(form.widths) // _CELLS_AT_ONCE + 1)


def _layer_values(form: Network, inputs: np.ndarray) -> list[np.ndarray]:
    """What each layer reads, and then the (n_rows, 1) log-odds."""
    values = [inputs]
    *hidden, last = form.split(form.weights[0])
    for matrix in hidden:
        values.append(np.maximum(dense(values[-1], matrix), 0))
    return [*values, dense(values[-1], last)]


def _squares(values: np.ndarray) -> np.ndarray:
    """By `dense`, so that no row's length, and so its clipping, depends on its position."""
    return dense(values**2, np.ones((values.shape[1], 1)))[:, 0]
