"""Linear models and perceptrons that were fitted to `Inputs.of(x)`."""

from collections.abc import Sequence

import numpy as np

from ringfence.models.blend import Blend
from ringfence.models.neural.inputs import Inputs
from ringfence.models.perceptron import Activation, Perceptron


def from_linear(inputs: Inputs, weights: np.ndarray, intercept: float) -> Blend:
    return from_layers(inputs, [np.reshape(weights, (-1, 1))], [np.array([intercept])])


def from_layers(
    inputs: Inputs,
    matrices: Sequence[np.ndarray],
    biases: Sequence[np.ndarray],
    activation: Activation = "relu",
) -> Blend:
    """Matrices are (before, after). The last gives log-odds, or two numbers for a softmax."""
    layers = [np.vstack(layer, dtype=np.float64) for layer in zip(matrices, biases, strict=True)]
    if layers[-1].shape[1] == 2:
        layers[-1] = np.diff(layers[-1])
    form = Perceptron(
        inputs=inputs,
        widths=tuple(layer.shape[1] for layer in layers[:-1]),
        weights=np.concatenate(layers, axis=None)[None],
        activation=activation,
    )
    return Blend(0.0, (form,))
