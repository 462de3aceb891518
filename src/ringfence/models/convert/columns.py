"""The matrix that another library grows its trees on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence.models.neural.inputs import GAP, Inputs


@dataclass(frozen=True)
class Columns:
    """Some features as they are, and then flags of 0 or 1 for the buckets of others."""

    numbers: np.ndarray  # (n_numbers,) features
    flags: np.ndarray  # (n_flags, 2): a feature, and its bucket or GAP
    gap: float = np.nan  # what stands for a gap in a number, if the library takes no NaN

    @classmethod
    def like(cls, inputs: Inputs, gap: float = np.nan) -> Self:
        """A network's inputs, but unscaled. Trees find a number's gaps without a flag."""
        of_categories = ~np.isin(inputs.flags[:, 0], inputs.numbers)
        return cls(inputs.numbers, inputs.flags[of_categories], gap)

    def __len__(self) -> int:
        return len(self.numbers) + len(self.flags)

    def of(self, x: np.ndarray) -> np.ndarray:
        """(n_rows, n_columns) float32 of (n_features, n_rows) features."""
        out = np.empty((x.shape[1], len(self)), np.float32)
        numbers, flagged = x[self.numbers].T, x[self.flags[:, 0]].T
        out[:, : len(self.numbers)] = np.where(np.isnan(numbers), np.float32(self.gap), numbers)
        buckets = self.flags[:, 1]
        out[:, len(self.numbers) :] = np.where(
            buckets == GAP, np.isnan(flagged), flagged == buckets
        )
        return out
