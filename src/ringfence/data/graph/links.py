"""Joining each row to the latest earlier rows that have the same value in some column."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from ringfence.data.cells import GAP_WORDS
from ringfence.data.hashing import identity

MOST_LINKED = 32  # so that a popular merchant costs no more than another


def link_values(hashes: np.ndarray) -> np.ndarray:
    """int64 values of uint64 `identities`, with 0 for cells such as `n/a`, which link nothing."""
    return np.where((hashes[..., None] == _gaps()).any(axis=-1), 0, hashes).view(np.int64)


@cache
def _gaps() -> np.ndarray:
    return np.array([identity(word) for word in GAP_WORDS], np.uint64)


class Link:
    """Some nodes, in order of their values and then of their numbers."""

    def __init__(self, values: np.ndarray, nodes: np.ndarray) -> None:
        self._distinct, groups = np.unique(values[nodes], return_inverse=True)
        self._keys = np.sort((groups << 32) + nodes)
        self._nodes, self._n_nodes = (self._keys & 0xFFFFFFFF).astype(np.int32), len(values)

    def lists(self, values: np.ndarray, before: np.ndarray) -> csr_array:
        """For each value, the latest nodes that have it among those `before` a position."""
        group = np.searchsorted(self._distinct, values)
        known = (values != 0) & (np.searchsorted(self._distinct, values, "right") > group)
        first, last = np.searchsorted(self._keys, [group << 32, (group << 32) + before])
        counts = np.minimum(last - first, MOST_LINKED) * known
        starts = np.r_[0, np.cumsum(counts)].astype(np.int32)
        places = np.repeat((last - starts[1:]).astype(np.int32), counts)
        places += np.arange(len(places), dtype=np.int32)
        ones = np.ones(len(places), np.float32)
        return csr_array((ones, self._nodes[places], starts), (len(values), self._n_nodes))
