"""Some of a bank's rows, and what the run has worked out about them so far."""

from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ringfence.data.rows import Rows

State = TypeVar("State")


class _View(NamedTuple):
    columns: dict[int, np.ndarray]
    labels: np.ndarray
    keys: np.ndarray
    units: np.ndarray
    amounts: np.ndarray | None


class Partition:
    """Queries see the rows through this, and so see only the features that the run may share."""

    def __init__(self, rows: Rows, shared: tuple[int, ...], span: slice = slice(None)) -> None:
        self._real = _View(
            {feature: rows.features[feature, span] for feature in shared},
            rows.labels[span],
            rows.keys[span],
            rows.units[span],
            None if rows.amounts is None else rows.amounts[span],
        )
        self._show(self._real, origins=None)
        self.n_features = len(rows.features)
        self.around = rows.around if len(self) == len(rows) else None
        # What the shared network becomes at this bank: personal weights, and reference rows.
        self.own_fields: dict[str, object] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def column(self, feature: int) -> np.ndarray:
        return self._columns[feature]

    def matrix(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(n_features, n_rows), with gaps for the features that may not be shared."""
        gaps = np.full(len(self), np.nan, np.float32)
        return np.array([self._columns.get(f, gaps)[rows] for f in range(self.n_features)])

    @cached_property
    def accounts(self) -> np.ndarray:
        """The rows' accounts, numbered from 0."""
        return np.unique(self.units, return_inverse=True)[1]

    def resample(self, rows: np.ndarray, features: np.ndarray | None = None) -> None:
        """Show only these rows until `restore`. One may repeat, and may come with new features."""
        order = np.argsort(rows, kind="stable")
        copy_number = np.empty(len(rows), np.uint64)
        copy_number[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
        view = _View(
            {f: c[rows] if features is None else features[f] for f, c in self._columns.items()},
            self.labels[rows],
            self.keys[rows] * (2 * copy_number + 1),  # so that copies are sampled apart
            self.units[rows],
            None if self.amounts is None else self.amounts[rows],
        )
        self.around = None
        self._show(view, rows if self._origins is None else self._origins[rows])

    def restore(self) -> np.ndarray:
        """Show the real rows, each with its first copy's margin. Returns those that had none."""
        origins = np.arange(len(self)) if self._origins is None else self._origins
        seen, first = np.unique(origins, return_index=True)
        margins = self.margins[first]
        self._show(self._real, origins=None)
        self.margins[seen] = margins
        return np.delete(np.arange(len(self)), seen)

    def _show(self, view: _View, origins: np.ndarray | None) -> None:
        """All that was worked out goes, as kernels trust it to be as long as the rows."""
        self._columns, self.labels, self.keys, self.units, self.amounts = view
        self._origins = origins
        # The log-odds of the model so far. A learner that can leaves them out of fold.
        self.margins = np.zeros(len(self.labels))
        self._states: dict[type, Any] = {}
        vars(self).pop("accounts", None)

    def keep(self, state: object) -> None:
        """Hold an algorithm's state, one of each type, until it is replaced."""
        self._states[type(state)] = state

    def kept(self, kind: type[State]) -> State:
        return self._states[kind]
