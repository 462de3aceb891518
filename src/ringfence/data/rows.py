"""A bank's labelled rows, ready to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Arrays whose last axis runs over the rows."""

    features: np.ndarray  # (n_features, n_rows) float32, C order, NaN for a gap
    labels: np.ndarray  # uint8, 1 for fraud or default
    keys: np.ndarray  # uint64 hash of the row's own content: the same at any bank, in any order
    units: np.ndarray  # uint64 hash of the row's account, or its key where there is none
    times: np.ndarray | None = None  # float64 seconds since 1970
    amounts: np.ndarray | None = None  # float32

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, index: np.ndarray) -> "Rows":
        """The rows at the given positions."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return Rows(**{k: v.take(index, axis=-1) for k, v in arrays.items() if v is not None})

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of all parts, one after the other."""
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{n: np.concatenate([getattr(p, n) for p in parts], axis=-1) for n in names})
