"""scikit-learn's forests and boosted trees, fitted to `Columns.of(x)` and labels of 0 and 1."""

from typing import Any

import numpy as np

from ringfence.models.blend import Blend
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.nodes import Nodes, as_trees, just_above


def from_forest(forest: Any, columns: Columns) -> Blend:
    """A `RandomForestClassifier` or `ExtraTreesClassifier`."""
    trees = [_nodes(tree.tree_) for tree in forest.estimators_]
    return Blend(0.0, (as_trees(trees, columns, averaged=True),))


def from_hist_boosting(boosting: Any, columns: Columns) -> Blend:
    """A `HistGradientBoostingClassifier` that was given no `categorical_features`."""
    if boosting.is_categorical_ is not None:
        raise ValueError("expected categories as flags, as scikit-learn renumbers its own")
    trees = [_hist_nodes(tree.nodes) for (tree,) in boosting._predictors]
    return Blend(boosting._baseline_prediction.item(), (as_trees(trees, columns),))


def _nodes(tree: Any) -> Nodes:
    return Nodes(
        lefts=tree.children_left,
        rights=tree.children_right,
        columns=tree.feature,
        thresholds=just_above(tree.threshold),
        gaps_go_right=tree.missing_go_to_left == 0,
        values=tree.value[:, 0, 1],
        covers=tree.weighted_n_node_samples,
    )


def _hist_nodes(nodes: np.ndarray) -> Nodes:
    return Nodes(
        lefts=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        rights=nodes["right"].astype(np.int64),
        columns=nodes["feature_idx"],
        thresholds=just_above(nodes["num_threshold"]),
        gaps_go_right=nodes["missing_go_to_left"] == 0,
        values=nodes["value"],
        covers=nodes["count"].astype(np.float64),
    )
