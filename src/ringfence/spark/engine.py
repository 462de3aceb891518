"""The engine of `compare --spark`. The table stays on the workers; sums and models come back."""

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import xgboost
from pyspark.sql import SparkSession

from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.data.screening import suspect_columns
from ringfence.spark.grid.examples import Examples
from ringfence.spark.grid.learners import LEARNERS
from ringfence.spark.reading import infer_table_schema, prepare_table
from ringfence.spark.session import plain_errors, session
from ringfence.spark.table import opened
from ringfence.workflows.compare.engine import Fit, Job, Opened, Sum
from ringfence.workflows.compare.profile import Sample
from ringfence.workflows.intake import many_duplicates

_ROWS_SCREENED = 1500  # for ids, and of each label for columns that give it away


@contextmanager
def spark_engine(master: str | SparkSession) -> Iterator["OnSpark"]:
    """Afterwards the workers keep nothing of the table."""
    with ExitStack() as kept:
        yield OnSpark(session(master), kept)


class OnSpark:
    def __init__(self, spark: SparkSession, kept: ExitStack) -> None:
        master = spark.sparkContext.master
        self.name = f"Spark {spark.version} on {master}, with XGBoost {xgboost.__version__}"
        self._spark, self._kept = spark, kept
        self._latest: dict[object, Examples] = {}
        kept.callback(self._forget)

    def open(self, source: Any, roles: Roles) -> Opened:
        with opened(self._spark, source) as table:
            schema = infer_table_schema({"the table": table}, roles)
            prepared = prepare_table(table, schema)
            self._kept.callback(prepared.release)
            with plain_errors():
                heads = table.blocks.map(lambda block: block.frame.head(_ROWS_SCREENED)).take(1)
        self._partitions = prepared.partitions
        self._categories = np.array([feature.kind == "category" for feature in schema.features])
        sample = Rows.join([self.total(partial(_sample, label)).rows for label in (0, 1)])
        suspects = suspect_columns({"": heads[0] if heads else table.columns}, schema, {"": sample})
        summary = prepared.summary
        return Opened(schema, summary, many_duplicates([summary], summary.rows_read) + suspects)

    def total(self, measure: Callable[[Rows], Sum]) -> Sum:
        with plain_errors():
            return self._partitions.map(measure).treeReduce(operator.add)

    def fit(self, job: Job) -> Fit:
        key = job.rows, job.strategy, job.seed
        with plain_errors():
            if key not in self._latest:
                self._forget()
                self._latest[key] = Examples(self._spark, self._partitions, self._categories, job)
            return LEARNERS[job.model](self._latest[key], job)

    def _forget(self) -> None:
        for examples in self._latest.values():
            examples.release()
        self._latest.clear()


def _sample(label: int, rows: Rows) -> Sample:
    return Sample.of(rows, np.flatnonzero(rows.labels == label), _ROWS_SCREENED)
