"""What all network forms share: their weights' layout, their arithmetic and their effects."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Self

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.kernels import kernel
from ringfence.models.neural.inputs import Inputs

Shape = tuple[int, int]

MOST_LAYERS = 4
WIDEST = 512  # of a layer that Ringfence trains, or of one head of it

_MOST_MEMBERS = 16
_LARGEST_WEIGHT = 1e6
_CELLS_A_BLOCK = 1 << 19


class Neural(msgspec.Struct, frozen=True, kw_only=True, eq=False, forbid_unknown_fields=True):
    """Several networks of one shape, the members, whose log-odds are averaged."""

    inputs: Inputs
    widths: tuple[int, ...]  # of the hidden layers
    weights: np.ndarray  # (n_members, n_weights) float32: each member's matrices, end to end
    scale: float = 1.0

    def shapes(self) -> list[Shape]:
        """Each matrix's rows and columns. A layer's last row is its bias."""
        raise NotImplementedError

    def gather(self, x: np.ndarray) -> np.ndarray:
        """(n_rows, ..., n_inputs): all the inputs that each row's score depends on."""
        return self.inputs.of(x)

    def forward(self, matrices: list[np.ndarray], gathered: np.ndarray) -> np.ndarray:
        """One member's (n_rows,) log-odds."""
        raise NotImplementedError

    @property
    def cells_a_row(self) -> int:
        return max(len(self.inputs), *self.widths)

    def check(self, n_features: int) -> None:
        self.inputs.check(n_features)
        if not 0 < len(self.widths) <= MOST_LAYERS or min(self.widths) < 1:
            raise ValueError("expected a few hidden layers")  # many could overflow
        if not abs(self.scale) <= _LARGEST_WEIGHT:
            raise ValueError("expected a moderate scale")
        require_array(self.weights, np.float32, None, sum(a * b for a, b in self.shapes()))
        if not 0 < len(self.weights) <= _MOST_MEMBERS or abs(self.weights).max() > _LARGEST_WEIGHT:
            raise ValueError("expected a few members with moderate weights")

    def require_within(self, width: int) -> None:
        if max(self.widths, default=0) > width:
            raise ValueError("expected narrower layers")

    def having(self, **fields: object) -> Self:
        return msgspec.structs.replace(self, **fields)

    def scaled(self, factor: float) -> Self:
        return self.having(scale=float(self.scale * factor))

    def split(self, weights: np.ndarray) -> list[np.ndarray]:
        """Views of (..., n_weights) as the matrices."""
        shapes = self.shapes()
        spans = pairwise(accumulate((a * b for a, b in shapes), initial=0))
        pieces = (weights[..., first:last] for first, last in spans)
        return [p.reshape(*weights.shape[:-1], *s) for p, s in zip(pieces, shapes, strict=True)]

    def add_margins(self, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
        for rows in self._blocks(first, last):
            out[rows] += self._margins(self.gather(x[:, rows]))

    def add_effects(self, x: np.ndarray, out: np.ndarray) -> None:
        for row, effects in enumerate(out):
            self.add_path_effects(self._margins, self.gather(x[:, [row]])[0], effects)

    def add_path_effects(
        self, margins: Callable[[np.ndarray], np.ndarray], row: np.ndarray, out: np.ndarray
    ) -> None:
        """Shapley values estimated from one order of the features and its reverse.

        They add up exactly to the row's log-odds less those of a typical row.
        """
        features, ranks = np.unique(self.inputs.owners, return_inverse=True)
        leaving, n_passed = np.divmod(np.arange(2 * len(features) + 2), len(features) + 1)
        along = []
        for steps in self._blocks(0, len(leaving)):
            masks = (ranks < n_passed[steps, None]) != leaving[steps, None]
            along.append(margins(masks.reshape(-1, *[1] * (row.ndim - 1), len(ranks)) * row))
        joined, left = np.diff(np.concatenate(along).reshape(2, -1))
        out[features] += (joined - left) / 2

    def _blocks(self, first: int, last: int) -> Iterator[slice]:
        size = max(_CELLS_A_BLOCK // self.cells_a_row, 1)
        return (slice(start, min(start + size, last)) for start in range(first, last, size))

    def _margins(self, gathered: np.ndarray) -> np.ndarray:
        total = np.zeros(len(gathered))
        for member in self.weights:
            total += self.forward(self.split(member), gathered)
        return total * (self.scale / len(self.weights))


def chain(*widths: int) -> list[Shape]:
    """The shapes of dense layers from each width to the next."""
    return [(before + 1, after) for before, after in pairwise(widths)]


def perceptron(layers: list[np.ndarray], h: np.ndarray) -> np.ndarray:
    """Dense layers with ReLU between them, down to one number for each row."""
    for layer in layers[:-1]:
        h = np.maximum(dense(h, layer), 0)
    return dense(h, layers[-1])[..., 0]


def dense(h: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`h @ matrix`, where one spare row of the matrix is a bias.

    Unlike BLAS, it rounds a row the same way whatever rows come with it.
    """
    rows = np.ascontiguousarray(h, np.float64).reshape(-1, h.shape[-1])
    out = _dense(rows, np.ascontiguousarray(matrix, np.float64))
    return out.reshape(*h.shape[:-1], matrix.shape[1])


@kernel
def _dense(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    out = np.zeros((len(rows), matrix.shape[1]))
    for row in range(len(rows)):
        for source in range(len(matrix)):
            value = rows[row, source] if source < rows.shape[1] else 1.0
            for target in range(matrix.shape[1]):
                out[row, target] += value * matrix[source, target]
    return out
