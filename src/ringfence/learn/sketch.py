"""How each number is spread, from counts on a grid that starts out knowing nothing of the data.

The first grid has a cell for each power of four. Each later round cuts the cells that hold many
rows into pieces, and counts again. No value from a row is ever an edge.
"""

import math
from dataclasses import dataclass

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import PrivateQuery, Shares
from ringfence.kernels import kernel
from ringfence.learn.bins import add_by_bin, find_bins, require_edges
from ringfence.learn.census import ones
from ringfence.learn.sampling import uniform
from ringfence.learn.training import Training

PRIVATE_ROUNDS = 3
_EXACT_ROUNDS = 4
_MOST_GRID_EDGES = 254
_NEARLY_ZERO = 2.0**-100
_LARGEST = float(np.finfo(np.float32).max)
_MAGNITUDES = np.r_[_NEARLY_ZERO, 4.0 ** np.arange(-4, 17)]
# Amounts are seldom very negative, and each cell costs a draw of noise.
_FIRST_GRID = np.r_[-_MAGNITUDES[:16][::-1], 0, _MAGNITUDES].astype(np.float32)


class GridCounts(PrivateQuery, frozen=True, kw_only=True):
    """How many rows fall in each cell of a grid, for each number column."""

    features: tuple[int, ...]
    grids: tuple[np.ndarray, ...]
    sample: float = 1.0  # the share of rows that is counted
    seed: int = 0

    @property
    def size(self) -> int:
        return sum(len(grid) + 2 for grid in self.grids)

    @property
    def bound(self) -> float:
        return math.sqrt(len(self.features))

    def shares(self, part: Partition) -> Shares:
        rows: np.ndarray | slice = slice(None)
        if self.sample < 1:
            rows = np.flatnonzero(uniform(part.keys, self.seed, "sketch") < self.sample)

        def add_up(all_weights: np.ndarray) -> np.ndarray:
            weights = all_weights[0, rows]
            cells = np.empty(len(weights), np.uint8)
            counts = [np.zeros(len(grid) + 2, np.int64) for grid in self.grids]
            for feature, grid, sums in zip(self.features, self.grids, counts, strict=True):
                require_edges(grid, _MOST_GRID_EDGES)
                find_bins(part.column(feature)[rows], grid, cells)
                add_by_bin(cells, weights, sums)
            return np.concatenate(counts)

        return Shares(ones(len(part)), self.bound, add_up)


