"""FedGAT-DCNN's form: a row is scored with the bank's rows that are most like it.

Li and Walsh, "FedGAT-DCNN: Advanced Credit Card Fraud Detection Using Federated Learning, Graph
Attention Networks, and Dilated Convolutions".
"""

import numpy as np

from ringfence.models.neural.base import WIDEST, Neural, Shape, dense
from ringfence.models.neural.references import References

LEAK = 0.2  # of the LeakyReLU in the attention
MATRICES_A_LAYER = 5
MOST_PARTS = 32  # of neighbours, of channels and of heads
LARGEST_FIELD = 5000  # the rows that one score may depend on

_ITSELF = -1


class Attention(Neural, frozen=True, kw_only=True, eq=False, tag="attention"):
    """Each layer is a dilated convolution, a mix with the row itself, and graph attention."""

    degree: int
    channels: int
    heads: int
    alpha: float
    residual: bool
    references: References | None = None  # without them, a row stands in for its neighbours

    def shapes(self) -> list[Shape]:
        shapes = []
        for before, after in zip((len(self.inputs), *self.widths), self.widths, strict=False):
            kernels = projection = (self.channels * before, before)
            # The values, the two attention vectors, and the bias under the residual's weights.
            attention = [(before, after), (2, after), (before * self.residual + 1, after)]
            shapes += [kernels, projection, *attention]
        return [*shapes, (self.widths[-1] + 1, 1)]

    @property
    def ranks(self) -> np.ndarray:
        """(channels, degree): channel c reads the neighbours of rank c, 2c, and so on."""
        return np.outer(np.arange(1, self.channels + 1), np.arange(1, self.degree + 1))

    @property
    def cells_a_row(self) -> int:
        return super().cells_a_row * field_size(self.degree, self.channels, len(self.widths))

    def check(self, n_features: int) -> None:
        sized = all(0 < size <= MOST_PARTS for size in (self.degree, self.channels, self.heads))
        if not (sized and 0 <= self.alpha <= 1) or any(w % self.heads for w in self.widths):
            raise ValueError("expected moderate sizes, and a share for alpha")
        self.require_within(WIDEST * self.heads)
        super().check(n_features)
        if field_size(self.degree, self.channels, len(self.widths)) > LARGEST_FIELD:
            raise ValueError("expected fewer neighbours")
        if (known := self.references) is not None:
            known.check(len(self.inputs), int(self.ranks.max()))

    def gather(self, x: np.ndarray) -> np.ndarray:
        """For each layer, an axis of the rows attended to and one of the rows convolved."""
        own, known = self.inputs.of(x), self.references
        axes = [np.arange(self.degree + 1), np.r_[0, self.ranks.ravel()]] * len(self.widths)
        nodes = np.full(len(own), _ITSELF)
        found = None if known is None else known.search(own)
        for depth, ranks in enumerate(axes, 1):
            table = nodes[..., None].repeat(self.ranks.max() + 1, -1)
            if known is not None and found is not None:
                of_new = np.expand_dims(found, tuple(range(1, depth)))
                table[..., 1:] = np.where(nodes[..., None] == _ITSELF, of_new, known.nearest[nodes])
            nodes = table[..., ranks]
        own = np.expand_dims(own, tuple(range(1, nodes.ndim)))
        others = own if known is None else known.inputs[nodes]
        return np.where(nodes[..., None] == _ITSELF, own, others)

    def forward(self, matrices: list[np.ndarray], gathered: np.ndarray) -> np.ndarray:
        h = gathered
        for first in range(0, len(matrices) - 1, MATRICES_A_LAYER):
            kernels, projection, *attention = matrices[first : first + MATRICES_A_LAYER]
            h = self._attend(self._mix(h, kernels, projection), *attention)
        return dense(h, matrices[-1])[:, 0]

    def _mix(self, h: np.ndarray, kernels: np.ndarray, projection: np.ndarray) -> np.ndarray:
        neighbours = np.split(h[..., 1:, :], self.channels, axis=-2)
        pairs = zip(neighbours, np.split(kernels, self.channels), strict=True)
        channels = [dense(rows.mean(axis=-2, dtype=np.float64), k) for rows, k in pairs]
        convolved = dense(np.concatenate(channels, axis=-1), projection)
        return self.alpha * convolved + (1 - self.alpha) * h[..., 0, :].astype(np.float64)

    def _attend(
        self, h: np.ndarray, matrix: np.ndarray, vectors: np.ndarray, residual: np.ndarray
    ) -> np.ndarray:
        values = dense(h, matrix).reshape(*h.shape[:-1], self.heads, -1)
        source, target = vectors.reshape(2, self.heads, -1)
        scores = (values * source).sum(axis=-1) + (values[..., :1, :, :] * target).sum(axis=-1)
        scores = np.maximum(scores, LEAK * scores)
        shares = np.exp(scores - scores.max(axis=-2, keepdims=True))
        shares /= shares.sum(axis=-2, keepdims=True)
        out = (shares[..., None] * values).sum(axis=-3).reshape(*h.shape[:-2], -1)
        out += dense(h[..., 0, :], residual) if self.residual else residual[0]
        return np.maximum(out, 0)


def field_size(degree: int, channels: int, layers: int) -> int:
    return ((degree + 1) * (degree * channels + 1)) ** layers
