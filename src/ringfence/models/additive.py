"""The linear form: log-odds as a sum of one curve for each feature."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.kernels import kernel

BLOCK = 1024  # rows scored together, so that they stay in the cache
FEW_ROWS = 8  # below this, setting up vectors costs more than it saves

Arrays = tuple[np.ndarray, ...]  # a form's fields, as kernels take them


class Curve(NamedTuple):
    """Piece p is `levels[p] + slopes[p] * x`. Piece 0 is a gap; piece p + 2 starts at edge p."""

    feature: int
    edges: np.ndarray
    levels: np.ndarray
    slopes: np.ndarray

    @classmethod
    def steps(cls, feature: int, edges: np.ndarray, levels: np.ndarray) -> "Curve":
        """A flat piece between each two edges, less the edges at which nothing changes."""
        changes = levels[1:-1] != levels[2:]
        levels = levels[np.r_[True, True, changes]]
        return cls(feature, edges[changes], levels, np.zeros(len(levels)))

    @classmethod
    def line(
        cls, feature: int, low: float, high: float, centre: float, slope: float, gap: float = 0.0
    ) -> "Curve":
        """`slope * (clip(x, low, high) - centre)`"""
        levels = np.array([gap, slope * (low - centre), -slope * centre, slope * (high - centre)])
        return cls(feature, np.array([low, high], np.float32), levels, np.array([0, 0, slope, 0.0]))


class Additive(msgspec.Struct, frozen=True, kw_only=True, tag="additive", eq=False):
    """Curves laid end to end. Curve c owns the pieces from `starts[c]` to `starts[c + 1]`."""

    features: np.ndarray  # (n_curves,) int32
    starts: np.ndarray  # (n_curves + 1,) int32
    edges: np.ndarray  # (n_pieces,) float32: where each piece begins; 0 for a curve's first two
    levels: np.ndarray  # (n_pieces,) float64
    slopes: np.ndarray  # (n_pieces,) float64

    @classmethod
    def of(cls, curves: Sequence[Curve]) -> Self:
        return cls(
            features=np.array([curve.feature for curve in curves], np.int32),
            starts=np.cumsum([0, *(len(curve.levels) for curve in curves)], dtype=np.int32),
            edges=np.hstack([[], *(np.r_[0, 0, c.edges] for c in curves)], dtype=np.float32),
            levels=np.hstack([[], *(curve.levels for curve in curves)]),
            slopes=np.hstack([[], *(curve.slopes for curve in curves)]),
        )

    def curves(self) -> list[Curve]:
        spans = zip(self.features, self.starts, self.starts[1:], strict=False)
        return [
            Curve(int(feature), self.edges[a + 2 : b], self.levels[a:b], self.slopes[a:b])
            for feature, a, b in spans
        ]

    def check(self, n_features: int) -> None:
        require_array(self.features, np.int32, None, below=n_features)
        require_array(self.edges, np.float32, None)
        require_array(self.levels, np.float64, len(self.edges))
        require_array(self.slopes, np.float64, len(self.edges))
        require_array(self.starts, np.int32, len(self.features) + 1, below=len(self.edges) + 1)
        if (np.diff(self.starts) < 2).any():
            raise ValueError("expected two pieces or more in each curve")

    def scaled(self, factor: float) -> Self:
        return msgspec.structs.replace(
            self, levels=self.levels * factor, slopes=self.slopes * factor
        )

    def add_margins(self, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
        add = _add_rows if last - first < FEW_ROWS else _add_blocks
        add(self._arrays, x, first, last, out)

    def add_effects(self, x: np.ndarray, out: np.ndarray) -> None:
        _add_effects(self._arrays, x, out)

    @property
    def _arrays(self) -> Arrays:
        return self.features, self.starts, self.edges, self.levels, self.slopes


@kernel
def find_pieces(values: np.ndarray, edges: np.ndarray, pieces: np.ndarray) -> None:
    """Count the edges that each value reaches: in vectors, that beats a binary search."""
    for row in range(len(values)):
        pieces[row] = not np.isnan(values[row])
    for edge in edges:
        for row in range(len(values)):
            pieces[row] += np.uint32(values[row] >= edge)


@kernel
def _heights_of_row(curves: Arrays, x: np.ndarray, row: int) -> np.ndarray:
    features, starts, edges, levels, slopes = curves
    heights = np.empty(len(features))
    for curve in range(len(features)):
        value, piece = x[features[curve], row], starts[curve]
        if np.isnan(value):
            heights[curve] = levels[piece]
        else:
            piece += 1
            for edge in range(np.uint64(starts[curve] + 2), np.uint64(starts[curve + 1])):
                piece += value >= edges[edge]
            heights[curve] = levels[piece] + slopes[piece] * value
    return heights


@kernel
def _add_rows(curves: Arrays, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    for row in range(first, last):
        for height in _heights_of_row(curves, x, row):
            out[row] += height


@kernel
def _add_effects(curves: Arrays, x: np.ndarray, out: np.ndarray) -> None:
    features = curves[0]
    for row in range(x.shape[1]):
        heights = _heights_of_row(curves, x, row)
        for curve in range(len(features)):
            out[row, features[curve]] += heights[curve]


@kernel
def _add_blocks(curves: Arrays, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    """The same sums as `_add_rows`, in the same order, so that a row scores alike in both."""
    features, starts, edges, levels, slopes = curves
    pieces = np.empty(BLOCK, np.uint32)
    for start in range(first, last, BLOCK):
        end = min(start + BLOCK, last)
        margins = out[start:end]
        for curve in range(len(features)):
            values, own = x[features[curve]][start:end], slice(starts[curve], starts[curve + 1])
            own_levels, own_slopes = levels[own], slopes[own]
            find_pieces(values, edges[own][2:], pieces)
            for row in range(end - start):
                value = values[row] if pieces[row] else np.float32(0)
                margins[row] += own_levels[pieces[row]] + own_slopes[pieces[row]] * value
