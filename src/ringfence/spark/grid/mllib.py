"""MLlib's fitted models as blends, which agree with them to 1e-6 and score without Spark."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from pyspark import SparkContext
from pyspark.ml.classification import (
    GBTClassificationModel,
    MultilayerPerceptronClassificationModel,
    RandomForestClassificationModel,
)

from ringfence.models.blend import Blend
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.nodes import Nodes, as_trees, just_above
from ringfence.models.convert.weights import from_layers
from ringfence.models.neural.inputs import Inputs


def from_forest(model: RandomForestClassificationModel, columns: Columns) -> Blend:
    """A leaf's statistics are the weights of its two classes."""
    trees = []
    for nodes, statistics in _trees(model):
        covers = statistics.sum(axis=1)
        if covers[0]:  # MLlib gives no vote to a tree whose bootstrap drew no row
            trees.append(nodes._replace(values=statistics[:, 1] / covers, covers=covers))
    return Blend(0.0, (as_trees(trees, columns, averaged=True),))


def from_boosting(model: GBTClassificationModel, columns: Columns) -> Blend:
    """MLlib's trees add up to half the log-odds. A leaf's first statistic is its weight."""
    trees = [
        nodes._replace(values=2 * weight * nodes.values, covers=statistics[:, 0])
        for (nodes, statistics), weight in zip(_trees(model), model.treeWeights, strict=True)
    ]
    return Blend(0.0, (as_trees(trees, columns),))


def from_perceptron(model: MultilayerPerceptronClassificationModel, inputs: Inputs) -> Blend:
    """Each layer's weights lie input by input, and its biases follow."""
    shapes = [(before + 1, after) for before, after in pairwise(model.getLayers())]
    flat = np.split(model.weights.toArray(), np.cumsum([a * b for a, b in shapes[:-1]]))
    layers = [weights.reshape(shape) for weights, shape in zip(flat, shapes, strict=True)]
    return from_layers(inputs, [m[:-1] for m in layers], [m[-1] for m in layers], "sigmoid")


def _trees(model: Any) -> Iterator[tuple[Nodes, np.ndarray]]:
    """Each tree from the records that Spark would save for it.

    Saving needs a folder that the cluster shares, and asking node by node takes minutes.
    """
    jvm: Any = SparkContext._jvm
    records = getattr(jvm.org.apache.spark.ml.tree, "DecisionTreeModelReadWrite$NodeData$")
    builder, jackson = getattr(records, "MODULE$"), jvm.com.fasterxml.jackson
    writer = jackson.databind.ObjectMapper()
    writer.registerModule(jackson.module.scala.DefaultScalaModule())
    seen = getattr(jackson.annotation, "JsonAutoDetect$Visibility")
    writer.setVisibility(jackson.annotation.PropertyAccessor.ALL, seen.NONE)
    writer.setVisibility(jackson.annotation.PropertyAccessor.FIELD, seen.ANY)
    for tree in model._java_obj.trees():
        text = writer.writeValueAsString(builder.build(tree.rootNode(), 0)._1())
        nodes = sorted(msgspec.json.decode(text), key=lambda node: node["id"])
        yield _nodes(nodes), np.array([node["impurityStats"] for node in nodes])


def _nodes(nodes: list[dict[str, Any]]) -> Nodes:
    splits = [node["split"] for node in nodes]
    limits = [(split["leftCategoriesOrThreshold"] or [0.0])[0] for split in splits]
    return Nodes(
        lefts=np.array([node["leftChild"] for node in nodes]),
        rights=np.array([node["rightChild"] for node in nodes]),
        columns=np.array([split["featureIndex"] for split in splits]),
        thresholds=just_above(np.array(limits)),
        gaps_go_right=np.zeros(len(nodes), np.bool_),
        values=np.array([node["prediction"] for node in nodes]),
        covers=np.array([node["rawCount"] for node in nodes]),
    )
