"""XGBoost's boosters, read from their JSON."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from ringfence.models.blend import Blend, log_odds
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.nodes import Nodes, as_trees

if TYPE_CHECKING:
    from xgboost import Booster


def from_xgboost(booster: "Booster", columns: Columns) -> Blend:
    """A `binary:logistic` booster. One with `num_parallel_tree` adds up its trees all the same."""
    base_score, trees = _read(booster, "binary:logistic")
    return Blend(log_odds(base_score), (as_trees(trees, columns),))


def from_xgboost_forest(booster: "Booster", columns: Columns) -> Blend:
    """One round of `reg:squarederror` on the labels, whose trees add up to a probability."""
    base_score, trees = _read(booster, "reg:squarederror")
    shares = [tree._replace(values=base_score + tree.values * len(trees)) for tree in trees]
    return Blend(0.0, (as_trees(shares, columns, averaged=True),))


def _read(booster: "Booster", objective: str) -> tuple[float, list[Nodes]]:
    # Not msgspec: a split beyond the largest numbers is written as Infinity.
    learner = json.loads(booster.save_raw("json"))["learner"]
    kind = learner["objective"]["name"], learner["gradient_booster"]["name"]
    if kind != (objective, "gbtree"):
        raise ValueError(f"expected {objective} and gbtree, not {' and '.join(kind)}")
    base_score = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    trees = learner["gradient_booster"]["model"]["trees"]
    return float(base_score), [_nodes(tree) for tree in trees]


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
