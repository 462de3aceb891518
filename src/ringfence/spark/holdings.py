"""A bank's rows on Spark, as a `RowSource`: each query is one job, and one task a core.

Every job runs over the same small cached RDD of depots, which draws each task to the executor that
has the rows on its disk. So no lineage grows, and no row is sent or read again.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
from pyspark import RDD

from ringfence.bank.holdings import Holdings
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.federation.queries import Query, Step
from ringfence.federation.terms import Terms
from ringfence.learn.sampling import uniform
from ringfence.models.blend import Blend
from ringfence.spark import keeping
from ringfence.spark.keeping import Miss, State, Visit
from ringfence.spark.session import plain_errors

_FRUITLESS_JOBS = 5  # in a row, after which a query is given up


def sampled(keys: np.ndarray, share: float) -> np.ndarray:
    return np.flatnonzero(uniform(keys, 0, "driver's sample") < share)


class SparkRows:
    """A `Spread`: the rows that a bank trains on. The driver has those that are `sampled`."""

    def __init__(
        self,
        partitions: RDD[Rows],
        digests: Sequence[int],
        share: float,
        *,
        n_rows: int,
        positives: int,
    ) -> None:
        self.share, self.n_rows, self.positives = share, n_rows, positives
        self.digest = sum(digests) % 2**64
        merged = partitions.coalesce(partitions.context.defaultParallelism)
        self.depots = merged.mapPartitions(partial(keeping.stock, digests=frozenset(digests)))
        self.depots.cache()

    def holdings(self, terms: Terms) -> "SparkHoldings":
        return SparkHoldings(self, terms)

    def release(self) -> None:
        """Whatever stays behind goes with the executor's folder, when Spark stops."""
        with suppress(RingfenceError), plain_errors():
            self.depots.foreach(lambda depot: keeping.clear(depot.folder))
            self.depots.unpersist()


class SparkHoldings:
    def __init__(self, rows: SparkRows, terms: Terms) -> None:
        self._rows, self._terms = rows, terms
        self._steps: list[Step] = []  # all so far, from which any state can be made again
        self._states: dict[int, State] = {}

    def answer(self, steps: Sequence[Step], query: Query | None) -> np.ndarray:
        taken = (*steps, *(query.own_steps if query else ()))
        if any(step.needs_all_rows for step in taken):
            raise RingfenceError("This method needs all rows in one place. Leave out --spark.")
        total = self._total(lambda holdings, _: holdings.answer(steps, query), operator.add)
        self._steps += taken
        return total

    def margins(self) -> np.ndarray:
        """Those of the driver's sample, which is in order of its keys."""
        share = self._rows.share

        def of_sample(holdings: Holdings, rows: Rows) -> list[tuple[np.ndarray, np.ndarray]]:
            chosen = sampled(rows.keys, share)
            return [(rows.keys[chosen], holdings.margins()[chosen])]

        keys, margins = map(np.concatenate, zip(*self._total(of_sample, operator.add), strict=True))
        return margins[np.argsort(keys, kind="stable")]

    def personal(self, shared: Blend) -> Blend:
        return shared

    def _total(self, ask: Callable[[Holdings, Rows], Any], combine: Callable) -> Any:
        """Each depot counts exactly once, however many jobs that takes."""
        depots, found, fruitless = self._rows.depots, dict[int, Any](), 0
        # Should this fail halfway, no state is left that is ahead of the others.
        states, self._states, reached = self._states, {}, dict[int, State]()
        while waiting := [n for n in range(depots.getNumPartitions()) if n not in found]:
            if (fruitless := fruitless + 1) > _FRUITLESS_JOBS:
                raise RingfenceError(
                    "Spark keeps running tasks away from the workers that hold the rows. "
                    "Raise spark.locality.wait, and start again."
                )
            missed = () if states.keys() >= set(waiting) else self._steps
            call = Visit(self._terms, states, missed, ask, combine)
            for number, reply in _run(depots, call, waiting):
                if reply is Miss.STALE:
                    del states[number]
                elif reply is not Miss.ELSEWHERE:
                    (reached[number], found[number]), fruitless = reply, 0
        self._states = reached
        return reduce(combine, (found[number] for number in sorted(found)))


def _run(depots: RDD, call: Visit, numbers: list[int]) -> list[tuple[int, Any]]:
    visits = depots.mapPartitionsWithIndex(
        lambda number, found: [(number, keeping.visit(number, depot, call)) for depot in found]
    )
    with plain_errors():
        return depots.context.runJob(visits, iter, numbers)
