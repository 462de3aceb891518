"""scikit-learn's boosted trees, fitted to `Columns.of(x)` and labels of 0 and 1."""

from typing import Any

import numpy as np

from ringfence.models.blend import Blend
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.nodes import Nodes, as_trees, just_above


def from_hist_boosting(boosting: Any, columns: Columns) -> Blend:
    """A `HistGradientBoostingClassifier` that was given no `categorical_features`."""
    if boosting.is_categorical_ is not None:
        raise ValueError("expected categories as flags, as scikit-learn renumbers its own")
    trees = [_nodes(tree.nodes) for (tree,) in boosting._predictors]
    return Blend(boosting._baseline_prediction.item(), (as_trees(trees, columns),))


def _nodes(nodes: np.ndarray) -> Nodes:
    return Nodes(
        lefts=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        rights=nodes["right"].astype(np.int64),
        columns=nodes["feature_idx"],
        thresholds=just_above(nodes["num_threshold"]),
        gaps_go_right=nodes["missing_go_to_left"] == 0,
        values=nodes["value"],
        covers=nodes["count"].astype(np.float64),
    )
