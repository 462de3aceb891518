"""The graph networks that ours are compared with, on PyTorch Geometric."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch_geometric.nn import GATConv, SAGEConv, SGConv

from ringfence.learn.neural.reinforcement import Thresholds
from ringfence.models.neural.relational import filtered


class FedGatOnGatConv(nn.Module):
    """One layer of FedGAT-DCNN. A batch reads only the rows that it needs, each of them once."""

    def __init__(self, inputs: np.ndarray, nearest: np.ndarray, *, degree: int, heads: int) -> None:
        super().__init__()
        width, self.degree = inputs.shape[1], degree
        self.x, self.nearest = torch.from_numpy(inputs), torch.from_numpy(nearest).long()
        self.means = [self.x[self.nearest[:, c - 1 :: c][:, :degree]].mean(dim=1) for c in (1, 2)]
        self.kernels = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in self.means)
        self.projection = nn.Linear(2 * width, width, bias=False)
        self.attention = GATConv(width, 8, heads=heads, add_self_loops=False, residual=True)
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.3), nn.Linear(8 * heads, 1))

    def forward(self, rows: Tensor) -> Tensor:
        attended = torch.cat((rows[:, None], self.nearest[rows, : self.degree]), dim=1)
        nodes, sources = attended.unique(return_inverse=True)
        targets = torch.arange(len(rows)).repeat_interleave(self.degree + 1)
        channels = [kernel(m[nodes]) for kernel, m in zip(self.kernels, self.means, strict=True)]
        mixed = 0.4 * self.projection(torch.cat(channels, dim=1)) + 0.6 * self.x[nodes]
        edges = torch.stack((sources.flatten(), targets))
        return self.head(self.attention((mixed, mixed[sources[:, 0]]), edges))[:, 0]


class Convolutional(nn.Module):
    """One layer of GCN or GraphSAGE, as ER-GNN has one, and then the same last MLP."""

    def __init__(self, kind: str, width: int, hidden: int = 64) -> None:
        super().__init__()
        # SGConv with one step is a GCN layer that remembers its product with the graph.
        self.layer = (
            SGConv(width, hidden, cached=True) if kind == "GCN" else SAGEConv(width, hidden)
        )
        self.dropout, self.head = nn.Dropout(0.3), last_mlp(hidden)

    def forward(self, x: Tensor, adjacency: Tensor, rows: Tensor) -> Tensor:
        return self.head(self.dropout(self.layer(x, adjacency)[rows].relu()))[:, 0]


class CareGnn(nn.Module):
    """Dou et al. for one relation: a linear similarity, and neighbours weighed by the threshold."""

    def __init__(self, width: int, hidden: int = 64) -> None:
        super().__init__()
        self.similarity, self.embedding = nn.Linear(width, 1), nn.Linear(width, hidden)
        self.dropout, self.head = nn.Dropout(0.3), last_mlp(hidden)
        self.thresholds, self.means = Thresholds(np.array([0.5]), 0.02), torch.zeros(1, width)

    def refilter(self, x: Tensor, adjacency: Tensor, frauds: np.ndarray) -> None:
        scores = self.similarity(x).detach().tanh()[:, 0].double().numpy()
        arrays = adjacency.values(), adjacency.col_indices(), adjacency.crow_indices()
        lists = csr_array(tuple(array.numpy() for array in arrays), adjacency.shape)
        kept = filtered(lists, np.arange(len(x)), scores, scores, self.thresholds.values[0])
        self.means = torch.from_numpy(kept @ x.numpy()).float()
        near = kept[frauds].tocoo()
        self.thresholds.update(np.abs(scores[frauds[near.row]] - scores[near.col]) @ near.data)

    def forward(self, x: Tensor, adjacency: Tensor, rows: Tensor) -> Tensor:
        h = self.embedding(x[rows] + float(self.thresholds.values[0]) * self.means[rows])
        return self.head(self.dropout(h.relu()))[:, 0]


def last_mlp(hidden: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(hidden, hidden), nn.ReLU(), nn.Dropout(0.3), nn.Linear(hidden, 1)
    )


def sparse_adjacency(ends: np.ndarray, n_nodes: int) -> Tensor:
    """Both directions of (2, n_edges) ends, in the layout on which PyTorch Geometric is fastest."""
    both = torch.from_numpy(np.hstack((ends, ends[::-1])).astype(np.int64))
    merged = torch.sparse_coo_tensor(both, torch.ones(both.shape[1]), (n_nodes,) * 2).coalesce()
    merged.values().fill_(1)
    return merged.to_sparse_csr()
