"""From features to a network's inputs."""

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.kernels import kernel

GAP = -1
KNOTS = 32
_FARTHEST = 200.0  # spreads from the centre


class Inputs(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Each number on a common scale, then the flags. A typical row is near zero throughout.

    The scale is the mean of asinh((x − centre) / spread), which tells the far tails apart, and a
    curve through the number's quantiles, which tells crowded values apart.
    """

    numbers: np.ndarray  # (n_numbers,) int32 features
    centres: np.ndarray  # (n_numbers,) float64
    spreads: np.ndarray  # (n_numbers,) float64
    knots: np.ndarray  # (n_numbers, n_knots) float64, rising
    heights: np.ndarray  # (n_numbers, n_knots) float64
    flags: np.ndarray  # (n_flags, 2) int32: a feature, and its bucket or GAP

    def __len__(self) -> int:
        return len(self.numbers) + len(self.flags)

    @property
    def owners(self) -> np.ndarray:
        """The feature behind each input."""
        return np.r_[self.numbers, self.flags[:, 0]]

    def check(self, n_features: int) -> None:
        require_array(self.numbers, np.int32, None)
        require_array(self.flags, np.int32, None, 2)
        require_array(self.owners, np.int32, None, below=n_features)
        require_array(self.centres, np.float64, len(self.numbers))
        require_array(self.spreads, np.float64, len(self.numbers))
        require_array(self.knots, np.float64, len(self.numbers), KNOTS)
        require_array(self.heights, np.float64, len(self.numbers), KNOTS)
        if not len(self) or (self.spreads <= 0).any() or (np.abs(self.heights) > 10).any():
            raise ValueError("expected some inputs, positive spreads and moderate heights")

    def of(self, x: np.ndarray) -> np.ndarray:
        """(n_rows, n_inputs) float32 inputs of (n_features, n_rows) features."""
        values = np.ascontiguousarray(x[self.numbers].T)
        scaled = np.nan_to_num((values - self.centres) / self.spreads).clip(-_FARTHEST, _FARTHEST)
        numbers = np.arcsinh(scaled, dtype=np.float32) + _curves(values, self.knots, self.heights)
        flagged, buckets = x[self.flags[:, 0]].T, self.flags[:, 1]
        flags = np.where(buckets == GAP, np.isnan(flagged), flagged == buckets)
        return np.ascontiguousarray(np.hstack((numbers / 2, flags)))


@kernel
def _curves(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`np.interp` for each column, with 0 for a gap. No row's result depends on another's."""
    out = np.zeros(values.shape, np.float32)
    for row in range(len(values)):
        for column in range(len(knots)):
            value, below = values[row, column], 0
            for knot in range(1, KNOTS - 1):
                below += value >= knots[column, knot]
            start, end = knots[column, below], knots[column, below + 1]
            way = 1.0 if value >= end else (value - start) / (end - start) if value > start else 0.0
            height = (1 - way) * heights[column, below] + way * heights[column, below + 1]
            out[row, column] = height if np.isfinite(height) and not np.isnan(value) else 0.0
    return out
