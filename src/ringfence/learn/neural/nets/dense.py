"""Dense layers for all members at once, and the perceptron."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ringfence.models.neural.base import Neural

Dropout = Callable[[Tensor], Tensor]


class Net:
    """A perceptron on a bank's rows. The graph networks change how it reaches its log-odds."""

    def __init__(self, form: Neural, inputs: np.ndarray, device: torch.device) -> None:
        self.form, self.device = form, device
        self.inputs = self.tensor(inputs)[:, None]

    def log_odds(self, matrices: list[Tensor], rows: np.ndarray, dropout: Dropout) -> list[Tensor]:
        """(n_rows, n_members) log-odds, and after them any others that have a loss."""
        return [perceptron(matrices, self._inputs_of(rows), dropout)]

    def own_fields(self) -> dict[str, object]:
        """What the form holds at this bank only."""
        return {}

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _inputs_of(self, rows: np.ndarray) -> Tensor:
        return self.inputs.index_select(0, self.tensor(rows))


def product(h: Tensor, matrix: Tensor) -> Tensor:
    """Each member's `h @ matrix`. If `h` has one member, they all read it."""
    if h.stride(0) == 1:  # rows run along memory, so the gradient should as well
        return (matrix.mT @ h.permute(1, 2, 0)).permute(2, 0, 1)
    if h.shape[1] == 1:
        side_by_side = matrix.transpose(0, 1).flatten(1)
        return (h.flatten(1) @ side_by_side).unflatten(1, (len(matrix), -1))
    return torch.bmm(h.transpose(0, 1), matrix).transpose(0, 1)


def dense(h: Tensor, layer: Tensor) -> Tensor:
    matrix, bias = layer.split([layer.shape[1] - 1, 1], dim=1)
    return product(h, matrix) + bias.squeeze(1)


def perceptron(layers: list[Tensor], h: Tensor, dropout: Dropout) -> Tensor:
    for layer in layers[:-1]:
        h = dropout(dense(h, layer).relu())
    return dense(h, layers[-1]).squeeze(2)


def no_dropout(h: Tensor) -> Tensor:
    return h
