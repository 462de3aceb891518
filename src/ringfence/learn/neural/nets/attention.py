"""FedGAT-DCNN's layers. Every row has as many neighbours, so attention is dense arithmetic."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from ringfence.learn.neural.nets.dense import Dropout, Net, dense
from ringfence.learn.neural.nets.similarity import similarity_graph
from ringfence.models.neural.attention import LEAK, MATRICES_A_LAYER, Attention

_MOST_REFERENCES = 200_000
_MOST_CELLS = 16_000_000  # of references, so that two networks' fit in a model file


class AttentionNet(Net):
    form: Attention

    def __init__(self, form: Attention, inputs: np.ndarray, device: torch.device) -> None:
        super().__init__(form, inputs, device)
        self.references = similarity_graph(inputs, int(form.ranks.max()))
        by_rank = np.vstack((np.arange(len(inputs)), self.references.nearest.T))
        self.attended = by_rank[: form.degree + 1]
        self.convolved = by_rank[np.r_[0, form.ranks.ravel()]]
        # What the first convolution reads has no weights behind it, so it is worked out once.
        self.first = self._beside_means(self.inputs, self.tensor(self.convolved))

    def log_odds(self, matrices: list[Tensor], rows: np.ndarray, dropout: Dropout) -> list[Tensor]:
        return [dense(self._states(matrices[:-1], rows, dropout), matrices[-1]).squeeze(2)]

    def own_fields(self) -> dict[str, object]:
        inputs, k = self.references.inputs, self.references.nearest.shape[1]
        most = min(_MOST_REFERENCES, _MOST_CELLS // (inputs.shape[1] + k))
        if len(inputs) <= most:
            return {"references": self.references}
        some = inputs[np.linspace(0, len(inputs) - 1, most).astype(int)]
        return {"references": similarity_graph(some, k)}

    def _states(self, matrices: list[Tensor], rows: np.ndarray, dropout: Dropout) -> Tensor:
        """The output, for these rows, of the last layer that `matrices` hold."""
        below, (kernels, projection, *attention) = (
            matrices[:-MATRICES_A_LAYER],
            matrices[-MATRICES_A_LAYER:],
        )
        attended = self.attended[:, rows]
        if below:
            nodes, table = np.unique(self.convolved[:, attended.ravel()], return_inverse=True)
            read = self._beside_means(self._states(below, nodes, dropout), self.tensor(table))
        else:
            read = self.first.index_select(0, self.tensor(attended.ravel()))
        mixing = mixing_matrix(kernels, projection, self.form.alpha)
        read = read.unflatten(0, attended.shape)
        return dropout(attend(read, mixing, *attention, heads=self.form.heads).relu())

    def _beside_means(self, h: Tensor, table: Tensor) -> Tensor:
        """Each row's own state, and then the mean of those that each channel reads."""
        channels = table[1:].split(self.form.degree)
        return torch.cat([h[table[0]], *(h[ranks].mean(dim=0) for ranks in channels)], dim=2)


def mixing_matrix(kernels: Tensor, projection: Tensor, alpha: float) -> Tensor:
    """The convolution and α·h + (1 − α)·x as one matrix, on a row beside its channels' means."""
    n_members, _, width = kernels.shape
    blocks = kernels.reshape(-1, width, width) @ projection.reshape(-1, width, width)
    own = torch.eye(width, device=kernels.device).expand(n_members, -1, -1)
    return torch.cat(((1 - alpha) * own, alpha * blocks.view(n_members, -1, width)), dim=1)


def attend(
    read: Tensor, mixing: Tensor, matrix: Tensor, vectors: Tensor, residual: Tensor, *, heads: int
) -> Tensor:
    """Graph attention (Veličković et al., "Graph Attention Networks") on `read @ mixing`.

    `read` is (1 + degree, n_rows, n_members, width), with the rows themselves first. All that is
    linear is multiplied out before it meets a row, and rows run along the last axis, where
    PyTorch's loops are vectorised.
    """
    n_members, (n_attended, n_rows) = len(matrix), read.shape[:2]
    # aᵀ(Wh) is (aᵀW)h, which needs no pass over the values.
    by_head = (matrix[:, None] * vectors[:, :, None]).unflatten(3, (heads, -1)).sum(dim=4)
    source, target = by_head.unbind(1)
    skip, bias = residual.split([residual.shape[1] - 1, 1], dim=1)
    everyone = read.flatten(0, 1).permute(1, 2, 0)

    def through(weights: Tensor, columns: Tensor) -> Tensor:
        whole = torch.bmm(weights.mT, mixing.mT)
        return whole.flatten(0, 1) @ columns[0] if len(columns) == 1 else whole @ columns

    own = everyone[..., :n_rows]
    scores = through(source, everyone).view(-1, 1, n_attended, n_rows)
    scores = scores + through(target, own).view(-1, 1, 1, n_rows)
    values = through(matrix, everyone).view(n_members * heads, -1, n_attended, n_rows)
    out = _WeightedSum.apply(leaky_relu(scores, LEAK).softmax(dim=2), values)
    out = out.view(n_members, -1, n_rows) + bias.mT
    if skip.shape[1]:
        out = out + through(skip, own).view_as(out)
    return out.permute(2, 0, 1)


class _WeightedSum(torch.autograd.Function):
    """`(shares * values).sum(dim=2)`, without that product ever being held in memory."""

    @staticmethod
    def forward(ctx: Any, shares: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(shares, values)
        return _sum_of_products(shares.unbind(2), values.unbind(2))

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, Tensor]:
        shares, values = ctx.saved_tensors
        slope = slope.contiguous()[:, :, None]
        return _sum_of_products(slope.unbind(1), values.unbind(1))[:, None], shares * slope


def _sum_of_products(left: tuple[Tensor, ...], right: tuple[Tensor, ...]) -> Tensor:
    total = left[0] * right[0]
    for a, b in zip(left[1:], right[1:], strict=True):
        total.addcmul_(a, b)
    return total
