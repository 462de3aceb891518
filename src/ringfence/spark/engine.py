"""The engine of `compare --spark`. The table stays on the workers; sums and models come back."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import xgboost
from pyspark.sql import SparkSession

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.columns import blaming
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.data.screening import suspect_columns
from ringfence.spark.checks import stray_notes
from ringfence.spark.grid.examples import Examples
from ringfence.spark.grid.learners import LEARNERS
from ringfence.spark.inference import glimpse, schema_of
from ringfence.spark.intake import Cluster
from ringfence.spark.session import plain_errors
from ringfence.workflows.compare.engine import TABLE, Fit, Job, Opened, Sum
from ringfence.workflows.compare.profile import Sample
from ringfence.workflows.vetting import MOST_STRAYS, many_duplicates, require_rows

_ROWS_SCREENED = 1500  # of each label, for columns that give it away


@contextmanager
def spark_engine(master: str | SparkSession) -> Iterator["OnSpark"]:
    """Afterwards the workers keep nothing of the table."""
    with Cluster(master) as cluster:
        yield OnSpark(cluster)


class OnSpark:
    def __init__(self, cluster: Cluster) -> None:
        spark, master = cluster.spark, cluster.spark.sparkContext.master
        self.name = f"Spark {spark.version} on {master}, with XGBoost {xgboost.__version__}"
        self._cluster = cluster
        self._latest: dict[object, Examples] = {}
        cluster.callback(self._forget)

    def open(self, source: Any, roles: Roles, mapping: BankMapping) -> Opened:
        table, mapping = self._cluster.open(source, mapping)
        seen = glimpse(table, roles)
        schema = schema_of({TABLE: seen}, roles)
        notes = [f"{TABLE}: {note}" for note in stray_notes(table, roles, MOST_STRAYS)]
        prepared = self._cluster.prepare(TABLE, table, schema)
        self._cluster.require_single_exports()
        table.release()  # the prepared rows are on the workers' disks by now
        summary, self._partitions = prepared.summary, prepared.partitions
        with blaming(TABLE):
            require_rows(summary.rows, summary.rows)
        self._categories = np.array([feature.kind == "category" for feature in schema.features])
        sample = Rows.join([self.total(partial(_sample, label)).rows for label in (0, 1)])
        notes += many_duplicates([summary], summary.rows_read)
        notes += suspect_columns({TABLE: seen.rows}, schema, {TABLE: sample})
        return Opened(schema, summary, mapping, notes)

    def total(self, measure: Callable[[Rows], Sum]) -> Sum:
        with plain_errors():
            return self._partitions.map(measure).treeReduce(operator.add)

    def fit(self, job: Job) -> Fit:
        with plain_errors():
            if (key := job.examples_key) not in self._latest:
                self._forget()
                self._latest[key] = Examples(
                    self._cluster.spark, self._partitions, self._categories, job
                )
            return LEARNERS[job.model](self._latest[key], job)

    def _forget(self) -> None:
        for examples in self._latest.values():
            examples.release()
        self._latest.clear()


def _sample(label: int, rows: Rows) -> Sample:
    return Sample.of(rows, np.flatnonzero(rows.labels == label), _ROWS_SCREENED)
