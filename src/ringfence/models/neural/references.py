"""A bank's own rows, among which a new row finds those most like it by cosine."""

import math
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.kernels import kernel

PROBES = 16  # the cells that a search reads
_BLOCK = 64


class _Blocks(NamedTuple):
    """Unit rows, cell by cell, laid out so that a search reads memory in order."""

    directions: np.ndarray  # (n_blocks, n_inputs, _BLOCK) float32
    rows: np.ndarray  # (n_blocks, _BLOCK); -1 pads a cell's last block
    starts: np.ndarray  # (n_cells + 1,) each cell's first block


class References(msgspec.Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """They have no labels. The shared model never has any."""

    inputs: np.ndarray  # (n_rows, n_inputs) float32
    nearest: np.ndarray  # (n_rows, n_neighbours) int32, the most similar first
    centres: np.ndarray  # (n_cells, n_inputs) float32, of clusters of the rows
    cells: np.ndarray  # (n_rows,) int32

    def check(self, n_inputs: int, n_neighbours: int) -> None:
        require_array(self.inputs, np.float32, None, n_inputs)
        require_array(self.centres, np.float32, None, n_inputs)
        n_rows = max(len(self.inputs), 1)
        require_array(self.nearest, np.int32, n_rows, n_neighbours, below=len(self.inputs))
        require_array(self.cells, np.int32, n_rows, below=len(self.centres))
        if len(self.centres) > most_cells(n_rows):  # each is padded to a whole block
            raise ValueError("expected fewer clusters")

    def search(self, rows: np.ndarray) -> np.ndarray:
        """The references most like each new row. If too few are found, the best one repeats."""
        require_array(rows, np.float32, None, self.inputs.shape[1])
        centres, references = self._blocks
        cells = _most_similar(rows, np.zeros((len(rows), 1), np.int64), *centres, PROBES)
        found = _most_similar(rows, cells, *references, self.nearest.shape[1])
        return np.where(found < 0, found[:, :1].clip(0), found)

    @cached_property
    def _blocks(self) -> tuple[_Blocks, _Blocks]:
        one_cell = np.zeros(len(self.centres), np.int32)
        return (
            _laid_out(self.centres, one_cell, 1),
            _laid_out(self.inputs, self.cells, len(self.centres)),
        )


def most_cells(n_rows: int) -> int:
    return int(2 * math.sqrt(n_rows))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """An all-zero row stays so, and is then equally unlike all others."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def _laid_out(rows: np.ndarray, cells: np.ndarray, n_cells: int) -> _Blocks:
    counts, order = np.bincount(cells, minlength=n_cells), np.argsort(cells, kind="stable")
    starts = np.r_[0, np.cumsum(-(-counts // _BLOCK))]
    padding = starts[:-1] * _BLOCK - (np.cumsum(counts) - counts)
    placed = np.full((starts[-1], _BLOCK), -1)
    placed.flat[np.arange(len(rows)) + padding[cells[order]]] = order
    return _Blocks(unit_rows(rows)[placed].transpose(0, 2, 1).copy(), placed, starts)


@kernel
def _most_similar(
    rows: np.ndarray,
    cells: np.ndarray,
    directions: np.ndarray,
    placed: np.ndarray,
    starts: np.ndarray,
    wanted: int,
) -> np.ndarray:
    """For each row, the best of those in its `cells`. A -1 in either stands for none."""
    found = np.full((len(rows), wanted), -1)
    best, products = np.empty(wanted, np.float32), np.empty(_BLOCK, np.float32)
    for row in range(len(rows)):
        best[:] = -np.inf
        for cell in cells[row]:
            for block in range(starts[cell], starts[cell + 1]):
                products[:] = 0
                for column in range(rows.shape[1]):
                    value = rows[row, column]
                    for other in range(_BLOCK):
                        products[other] += value * directions[block, column, other]
                for other in range(_BLOCK):
                    if products[other] > best[-1] and placed[block, other] >= 0:
                        _insert(products[other], placed[block, other], best, found[row])
    return found


@kernel
def _insert(product: float, other: int, best: np.ndarray, found: np.ndarray) -> None:
    at = len(best) - 1
    while at and product > best[at - 1]:
        best[at], found[at] = best[at - 1], found[at - 1]
        at -= 1
    best[at], found[at] = product, other
