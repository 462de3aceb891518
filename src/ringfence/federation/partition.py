"""Some of a bank's rows, and what the run has worked out about them so far."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ringfence.data.rows import Rows

State = TypeVar("State")


class Partition:
    """Queries see the rows through this, and so see only the features that the run may share."""

    def __init__(self, rows: Rows, shared: tuple[int, ...], span: slice = slice(None)) -> None:
        self._columns = {feature: rows.features[feature, span] for feature in shared}
        self.labels = rows.labels[span]
        self.keys = rows.keys[span]
        self.units = rows.units[span]
        self.amounts = None if rows.amounts is None else rows.amounts[span]
        # The log-odds of the model so far. A learner that can leaves them out of fold.
        self.margins = np.zeros(len(self.labels))
        self.n_features = len(rows.features)
        self.around = rows.around if len(self) == len(rows) else None
        # What the shared network becomes at this bank: personal weights, and reference rows.
        self.own_fields: dict[str, object] = {}
        self._states: dict[type, Any] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def column(self, feature: int) -> np.ndarray:
        return self._columns[feature]

    def matrix(self) -> np.ndarray:
        """(n_features, n_rows), with gaps for the features that may not be shared."""
        gaps = np.full(len(self), np.nan, np.float32)
        return np.array([self._columns.get(feature, gaps) for feature in range(self.n_features)])

    @cached_property
    def accounts(self) -> np.ndarray:
        """The rows' accounts, numbered from 0."""
        return np.unique(self.units, return_inverse=True)[1]

    def keep(self, state: object) -> None:
        """Hold an algorithm's state, one of each type, until it is replaced."""
        self._states[type(state)] = state

    def kept(self, kind: type[State]) -> State:
        return self._states[kind]
