"""Training rows after a strategy, as the DataFrames that Spark's learners take."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from ringfence.data.rows import Rows
from ringfence.learn.imbalance import Recipe
from ringfence.models.convert.columns import Columns
from ringfence.models.neural.inputs import Inputs
from ringfence.spark.grid.resampling import Piece, Resampled, Resampler
from ringfence.workflows.compare.engine import Job

GAP_VALUE = float(np.finfo(np.float32).min)  # MLlib's trees take no NaN
FEWEST_ROWS = 20_000  # in a partition: with fewer, starting its tasks costs more than they save


class Matrix(NamedTuple):
    frame: DataFrame  # float columns, then `label` and `weight`
    names: list[str]
    n_partitions: int  # none of which is empty

    @property
    def vectors(self) -> DataFrame:
        """For MLlib. The metadata saves it passes that count the columns and the classes."""
        features = array_to_vector(sql.array(*self.names))
        return self.frame.select(
            features.alias("features", metadata={"ml_attr": {"num_attrs": len(self.names)}}),
            sql.col("label").alias(
                "label", metadata={"ml_attr": {"type": "nominal", "num_vals": 2}}
            ),
            "weight",
        )


class Examples:
    """Each matrix is made when a model first asks, and cached until `release`."""

    def __init__(
        self, spark: SparkSession, partitions: RDD[Rows], categories: np.ndarray, job: Job
    ) -> None:
        self.recipe = job.recipe
        self.columns = Columns.like(job.inputs, GAP_VALUE)
        self.total_weight = float(np.dot(self.recipe.factors, (job.negatives, job.positives)))
        self._spark, self._partitions, self._inputs = spark, partitions, job.inputs
        self._resampler = Resampler(
            rows=job.rows, recipe=self.recipe, categories=categories, seed=job.seed
        )
        self._cached: list[DataFrame] = []

    @property
    def is_weighted(self) -> bool:
        return self.recipe.weights != (1, 1)

    @cached_property
    def for_trees(self) -> Matrix:
        return self._matrix(self._resampled, self.columns, self.recipe.weights)

    @cached_property
    def scaled(self) -> Matrix:
        return self._matrix(self._resampled, self._inputs, self.recipe.weights)

    @cached_property
    def scaled_without_weights(self) -> Matrix:
        """Rare rows are repeated until they count for as much as their weight would make them."""
        if not self.is_weighted:
            return self.scaled
        rare, weights = self.recipe.rare, self.recipe.weights
        repeated = Recipe(rare, made=weights[rare] / weights[1 - rare] - 1)
        resampler = replace(self._resampler, recipe=repeated, copies=True)
        return self._matrix(resampler.apply(self._partitions), self._inputs, repeated.weights)

    def release(self) -> None:
        for frame in self._cached:
            frame.unpersist()

    @cached_property
    def _resampled(self) -> Resampled:
        return self._resampler.apply(self._partitions)

    def _matrix(
        self, rows: Resampled, reader: Columns | Inputs, weights: tuple[float, float]
    ) -> Matrix:
        # Rows enter the JVM as opaque blocks and are opened by Arrow, never pickled one by one.
        names = [f"x{number}" for number in range(len(reader))]
        blocks = self._spark.createDataFrame(
            rows.pieces.map(partial(_pack, reader)), "block binary"
        )
        columns = [*names, "label"]
        frame = blocks.mapInArrow(
            partial(_unpack, columns), ", ".join(f"{c} float" for c in columns)
        )
        n_partitions = min(math.ceil(rows.sizes.sum() / FEWEST_ROWS), len(rows.sizes))
        if n_partitions < len(rows.sizes) or rows.sizes.min() < rows.sizes.mean() / 2:
            frame = frame.repartition(n_partitions)
        self._cached.append(frame.persist())
        weight = sql.when(sql.col("label") == 1, weights[1]).otherwise(weights[0])
        return Matrix(frame.withColumn("weight", weight), names, n_partitions)


def _pack(reader: Columns | Inputs, piece: Piece) -> tuple[bytes]:
    return (np.vstack((reader.of(piece.x).T, piece.labels), dtype=np.float32).tobytes(),)


def _unpack(names: list[str], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for block in batch.column(0):
            cells = np.frombuffer(block.as_buffer(), np.float32).reshape(len(names), -1)
            yield pa.RecordBatch.from_arrays(list(cells), names)
