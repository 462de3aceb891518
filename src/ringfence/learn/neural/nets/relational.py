"""ER-GNN's layers. The filter picks neighbours outside the gradient, and a bag averages them."""

import numpy as np
import torch
from scipy.sparse import vstack
from torch import Tensor
from torch.nn.functional import embedding_bag

from ringfence.data.graph.nodes import Neighbourhood
from ringfence.kernels import kernel
from ringfence.learn.neural.nets.dense import Dropout, Net, dense, perceptron
from ringfence.models.neural.relational import Relational, nearest

_Lists = tuple[np.ndarray, np.ndarray]  # where each row's list starts, and the nodes in them
_CELLS_A_BLOCK = 1 << 18


class RelationalNet(Net):
    """Its nodes are the graph's, and then once more the rows that it learns from."""

    form: Relational

    def __init__(
        self, form: Relational, inputs: np.ndarray, device: torch.device, around: Neighbourhood
    ) -> None:
        graph = around.graph
        super().__init__(form, np.vstack((form.gather(graph.features), inputs)), device)
        self.n_nodes = len(graph)
        self.lists = [vstack(pair, "csr") for pair in zip(graph.lists, around.lists, strict=True)]
        self._known = np.zeros((0, len(self.inputs)))

    def log_odds(self, matrices: list[Tensor], rows: np.ndarray, dropout: Dropout) -> list[Tensor]:
        nodes = rows + self.n_nodes
        scores = self._scores(matrices, nodes, len(self.form.widths))
        h = self._states(matrices, nodes, scores, len(self.form.widths), dropout)
        alone = perceptron(matrices[:2], self._inputs_of(nodes), dropout)
        return [perceptron(matrices[-2:], h, dropout), alone]

    def distances(
        self, matrices: list[Tensor], rows: np.ndarray, counted: np.ndarray
    ) -> np.ndarray:
        """(n_layers, n_relations) sums over the rows of the mean distance to the kept neighbours.

        `counted` is (n_rows, n_members), and true where the member trains on the row.
        """
        nodes, sums = rows + self.n_nodes, np.zeros(self.form.thresholds.shape)
        for own, scores in zip(counted.T, self._scores(matrices, nodes, 1), strict=True):
            for layer, relation in np.ndindex(sums.shape):
                starts, kept = self._kept(nodes[own], scores, layer, relation)
                sums[layer, relation] += _mean_gaps(starts, kept, scores[nodes[own]], scores)
        return sums / counted.shape[1]

    def _scores(self, matrices: list[Tensor], nodes: np.ndarray, steps: int) -> np.ndarray:
        """(n_members, n_nodes) fraud scores, known for the nodes so many steps from these."""
        for _ in range(steps):
            nodes = self._with_neighbours(nodes)
        n_members = len(matrices[0])
        if len(self._known) < n_members:  # made once, as it is as long as the graph
            self._known = np.zeros((n_members, len(self.inputs)))
        found = _log_odds_alone(matrices[0], matrices[1], self._inputs_of(nodes)[:, 0])
        # Weights that diverge give NaN, which the filter cannot rank.
        self._known[:n_members, nodes] = found.double().sigmoid().nan_to_num().cpu().numpy()
        return self._known[:n_members]

    def _with_neighbours(self, nodes: np.ndarray) -> np.ndarray:
        """These nodes and their neighbours or, if that is quicker to list, the whole graph."""
        reached = np.zeros(len(self.inputs), bool)
        reached[nodes] = True
        for lists in self.lists:
            if (lists.indptr[nodes + 1] - lists.indptr[nodes]).sum() > 4 * self.n_nodes:
                reached[: self.n_nodes] = True
                break
            reached[lists[nodes].indices] = True
        return np.flatnonzero(reached)

    def _kept(self, nodes: np.ndarray, scores: np.ndarray, layer: int, relation: int) -> _Lists:
        lists, share = self.lists[relation], self.form.thresholds[layer, relation]
        return nearest(lists.indptr, lists.indices, nodes, scores[nodes], scores, share)

    def _states(
        self,
        matrices: list[Tensor],
        nodes: np.ndarray,
        scores: np.ndarray,
        depth: int,
        dropout: Dropout,
    ) -> Tensor:
        """These nodes' states after so many layers."""
        below, places = self.inputs, None
        if depth > 1:
            needed = self._with_neighbours(nodes)
            below = self._states(matrices, needed, scores, depth - 1, dropout)
            places = np.zeros(len(self.inputs), np.int64)
            places[needed] = np.arange(len(needed))
        below = below.expand(-1, len(scores), -1)
        own = below[self.tensor(nodes if places is None else places[nodes])]
        parts, members = [own], below.unbind(1)
        for relation, share in enumerate(self.form.thresholds[depth - 1].tolist()):
            kept = (self._kept(nodes, of_member, depth - 1, relation) for of_member in scores)
            means = [self._mean(h, k, places) for h, k in zip(members, kept, strict=True)]
            parts.append(torch.lerp(torch.stack(means, dim=1), own, share * self.form.enhance))
        return dropout(dense(torch.cat(parts, dim=2), matrices[1 + depth]).relu())

    def _mean(self, h: Tensor, kept: _Lists, places: np.ndarray | None) -> Tensor:
        starts, nodes = (
            self.tensor(kept[0]),
            self.tensor(kept[1] if places is None else places[kept[1]]),
        )
        # PyTorch's fast kernel only sums.
        sums = embedding_bag(nodes, h.contiguous(), starts, mode="sum", include_last_offset=True)
        return sums / starts.diff().clamp(min=1)[:, None]


@torch.no_grad()
def _log_odds_alone(hidden: Tensor, last: Tensor, inputs: Tensor) -> Tensor:
    """(n_members, n_nodes): `perceptron` without a gradient, in blocks that stay in the cache."""
    n_members, side_by_side = len(hidden), hidden.mT.flatten(0, 1)
    matrix, bias = side_by_side[:, :-1], side_by_side[:, -1:]
    blocks = inputs.split(_CELLS_A_BLOCK // len(matrix))
    states = (torch.addmm(bias, matrix, x.T).relu_().unflatten(0, (n_members, -1)) for x in blocks)
    return torch.cat([last[:, :-1].mT @ h for h in states], dim=2)[:, 0] + last[:, -1]


@kernel
def _mean_gaps(starts: np.ndarray, kept: np.ndarray, own: np.ndarray, scores: np.ndarray) -> float:
    total = 0.0
    for row in range(len(own)):
        for node in kept[starts[row] : starts[row + 1]]:
            total += abs(scores[node] - own[row]) / (starts[row + 1] - starts[row])
    return total
