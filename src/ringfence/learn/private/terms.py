"""The shapes that a private curve is made of. Each is a height for every bin of one column."""

from typing import NamedTuple

import numpy as np

from ringfence.learn.bins import BINS
from ringfence.learn.private.layout import TAIL_STRETCHES, Profile

# (start, end, height) in normal scores: the bulk, then each shoulder, then each tail.
_RAMPS = (
    (-1.5, 1.5, 1.0),
    (0.6, 1.6, 0.5),
    (-0.6, -1.6, 0.5),
    (1.5, 3.3, 1.0),
    (-1.5, -3.3, 1.0),
)
_FLAG_HEIGHT = 0.6
_FENCE = len(TAIL_STRETCHES) - 1 - int(np.searchsorted(TAIL_STRETCHES, 2))  # edges from each end


class Line(NamedTuple):
    """`slope * (clip(x, low, high) - centre)`"""

    low: float
    high: float
    centre: float
    slope: float


def ramps(profile: Profile) -> list[np.ndarray]:
    if profile.scores is None:
        return []
    shapes = (
        height * np.clip((profile.scores - start) / (end - start), 0, 1)
        for start, end, height in _RAMPS
    )
    return [_centred(shape, profile) for shape in shapes]


def line(profile: Profile) -> tuple[Line, np.ndarray] | None:
    """A straight line between two fences, and its heights at the middles of the bins."""
    if profile.column.edges is None:
        return None
    edges = profile.column.edges.astype(np.float64)
    low, high = edges[_FENCE], edges[-1 - _FENCE]
    if high <= low:
        return None
    middles = np.r_[0, low, (edges[:-1] + edges[1:]) / 2, high].clip(low, high)
    middles = np.pad(middles, (0, BINS - len(middles)), "edge")
    centre = _mean(middles, profile)
    deviation = np.sqrt(_mean((middles - centre) ** 2, profile))
    slope = 1 / max(3 * deviation, (high - low) / 4)
    return Line(low, high, centre, slope), _centred(slope * middles, profile)


def flags(profile: Profile) -> list[np.ndarray]:
    """One term for gaps, and one for each category that the counts could see."""
    flagged = np.flatnonzero(profile.shares[: BINS if profile.scores is None else 1])
    return [_FLAG_HEIGHT * ((np.arange(BINS) == b) - profile.shares[b]) for b in flagged]


def _mean(heights: np.ndarray, profile: Profile) -> float:
    filled = profile.shares[1:]
    return float(heights[1:] @ filled / filled.sum()) if filled.any() else float(heights[1])


def _centred(heights: np.ndarray, profile: Profile) -> np.ndarray:
    """Zero on average, and zero for a gap."""
    return np.r_[0, heights[1:] - _mean(heights, profile)]
