"""A bank's rows in partitions, and the adding up of their answers. Nothing here is masked yet."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from ringfence.data.rows import Rows
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Query, Step
from ringfence.federation.terms import Terms
from ringfence.kernels import THREADS, threaded
from ringfence.models.blend import Blend
from ringfence.models.neural.base import Neural
from ringfence.privacy.clipping import clip
from ringfence.privacy.masks import add_up

_FEWEST_ROWS = 20_000  # in a partition; below this a thread costs more than it saves


class RowSource(Protocol):
    """Wherever a bank keeps its rows."""

    def answer(self, steps: Sequence[Step], query: Query | None) -> np.ndarray: ...

    def margins(self) -> np.ndarray: ...

    def personal(self, shared: Blend) -> Blend: ...


class Spread(Protocol):
    """A bank's rows that are too many for this process, which has only a sample of them."""

    share: float  # of the rows, in that sample
    n_rows: int
    positives: int
    digest: int

    def holdings(self, terms: Terms) -> RowSource:
        """It answers for all rows. Its `margins` are those of the sample."""


class Holdings:
    def __init__(self, rows: Rows, terms: Terms, *, threads: int = THREADS) -> None:
        self._private = terms.budget is not None
        self._by_account = terms.unit == "account"
        # An account's share is clipped as a whole, so its rows must not be parted.
        whole = self._private and self._by_account
        n_parts = 1 if whole else max(min(threads, len(rows) // _FEWEST_ROWS), 1)
        ends = np.linspace(0, len(rows), n_parts + 1).astype(int)
        shared = terms.shared_features
        self._parts = [Partition(rows, shared, slice(*span)) for span in pairwise(ends)]
        self._whole = partial(Partition, rows, shared)
        self._row_changes: list[Step] = []

    def answer(self, steps: Sequence[Step], query: Query | None) -> np.ndarray:
        """Take the steps, then answer. A private run clips each row's or account's share."""
        steps = (*steps, *(query.own_steps if query else ()))
        if len(self._parts) > 1 and any(step.needs_all_rows for step in steps):
            self._parts, steps = [self._whole()], (*self._row_changes, *steps)
        self._row_changes += [step for step in steps if step.changes_rows]

        def work(part: Partition) -> np.ndarray:
            for step in steps:
                step.apply(part)
            if query is None:
                return np.zeros(0, np.int64)
            if self._private and isinstance(query, PrivateQuery):
                return self._clipped_answer(part, query)
            return query.answer(part)

        answers = threaded(work, self._parts)
        return answers[0] if len(answers) == 1 else add_up(answers)

    def margins(self) -> np.ndarray:
        return np.concatenate([part.margins for part in self._parts])

    def personal(self, shared: Blend) -> Blend:
        """The shared model as this bank uses it. Only a network changes, and it must stay here."""
        own = self._parts[0].own_fields
        parts = (part.having(**own) if isinstance(part, Neural) else part for part in shared.parts)
        return Blend(shared.bias, tuple(parts))

    def _clipped_answer(self, part: Partition, query: PrivateQuery) -> np.ndarray:
        shares = query.shares(part)
        accounts = part.accounts if self._by_account else None
        return shares.add_up(clip(shares.weights, shares.lengths, accounts, query.bound * ONE))
