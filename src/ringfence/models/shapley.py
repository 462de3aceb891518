"""Exact Shapley values of symmetric trees, worked out once for each leaf.

They are the values of Lundberg et al.'s TreeSHAP. In a symmetric tree every row of a leaf gives
the same answer at every node, so it gets the same explanation: explaining is then a look-up.
"""

from math import comb

import numpy as np


def shapley_values(features: np.ndarray, leaves: np.ndarray, covers: np.ndarray) -> np.ndarray:
    """(n_trees, n_leaves, depth) effects. A feature that splits twice gets its effect once."""
    n_trees, depth = features.shape
    worth = _worth_of_coalitions(leaves, covers, depth)
    # The levels that share a feature are one player, led by the first of them.
    leader = (features[:, :, None] == features[:, None, :]).argmax(axis=2)
    members = (np.arange(2**depth)[:, None] >> np.arange(depth)) & 1
    levels_known = members[:, leader] @ (1 << np.arange(depth))  # (coalition, tree)
    # The other levels join as players that change nothing, which leaves the values as they are.
    worth = worth[levels_known, np.arange(n_trees)]
    return np.einsum("ctl,cp->tlp", worth, _shapley_weights(members), optimize=True).copy()


def _worth_of_coalitions(leaves: np.ndarray, covers: np.ndarray, depth: int) -> np.ndarray:
    """(coalition, tree, leaf): the expected output if only a coalition's levels are known.

    Bit `level` of a coalition says whether that level is known. An unknown one is averaged over
    its two branches by their covers, from the deepest level up.
    """
    shape = (len(leaves), *(2,) * depth)
    worth, cover = leaves.reshape(1, *shape), covers.reshape(shape).astype(np.float64)
    for level in reversed(range(depth)):
        parent = cover.sum(axis=level + 1, keepdims=True)
        averaged = (worth * (cover / parent)).sum(axis=level + 2, keepdims=True)
        both = np.stack([np.broadcast_to(averaged, worth.shape), worth], axis=1)
        worth, cover = both.reshape(2 * len(worth), *shape), parent
    return worth.reshape(2**depth, *leaves.shape)


def _shapley_weights(members: np.ndarray) -> np.ndarray:
    """(coalition, player): how a coalition's worth counts towards a player's value."""
    n_players = members.shape[1]
    of_size = np.array([1 / (n_players * comb(n_players - 1, k)) for k in range(n_players)])
    others = members.sum(axis=1, keepdims=True) - members
    return of_size[others] * np.where(members, 1, -1)
