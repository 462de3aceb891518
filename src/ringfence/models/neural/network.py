"""The plain network: a multilayer perceptron."""

import numpy as np

from ringfence.models.neural.base import Neural, Shape, chain, perceptron


class Network(Neural, frozen=True, kw_only=True, eq=False, tag="network"):
    def shapes(self) -> list[Shape]:
        return chain(len(self.inputs), *self.widths, 1)

    def forward(self, matrices: list[np.ndarray], gathered: np.ndarray) -> np.ndarray:
        return perceptron(matrices, gathered)
