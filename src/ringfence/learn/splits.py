"""Symmetric trees over bins, as they are while they grow."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.kernels import kernel
from ringfence.learn.bins import Column
from ringfence.models.forest import DEEPEST, Forest

# A split is three int32s. A row goes right if its bin is above the cut, or if it has a gap and
# the third says so.
COLUMN, CUT, GAPS_GO_RIGHT = range(3)
_LOWEST = np.finfo(np.float32).min


class Trees(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    splits: np.ndarray  # (n_trees, depth, 3)
    leaves: np.ndarray  # (n_trees, 2 ** depth) float64

    def check(self, n_columns: int) -> None:
        require_splits(self.splits, n_columns)
        require_array(self.leaves, np.float64, len(self.splits), 2 ** self.splits.shape[1])


def require_splits(splits: np.ndarray, n_columns: int) -> None:
    require_array(splits[..., COLUMN], np.int32, None, None, below=n_columns)
    if splits.shape[1] > DEEPEST or splits.shape[2] != 3:
        raise ValueError(f"expected splits of three numbers, and a depth of at most {DEEPEST}")


@kernel
def find_leaves(bins: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Each row's leaf in one tree of (depth, 3) splits."""
    leaves = np.zeros(bins.shape[1], np.uint8)
    for level in range(len(splits)):
        descend(leaves, bins[splits[level, COLUMN]], splits[level])
    return leaves


@kernel
def descend(nodes: np.ndarray, bins: np.ndarray, split: np.ndarray) -> None:
    # Taking one from every bin wraps the gaps' bin, 0, round to the top.
    shift = np.uint8(split[GAPS_GO_RIGHT])
    cut = np.uint8(split[CUT] + 1 - shift)
    for row in range(len(nodes)):
        nodes[row] += nodes[row] + np.uint8(np.uint8(bins[row] - shift) >= cut)


def steer_unseen_gaps(splits: np.ndarray, columns: Sequence[Column]) -> None:
    """Where training saw no gaps, send one the typical row's way and not into an empty leaf."""
    typical = np.array([column.typical for column in columns])[splits[..., COLUMN]]
    splits[..., GAPS_GO_RIGHT][typical > 0] = (typical > splits[..., CUT])[typical > 0]


def to_forest(columns: Sequence[Column], grown: Sequence[Trees], covers: np.ndarray) -> Forest:
    """The same trees over raw features."""
    splits = np.concatenate([trees.splits for trees in grown])
    used, cuts = splits[..., COLUMN], splits[..., CUT]
    rankings = {i: c.ranking for i, c in enumerate(columns) if c.ranking is not None and i in used}
    ranked_by = np.full(len(columns), -1, np.int32)
    ranked_by[list(rankings)] = range(len(rankings))

    thresholds = (cuts + 1).astype(np.float32)
    for index in np.unique(used):
        if (edges := columns[index].edges) is not None:
            starts = np.concatenate(([_LOWEST], edges, [-_LOWEST]))
            thresholds[used == index] = starts[np.minimum(cuts[used == index], len(edges) + 1)]
    return Forest(
        features=np.array([column.feature for column in columns], np.int32)[used],
        thresholds=thresholds,
        gaps_go_right=splits[..., GAPS_GO_RIGHT] == 1,
        ranked_by=ranked_by[used],
        rankings=np.array(list(rankings.values()), np.uint8).reshape(-1, CATEGORY_BUCKETS),
        leaves=np.concatenate([trees.leaves for trees in grown]),
        covers=np.maximum(covers, 1e-6).astype(np.float32),
    )
