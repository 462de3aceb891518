"""The form of other libraries' logistic regressions and multilayer perceptrons."""

from typing import Literal

import numpy as np
from scipy.special import expit

from ringfence.arrays import require_array
from ringfence.models.neural.base import Neural, Shape, chain, dense

Activation = Literal["relu", "sigmoid"]

_LARGEST = 1e12  # weights are large where no penalty holds them and the classes separate
_MOST_HIDDEN_LAYERS = 8


class Perceptron(Neural, frozen=True, kw_only=True, eq=False, tag="perceptron"):
    """One member, whose weights stay float64 so that it agrees with its source.

    Without hidden layers it is a logistic regression.
    """

    activation: Activation

    def shapes(self) -> list[Shape]:
        return chain(len(self.inputs), *self.widths, 1)

    @property
    def cells_a_row(self) -> int:
        return max((len(self.inputs), *self.widths))

    def check(self, n_features: int) -> None:
        self.inputs.check(n_features)
        if min(self.widths, default=1) < 1 or len(self.widths) > _MOST_HIDDEN_LAYERS:
            raise ValueError("expected a few layers, none of them empty")
        require_array(self.weights, np.float64, 1, sum(a * b for a, b in self.shapes()))
        if not (abs(self.scale) < _LARGEST and abs(self.weights).max() < _LARGEST):
            raise ValueError("expected moderate weights")

    def forward(self, matrices: list[np.ndarray], gathered: np.ndarray) -> np.ndarray:
        h = gathered
        for layer in matrices[:-1]:
            h = dense(h, layer)
            h = np.maximum(h, 0) if self.activation == "relu" else expit(h)
        return dense(h, matrices[-1])[..., 0]
