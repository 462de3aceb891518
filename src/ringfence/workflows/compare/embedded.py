"""The default engine: the table in this process's memory, scikit-learn and XGBoost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
import xgboost
from threadpoolctl import ThreadpoolController

from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.kernels import THREADS
from ringfence.learn.imbalance import smote
from ringfence.workflows.compare.engine import TABLE, Fit, Job, Opened, Sum
from ringfence.workflows.compare.learners import LEARNERS, Examples
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress

_ROWS_A_THREAD = 20_000  # with fewer, threads spend their time waiting for each other


class Embedded:
    name = f"scikit-learn {sklearn.__version__} and XGBoost {xgboost.__version__}"

    def __init__(self) -> None:
        self._pools = ThreadpoolController()
        self._latest: dict[object, Examples] = {}

    def open(self, source: Any, roles: Roles, mapping: BankMapping) -> Opened:
        plan = Plan(roles=roles)
        intake = take_in({TABLE: source}, plan, None, no_progress, mapping={TABLE: mapping})
        rows = intake.rows[TABLE]
        self._rows = rows.take(np.argsort(rows.keys))  # so that the file's order does not matter
        self._categories = np.array([f.kind == "category" for f in intake.schema.features])
        return Opened(intake.schema, intake.summaries[TABLE], intake.mappings[TABLE], intake.notes)

    def total(self, measure: Callable[[Rows], Sum]) -> Sum:
        return measure(self._rows)

    def fit(self, job: Job) -> Fit:
        if (key := job.examples_key) not in self._latest:
            self._latest.clear()  # first, so that memory holds one set of examples at a time
            self._latest[key] = resampled(job.rows.of(self._rows), self._categories, job)
        examples = self._latest[key]
        n_threads = min(len(examples.labels) // _ROWS_A_THREAD + 1, THREADS)
        with self._pools.limit(limits={"blas": 1, "openmp": n_threads}):
            return LEARNERS[job.model](examples, job)


def resampled(rows: Rows, categories: np.ndarray, job: Job) -> Examples:
    steps, random = job.recipe, np.random.default_rng(job.seed)
    x, labels = rows.features, rows.labels
    rare, common = np.flatnonzero(labels == steps.rare), np.flatnonzero(labels != steps.rare)
    if steps.kept < 1:
        kept = np.r_[rare, random.choice(common, round(steps.kept * len(common)), replace=False)]
        x, labels = x[:, kept], labels[kept]
    if n_new := round(steps.made * len(rare)):
        new, _ = smote(rows.features[:, rare], categories, n_new, random)
        x, labels = np.hstack((x, new)), np.r_[labels, np.full(n_new, steps.rare, np.uint8)]
    weights = None if steps.weights == (1, 1) else np.array(steps.weights, np.float32)[labels]
    return Examples(x, labels, weights, job.inputs)
