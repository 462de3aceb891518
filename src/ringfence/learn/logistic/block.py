"""The terms of a few rows. Flags are kept as a list, since a row raises few of hundreds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ringfence.kernels import kernel

NO_FLAG = -1
_CELLS_A_BLOCK = 1 << 17


class Block(NamedTuple):
    rows: slice
    dense: np.ndarray  # (n_dense, n_rows) float64: the first terms
    flags: np.ndarray  # (n_columns, n_rows) int32: the later term that is 1, or NO_FLAG

    def margins(self, weights: np.ndarray) -> np.ndarray:
        """(..., n_rows) for (..., n_terms) weights."""
        margins = weights[..., : len(self.dense)] @ self.dense
        padded = np.concatenate((weights, np.zeros((*weights.shape[:-1], 1))), axis=-1)
        for raised in self.flags:
            margins += padded.take(raised, axis=-1)
        return margins

    def add_sums(
        self, errors: np.ndarray, curvatures: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
    ) -> None:
        """Add to the gradient, and to the Hessian's lower triangle."""
        n_dense, weighted = len(self.dense), self.dense * np.sqrt(curvatures)
        gradient[:n_dense] += self.dense @ errors
        hessian[:n_dense, :n_dense] += weighted @ weighted.T
        if len(self.flags):
            _add_flags(self.dense.T.copy(), self.flags, errors, curvatures, gradient, hessian)

    def table(self, n_terms: int) -> np.ndarray:
        """(n_rows, n_terms), with every flag written out."""
        table = np.zeros((self.dense.shape[1], n_terms + 1))
        table[:, : len(self.dense)] = self.dense.T
        table[np.arange(len(table)), self.flags] = 1
        return table[:, :NO_FLAG]


def row_blocks(n_rows: int, n_terms: int) -> Iterator[slice]:
    size = max(_CELLS_A_BLOCK // n_terms, 2048)
    return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))


@kernel
def _add_flags(
    dense: np.ndarray,
    flags: np.ndarray,
    errors: np.ndarray,
    curvatures: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    raised = np.empty(len(flags), np.uint32)
    for row in range(len(dense)):
        n_raised, curvature, terms = 0, curvatures[row], dense[row]
        for flag in flags[:, row]:
            if flag != NO_FLAG:
                raised[n_raised] = flag
                n_raised += 1
        for flag in raised[:n_raised]:
            gradient[flag] += errors[row]
            sums = hessian[flag]
            for term in range(len(terms)):
                sums[term] += curvature * terms[term]
            for other in raised[:n_raised]:
                sums[other] += curvature
