"""The way from a workflow to rows that stay on Spark, and what cannot be done with them."""

from collections.abc import Sized
from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType

from ringfence.errors import RingfenceError
from ringfence.learn.catalog import ALGORITHMS
from ringfence.workflows.compare.engine import Engine
from ringfence.workflows.plan import Plan


def spark_intake() -> ModuleType:
    """By name, as Spark is a layer above this one and an extra."""
    return import_module("ringfence.spark.intake")


def spark_engine(master: str) -> AbstractContextManager[Engine]:
    return import_module("ringfence.spark.engine").spark_engine(master)


def require_sums_suffice(plan: Plan, **embedded_only: object) -> None:
    """Refuse before Spark starts. `embedded_only` are options that need the rows at hand."""
    for option, value in embedded_only.items():
        if value is not None and not (isinstance(value, Sized) and len(value) == 0):
            raise RingfenceError(
                f"--{option.replace('_', '-')} needs a bank's rows in one place. "
                "Leave it out, or leave out --spark."
            )
    if not plan.depends_on_holders:
        return
    if plan.imbalance in ("smote", "hybrid"):
        cause, remedy = f"--imbalance {plan.imbalance} seeks neighbours", "weights or undersample"
    elif ALGORITHMS[plan.model].neural:
        cause, remedy = f"A bank trains {plan.model} by itself", "trees, logistic or scorecard"
    else:
        cause, remedy = "With FedAvg a bank takes its own steps", "Newton's method, the default"
    raise RingfenceError(
        f"{cause} among all its rows, which is no sum over Spark's partitions. "
        f"Use {remedy}, or leave out --spark."
    )
