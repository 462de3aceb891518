"""From features to a network's inputs."""

import msgspec
import numpy as np

from ringfence.arrays import require_array

GAP = -1
_FARTHEST = 200.0  # spreads from the centre


class Inputs(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Each number as asinh((x − centre) / spread), then the flags. A typical row is all zeros.

    The asinh is straight near the centre and logarithmic in the tails, where frauds often are.
    """

    numbers: np.ndarray  # (n_numbers,) int32 features
    centres: np.ndarray  # (n_numbers,) float64
    spreads: np.ndarray  # (n_numbers,) float64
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
        if not len(self) or (self.spreads <= 0).any():
            raise ValueError("expected some inputs, and positive spreads")

    def of(self, x: np.ndarray) -> np.ndarray:
        """(n_rows, n_inputs) float32 inputs of (n_features, n_rows) features."""
        scaled = (x[self.numbers].T - self.centres) / self.spreads
        numbers = np.arcsinh(np.nan_to_num(scaled).clip(-_FARTHEST, _FARTHEST), dtype=np.float32)
        flagged = x[self.flags[:, 0]].T
        flags = np.where(np.isnan(flagged), GAP, flagged) == self.flags[:, 1]
        flags &= np.isnan(flagged) == (self.flags[:, 1] == GAP)
        return np.ascontiguousarray(np.hstack((numbers, flags)))
