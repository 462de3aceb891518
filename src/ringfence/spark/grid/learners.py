"""The five models on Spark, with the settings of the grid in Spark's words."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pyspark import SparkContext, SparkFiles
from pyspark.ml.classification import (
    GBTClassifier,
    LogisticRegression,
    MultilayerPerceptronClassifier,
    RandomForestClassifier,
)
from xgboost.collective import Config
from xgboost.spark import SparkXGBClassifier

from ringfence.models.convert.boosters import from_xgboost
from ringfence.models.convert.weights import from_linear
from ringfence.spark.grid import mllib
from ringfence.spark.grid.examples import GAP_VALUE, Examples
from ringfence.workflows.compare.engine import Fit, Job
from ringfence.workflows.compare.grid import share_for_a_split, share_for_a_tree

_STEPS_A_PASS = 10  # of L-BFGS, which moves once where a pass of minibatches moves many times

logging.getLogger("XGBoost-PySpark").setLevel(logging.WARNING)


def fit_logistic(examples: Examples, job: Job) -> Fit:
    model = LogisticRegression(
        regParam=job.settings["penalty"] / examples.total_weight,  # MLlib's loss is a mean
        standardization=False,  # so that the penalty is on the weights as they are
        weightCol="weight",
    ).fit(examples.scaled.vectors)
    blend = from_linear(job.inputs, model.coefficients.toArray(), model.intercept)
    return Fit(blend, "MLlib's LogisticRegression")


def fit_forest(examples: Examples, job: Job) -> Fit:
    share = share_for_a_split(job.settings["columns"], len(examples.columns))
    model = RandomForestClassifier(
        numTrees=int(job.settings["trees"]),
        maxDepth=int(job.settings["depth"]),
        featureSubsetStrategy=str(float(share)),
        pruneTree=False,  # pruning joins leaves of one majority, and rare positives seldom have it
        cacheNodeIds=True,
        weightCol="weight",
        seed=job.seed,
    ).fit(examples.for_trees.vectors)
    return Fit(mllib.from_forest(model, examples.columns), "MLlib's RandomForestClassifier")


def fit_boosting(examples: Examples, job: Job) -> Fit:
    frame = examples.for_trees.vectors
    _allow_checkpoints(frame.sparkSession.sparkContext)
    model = GBTClassifier(
        maxIter=int(job.settings["trees"]),
        maxDepth=int(job.settings["depth"]),
        stepSize=job.settings["rate"],
        weightCol="weight",
        seed=job.seed,
    ).fit(frame)
    return Fit(mllib.from_boosting(model, examples.columns), "MLlib's GBTClassifier")


def fit_network(examples: Examples, job: Job) -> Fit:
    width = int(job.settings["width"])
    model = MultilayerPerceptronClassifier(
        layers=[len(job.inputs), width, width // 2, 2],
        maxIter=int(job.settings["passes"] * _STEPS_A_PASS),
        seed=job.seed,
    ).fit(examples.scaled_without_weights.vectors)
    repeated = (
        "MLlib's neural network takes no weights, so for class weights each rare row is repeated "
        "until the classes count equally, which gives the same loss."
    )
    return Fit(
        mllib.from_perceptron(model, job.inputs),
        "MLlib's MultilayerPerceptronClassifier",
        repeated if examples.is_weighted else None,
    )


def fit_xgboost(examples: Examples, job: Job) -> Fit:
    matrix = examples.for_trees
    context = matrix.frame.sparkSession.sparkContext
    model = SparkXGBClassifier(
        features_col=matrix.names,
        weight_col="weight",
        missing=GAP_VALUE,
        # All its workers must run at once: with more of them than slots, Spark would wait.
        num_workers=max(min(matrix.n_partitions, _count_slots(context)), 1),
        coll_cfg=Config(tracker_host_ip="127.0.0.1" if _is_local(context) else None),
        base_score=0.5,  # from the base rate, the first steps overshoot on rare positives
        n_estimators=int(job.settings["trees"]),
        max_depth=int(job.settings["depth"]),
        learning_rate=job.settings["rate"],
        reg_lambda=job.settings["penalty"],
        colsample_bytree=share_for_a_tree(job.settings["columns"], len(examples.columns)),
        random_state=job.seed,
        verbose=False,
    ).fit(matrix.frame)
    blend = from_xgboost(model.get_booster(), replace(examples.columns, gap=np.nan))
    return Fit(blend, "XGBoost's boosted trees, by xgboost.spark")


def _count_slots(context: SparkContext) -> int:
    """The tasks that can run at once. Spark has no public way to ask."""
    scala = context._jsc.sc()
    return scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile())


def _is_local(context: SparkContext) -> bool:
    return str(context.master).startswith("local")


def _allow_checkpoints(context: SparkContext) -> None:
    """Without them, each tree's tasks carry all the trees before it. A cluster names its folder."""
    if _is_local(context) and context.getCheckpointDir() is None:
        context.setCheckpointDir(Path(SparkFiles.getRootDirectory(), "checkpoints").as_uri())


LEARNERS: dict[str, Callable[[Examples, Job], Fit]] = {
    "logistic": fit_logistic,
    "forest": fit_forest,
    "gbt": fit_boosting,
    "mlp": fit_network,
    "xgboost": fit_xgboost,
}
