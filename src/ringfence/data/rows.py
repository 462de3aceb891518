"""A bank's labelled rows, ready to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ringfence.data.graph.nodes import Graph, Neighbourhood


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Arrays whose last axis runs over the rows."""

    features: np.ndarray  # (n_features, n_rows) float32, C order, NaN for a gap
    labels: np.ndarray  # uint8, 1 for fraud or default
    keys: np.ndarray  # uint64 hash of the row's own content, and of its number among look-alikes
    units: np.ndarray  # uint64 hash of the row's account, or its key where there is none
    times: np.ndarray | None = None  # float64 seconds since 1970
    amounts: np.ndarray | None = None  # float32
    around: Neighbourhood | None = None  # their neighbours, if the schema has relations

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def graph(self) -> Graph | None:
        return self.around.graph if self.around else None

    def take(self, index: np.ndarray) -> "Rows":
        """The rows at the given positions."""
        arrays = {name: getattr(self, name).take(index, axis=-1) for name in self._arrays()}
        return Rows(**arrays, around=self.around and self.around.take(index))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of all parts, one after the other."""
        names, graphs = parts[0]._arrays(), [part.around for part in parts if part.around]
        arrays = {n: np.concatenate([getattr(p, n) for p in parts], axis=-1) for n in names}
        return cls(**arrays, around=Neighbourhood.join(graphs) if graphs else None)

    def _arrays(self) -> list[str]:
        return [f.name for f in fields(self) if isinstance(getattr(self, f.name), np.ndarray)]
