"""Trees, and blends of trees, as an XGBoost JSON model that gives the same probabilities."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ringfence.errors import RingfenceError
from ringfence.files import replacing
from ringfence.models.additive import Additive, Curve
from ringfence.models.blend import Blend
from ringfence.models.forest import Forest
from ringfence.models.model import Model
from ringfence.models.trees import LEAF, Trees

_NO_PARENT = 2**31 - 1
_LOWEST = float(np.finfo(np.float32).min)


@dataclass
class _Node:
    """A leaf, or a split that sends a row left if it is below `value` or not among `buckets`."""

    value: float
    cover: float = 1.0
    feature: int = 0
    gaps_go_left: bool = False
    buckets: list[int] | None = None
    children: list["_Node"] = field(default_factory=list)

    def send_right(self, right: np.ndarray) -> None:
        """Make this a split on a category, from a flag for each bucket."""
        # XGBoost needs at least one bucket, and a short list keeps the file small.
        if not right.any() or len(right) / 2 < right.sum() < len(right):
            right, self.gaps_go_left = ~right, not self.gaps_go_left
            self.children.reverse()
        self.buckets = np.flatnonzero(right).tolist()


def export(model: Model, path: str | PathLike[str]) -> None:
    """Write the model for `xgboost.Booster`. It reads the matrix of `Model.encode`."""
    document = _document(model.feature_names, _trees(model.blend, model.record.kind))
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(msgspec.json.encode(document))


def _trees(blend: Blend, kind: str) -> list[_Node]:
    # The bias is a tree of its own, as XGBoost would round a base score to a float32 probability.
    trees = [_Node(blend.bias)]
    for part in blend.parts:
        if isinstance(part, Forest):
            trees += [_symmetric(part, tree, 0, 0) for tree in range(len(part.leaves))]
        elif isinstance(part, Trees):
            trees += _ordinary(part)
        elif isinstance(part, Additive) and not part.slopes.any():
            trees += [_stepped(curve) for curve in part.curves()]
        else:
            raise RingfenceError(
                f"This {kind} model is not made of trees, so XGBoost's tree format "
                "cannot hold it. Score it with `ringfence score`, or train with --model trees."
            )
    return trees


def _symmetric(forest: Forest, tree: int, level: int, node: int) -> _Node:
    if level == forest.features.shape[1]:
        return _Node(forest.leaves.item(tree, node), forest.covers.item(tree, node))
    children = [_symmetric(forest, tree, level + 1, 2 * node + side) for side in (0, 1)]
    threshold, ranking = forest.thresholds.item(tree, level), forest.ranked_by.item(tree, level)
    split = _Node(
        threshold,
        sum(child.cover for child in children),
        forest.features.item(tree, level),
        not forest.gaps_go_right.item(tree, level),
        children=children,
    )
    if ranking >= 0:
        split.send_right(forest.rankings[ranking] >= threshold)
    return split


def _ordinary(trees: Trees) -> list[_Node]:
    if trees.averaged:
        raise RingfenceError(
            "This model is a random forest, which averages probabilities, and XGBoost's format "
            "only adds up log-odds. Score it with `ringfence score`, or export boosted trees."
        )
    leaves, covers = trees.by_node(trees.leaves * trees.scale), trees.node_covers

    def under(node: int) -> _Node:
        if (feature := trees.features.item(node)) == LEAF:
            return _Node(leaves.item(node), covers.item(node))
        children = [under(trees.lefts.item(node) + side) for side in (0, 1)]
        threshold, gaps_go_left = trees.thresholds.item(node), not trees.gaps_go_right[node]
        split = _Node(threshold, covers.item(node), feature, gaps_go_left, children=children)
        if (chosen := trees.chosen_by[node]) >= 0:
            split.send_right(np.unpackbits(trees.sets[chosen], bitorder="little") == 1)
        return split

    return [under(root) for root in trees.starts[:-1]]


def _stepped(curve: Curve) -> _Node:
    """A balanced tree over the curve's pieces. Gaps keep left, down to the piece that is theirs."""
    starts = [_LOWEST, _LOWEST, *curve.edges.tolist()]

    def over(first: int, last: int) -> _Node:
        if last - first == 1:
            return _Node(curve.levels.item(first))
        middle = (first + last) // 2
        children = [over(first, middle), over(middle, last)]
        return _Node(starts[middle], last - first, curve.feature, True, children=children)

    return over(0, len(starts))


def _tree_document(number: int, root: _Node, n_features: int) -> dict[str, Any]:
    nodes, parents, lefts = [root], [_NO_PARENT], []
    for index, node in enumerate(nodes):  # breadth first, so that siblings are neighbours
        lefts.append(len(nodes) if node.children else -1)
        nodes += node.children
        parents += [index] * len(node.children)
    sets = {index: node.buckets for index, node in enumerate(nodes) if node.buckets}
    sizes = [len(buckets) for buckets in sets.values()]
    return {
        "id": number,
        "tree_param": {
            "num_nodes": str(len(nodes)),
            "num_feature": str(n_features),
            "num_deleted": "0",
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": lefts,
        "right_children": [left + (left > 0) for left in lefts],
        "split_indices": [node.feature for node in nodes],
        "split_conditions": [float(node.value) for node in nodes],
        "split_type": [int(index in sets) for index in range(len(nodes))],
        "default_left": [int(node.gaps_go_left) for node in nodes],
        "sum_hessian": [float(node.cover) for node in nodes],
        "base_weights": [0.0] * len(nodes),
        "loss_changes": [0.0] * len(nodes),
        "categories": [bucket for buckets in sets.values() for bucket in buckets],
        "categories_nodes": list(sets),
        "categories_sizes": sizes,
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
    }


def _document(names: list[str], trees: list[_Node]) -> dict[str, Any]:
    booster = {
        "gbtree_model_param": {"num_trees": str(len(trees)), "num_parallel_tree": "1"},
        "trees": [_tree_document(number, root, len(names)) for number, root in enumerate(trees)],
        "tree_info": [0] * len(trees),
        "iteration_indptr": list(range(len(trees) + 1)),
    }
    learner = {
        "attributes": {"scikit_learn": '{"_estimator_type": "classifier"}'},
        # XGBoost refuses these three characters in a name.
        "feature_names": [name.translate(str.maketrans("[]<", "()_")) for name in names],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": booster},
        "learner_model_param": {
            "base_score": "5E-1",
            "boost_from_average": "0",
            "num_class": "0",
            "num_feature": str(len(names)),
            "num_target": "1",
        },
        "objective": {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return {"learner": learner, "version": [2, 1, 0]}
