"""Exact Shapley values of ordinary trees: those of Lundberg et al.'s TreeSHAP.

On the path to a leaf, let z be the share of training rows that pass a feature's splits, and o be 1
if this row does. With f(t) = z (1 - t) + o t for each feature, the leaf gives a feature

    leaf * (o - z) * the integral from 0 to 1 of the product of the other features' f.

That product is a polynomial, so a few Gauss-Legendre points integrate it exactly. Products are
shared on the way down a tree and summed on the way up, so a node costs a few steps a point.
"""

from typing import NamedTuple

import numpy as np

from ringfence.kernels import kernel
from ringfence.models.trees.walk import Steps, columns_of_row, next_node


class Paths(NamedTuple):
    """What is the same for every row. A node stands for the step from its parent to it."""

    features: np.ndarray  # (n_nodes,) what each node splits on
    earlier: np.ndarray  # (n_nodes,) the last step above a split on its feature, or else the root
    shares: np.ndarray  # (n_nodes,) z after each step
    points: np.ndarray
    weights: np.ndarray
    typical: float  # the mean sum of leaves over the training rows

    @classmethod
    def of(cls, steps: Steps, features: np.ndarray, covers: np.ndarray) -> "Paths":
        earlier, shares, most_features = _trace(steps, features, covers)
        points, weights = np.polynomial.legendre.leggauss(most_features // 2 + 1)
        roots = steps.starts[:-1]
        means = subtree_sums(steps.lefts, steps.values * covers)[roots] / covers[roots]
        return cls(features, earlier, shares, (points + 1) / 2, weights / 2, float(means.sum()))


@kernel
def subtree_sums(lefts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each node, the sum of its leaves' values."""
    sums = values.copy()
    for node in range(len(lefts) - 1, -1, -1):
        if lefts[node] != node:
            sums[node] = sums[lefts[node]] + sums[lefts[node] + 1]
    return sums


@kernel
def _trace(
    steps: Steps, features: np.ndarray, covers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """`earlier`, `shares`, and the most distinct features on any path."""
    n_nodes = len(features)
    parents, earlier = np.full(n_nodes, -1), np.zeros(n_nodes, np.int64)
    shares, n_distinct = np.ones(n_nodes), np.zeros(n_nodes, np.int64)
    for node in np.flatnonzero(features >= 0):
        above = node
        while parents[above] >= 0 and features[parents[above]] != features[node]:
            above = parents[above]
        earlier[node] = above
        for child in range(steps.lefts[node], steps.lefts[node] + 2):
            parents[child] = node
            shares[child] = shares[above] * covers[child] / covers[node]
            n_distinct[child] = n_distinct[node] + (parents[above] < 0)
    return earlier, shares, n_distinct.max()


@kernel
def add_shapley_values(
    steps: Steps, paths: Paths, x: np.ndarray, stretch: np.ndarray, out: np.ndarray
) -> None:
    """Add each row's values, times its `stretch`, to its row of `out`."""
    starts, lefts, points, shares = steps.starts, steps.lefts, paths.points, paths.shares
    shape = ((starts[1:] - starts[:-1]).max(), len(points))
    # For each node of one tree: o, 1 / f, and the product of all f, later its sum over the leaves.
    passes, inverses, products = np.ones(shape[0]), np.ones(shape), np.ones(shape)
    for row in range(x.shape[1]):
        cells = columns_of_row(steps, x, row)
        for tree in range(len(starts) - 1):
            root, end = np.int64(starts[tree]), np.int64(starts[tree + 1])
            products[0] = 1.0
            for node in range(root, end):
                at, above, left = node - root, paths.earlier[node] - root, np.int64(lefts[node])
                if left == node:
                    for k in range(len(points)):
                        products[at, k] *= steps.values[node] * paths.weights[k]
                    continue
                taken = next_node(steps, np.uint32(node), cells[steps.columns[node]])
                for child in range(left, left + 2):
                    o = passes[child - root] = passes[above] * (child == taken)
                    for k in range(len(points)):
                        f = shares[child] * (1 - points[k]) + o * points[k]
                        inverses[child - root, k] = 1 / f
                        products[child - root, k] = products[at, k] * inverses[above, k] * f
            for node in range(end - 1, root - 1, -1):
                at, above, left = node - root, paths.earlier[node] - root, np.int64(lefts[node])
                if left == node:
                    continue
                # Below this split, its term for the feature replaces that of the earlier one.
                effect, before = 0.0, passes[above] - shares[above + root]
                products[at] = 0.0
                for child in range(left - root, left - root + 2):
                    now = passes[child] - shares[child + root]
                    for k in range(len(points)):
                        change = now * inverses[child, k] - before * inverses[above, k]
                        effect += products[child, k] * change
                        products[at, k] += products[child, k]
                out[row, paths.features[node]] += effect * stretch[row]
