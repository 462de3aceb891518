"""XGBoost's boosters, read from their JSON."""

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ringfence.models.blend import Blend, log_odds
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.nodes import Nodes, as_trees

if TYPE_CHECKING:
    from xgboost import Booster


def from_xgboost(booster: "Booster", columns: Columns) -> Blend:
    """A `binary:logistic` booster. One with `num_parallel_tree` adds up its trees all the same."""
    learner = msgspec.json.decode(booster.save_raw("json"))["learner"]
    kind = learner["objective"]["name"], learner["gradient_booster"]["name"]
    if kind != ("binary:logistic", "gbtree"):
        raise ValueError(f"expected binary:logistic and gbtree, not {' and '.join(kind)}")
    base_score = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    trees = [_nodes(tree) for tree in learner["gradient_booster"]["model"]["trees"]]
    return Blend(log_odds(float(base_score)), (as_trees(trees, columns),))


def _nodes(tree: dict[str, Any]) -> Nodes:
    conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    spans = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
    return Nodes(
        lefts=np.array(tree["left_children"]),
        rights=np.array(tree["right_children"]),
        columns=np.array(tree["split_indices"]),
        thresholds=conditions,
        gaps_go_right=np.equal(tree["default_left"], 0),
        values=conditions,
        covers=np.array(tree["sum_hessian"]),
        buckets={
            node: tree["categories"][first : first + size]
            for node, first, size in zip(*spans, strict=True)
        },
    )