@dataclass(frozen=True)
class Sketch:
    """A histogram of one feature. Cell c + 1 starts at edge c, and both ends are open."""

    feature: int
    edges: np.ndarray  # float32
    counts: np.ndarray
    gaps: float
    noise: float

    @property
    def total(self) -> float:
        return max(float(self.counts.sum()), 1.0)

    @property
    def thinnest_tail(self) -> float:
        """The smallest share of rows that the counts can place."""
        return min(max(4.0, 2 * self.noise) / self.total, 0.2)

    def span(self, tail: float) -> tuple[int, int]:
        """The first and the last cell, once this share of the rows is cut from each end."""
        running = np.cumsum(self.counts)
        first = np.searchsorted(running, tail * running[-1], "right")
        last = np.searchsorted(running, (1 - tail) * running[-1], "left")
        return int(min(first, last)), int(last)

    def bounds(self) -> np.ndarray:
        """The edges, with the ends of the two outer cells."""
        return np.concatenate(([-_LARGEST], self.edges, [_LARGEST]), dtype=np.float32)

    def merged(self, most_edges: int, *, drop_empty: bool) -> "Sketch":
        """Fewer cells, of about equal interest."""
        widths = self._widths() + (0 if drop_empty else 1e-6)
        return self.keeping(_edges_to_keep(widths, most_edges))

    def keeping(self, edges: np.ndarray) -> "Sketch":
        """The same rows between fewer edges, given by their positions."""
        counts = np.add.reduceat(self.counts, np.concatenate(([0], edges + 1)))
        return Sketch(self.feature, self.edges[edges], counts, self.gaps, self.noise)

    def finer_grid(self, *, detail: int, fewest_pieces: int) -> np.ndarray:
        """Cut each cell by its interest, but not into pieces whose counts the noise would drown."""
        wanted = self._widths() * detail
        if self.noise:
            wanted = np.minimum(wanted, self.counts / (1.5 * self.noise))
        wanted = np.clip(wanted, np.where(self.counts > 0, fewest_pieces, 1), 64)
        bounds = self.bounds()
        wanted[np.maximum(-bounds[:-1], bounds[1:]) <= _NEARLY_ZERO] = 1
        pieces = 2 ** np.rint(np.log2(wanted)).astype(np.int64)

        # Even steps between float32 bit patterns: by ratio in a wide cell, by length in a narrow.
        ranks = np.sign(bounds).astype(np.int64) * np.abs(bounds).view(np.int32)
        cell = np.repeat(np.arange(len(pieces)), pieces)
        piece = np.arange(len(cell)) - (np.cumsum(pieces) - pieces)[cell]
        cuts = (ranks[cell] + np.diff(ranks)[cell] * piece // pieces[cell])[piece > 0]
        cuts = cuts[:: len(cuts) // (_MOST_GRID_EDGES - len(self.edges)) + 1]
        new = np.copysign(np.abs(cuts).astype(np.int32).view(np.float32), cuts, dtype=np.float32)
        return np.union1d(self.edges, new)

    def refined(self, grid: np.ndarray, counted: np.ndarray) -> "Sketch":
        """Share each cell's rows among its pieces, so that noise in empty ones does not pile up."""
        cell = np.concatenate(([0], np.searchsorted(self.edges, grid, "right")))
        weights = np.maximum(counted[1:] - self.noise / 2, 1e-9 * self.noise)
        totals = np.maximum(np.bincount(cell, weights), 1e-300)
        counts = weights * (self.counts / totals * (totals > 1e-300))[cell]
        return Sketch(self.feature, grid, counts, self.gaps, self.noise)

    def _widths(self) -> np.ndarray:
        """Each cell's interest: half by its rows, half by how far it reaches into a tail."""
        tail = self.thinnest_tail
        below = np.concatenate(([0], np.cumsum(self.counts))) / self.total
        log_odds = np.log((below + tail) / (1 + tail - below))
        return np.diff(below + log_odds / (2 * math.log(1 + 1 / tail))) / 2


def sketch_numbers(training: Training, *, spend: float = 1.0, sample: float = 1.0) -> list[Sketch]:
    features = tuple(training.features(categories=False))
    if not features:
        return []
    n_rounds, detail = (PRIVATE_ROUNDS, 32) if training.private else (_EXACT_ROUNDS, 96)

    def count(grids: list[np.ndarray]) -> tuple[list[np.ndarray], float]:
        counts, noise = training.ask(
            GridCounts(
                features=features,
                grids=tuple(grids),
                sample=sample,
                seed=training.seed,
                spend=spend / n_rounds,
            )
        )
        return np.split(counts, np.cumsum([len(grid) + 2 for grid in grids[:-1]], dtype=int)), noise

    counted, noise = count([_FIRST_GRID] * len(features))
    sketches = [_first_sketch(f, c, noise) for f, c in zip(features, counted, strict=True)]
    for number in range(1, n_rounds):
        sketches = [_tidied(sketch) for sketch in sketches]
        grids = [
            s.finer_grid(detail=detail, fewest_pieces=4 if number == 1 else 1) for s in sketches
        ]
        counted, _ = count(grids)
        sketches = [s.refined(g, c) for s, g, c in zip(sketches, grids, counted, strict=True)]
    return sketches


def _first_sketch(feature: int, counted: np.ndarray, noise: float) -> Sketch:
    """Believe the cells that stand well above the noise and, less strictly, their neighbours.

    One far from the rest must stand higher still: were it noise, it would stretch the whole range.
    """
    gaps, counts = counted[0], counted[1:]
    sure = (counts > 5.2 * noise) | (counts == counts.max())
    sure |= (counts > 3.8 * noise) & (np.convolve(sure, np.ones(7), "same") > 0)
    near = np.convolve(sure, [1, 1, 1], "same") > 0
    believed = np.where(near & (counts > noise), counts, 0.0)
    return Sketch(feature, _FIRST_GRID, believed, gaps if gaps > 3 * noise else 0.0, noise)


def _tidied(sketch: Sketch) -> Sketch:
    """Join runs of empty cells, and leave room on the grid for new ones."""
    filled = sketch.counts > sketch.noise * 1e-3
    sketch = sketch.keeping(np.flatnonzero(filled[:-1] | filled[1:]))
    return sketch.merged(_MOST_GRID_EDGES - 64, drop_empty=False)


@kernel
def _edges_to_keep(widths: np.ndarray, most: int) -> np.ndarray:
    """Join the pair of cells that loses least, until few enough are left and none is empty."""
    widths, kept, n_edges = widths.copy(), np.arange(len(widths) - 1), len(widths) - 1
    while n_edges:
        cheapest, cost = 0, np.inf
        for edge in range(n_edges):
            left, right = widths[edge], widths[edge + 1]
            if left * right * (left + right) < cost:
                cheapest, cost = edge, left * right * (left + right)
        if n_edges <= most and cost > 0:
            break
        widths[cheapest] += widths[cheapest + 1]
        n_edges -= 1
        for edge in range(cheapest, n_edges):
            kept[edge], widths[edge + 1] = kept[edge + 1], widths[edge + 2]
    return kept[:n_edges]
