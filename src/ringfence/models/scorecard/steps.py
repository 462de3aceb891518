"""One column of a card: a level for each range, for each single value, and for a gap."""

from collections.abc import Callable, Sequence
from functools import reduce

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.models.additive import Additive, Curve
from ringfence.models.blend import Blend

NO_VALUES = np.zeros(0, np.float32)


def after(values: np.ndarray) -> np.ndarray:
    """The next float32 up. After 0 it skips the subnormal ones, which some libraries read as 0."""
    following = np.nextafter(values, np.float32(np.inf))
    return np.where(values == 0, np.finfo(np.float32).tiny, following)


def edges_around(singles: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`edges`, and those that put each of the single values in a piece of its own."""
    return np.unique(np.concatenate((edges, singles, after(singles))))


class Steps(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """A number's single values are its special codes.

    A category's are its hash buckets, and its one range stands for all other categories.
    """

    edges: np.ndarray  # float32, rising; range r + 1 starts at edge r
    singles: np.ndarray  # float32, rising
    levels: np.ndarray  # float64: the gap's, then each range's, then each single value's

    @classmethod
    def of(cls, curve: Curve) -> "Steps":
        """A flat piece that holds one float32 only is a single value."""
        narrow = np.flatnonzero(curve.edges[1:] == after(curve.edges[:-1]))
        levels = np.r_[np.delete(curve.levels, narrow + 2), curve.levels[narrow + 2]]
        return cls(np.delete(curve.edges, narrow + 1), curve.edges[narrow], levels).compact()

    @classmethod
    def sum(cls, terms: Sequence["Steps"]) -> "Steps":
        edges = reduce(np.union1d, [term.edges for term in terms])
        singles = reduce(np.union1d, [term.singles for term in terms])
        levels = [np.r_[t.levels[0], t._ranges_from(edges), t.at(singles)] for t in terms]
        return cls(edges, singles, np.sum(levels, axis=0))

    @property
    def ranges(self) -> slice:
        """Where the ranges lie in `levels`."""
        return slice(1, len(self.edges) + 2)

    @property
    def of_singles(self) -> np.ndarray:
        return self.levels[self.ranges.stop :]

    def check(self) -> None:
        require_array(self.edges, np.float32, None)
        require_array(self.singles, np.float32, None)
        require_array(self.levels, np.float64, 2 + len(self.edges) + len(self.singles))
        if (np.diff(self.edges) <= 0).any() or (np.diff(self.singles) <= 0).any():
            raise ValueError("expected a card's edges and values in rising order")

    def places(self, values: np.ndarray) -> np.ndarray:
        """Each float32 value's place in `levels`."""
        places = 1 + np.searchsorted(self.edges, values, "right")
        if len(self.singles):
            nearest = (np.searchsorted(self.singles, values, "right") - 1).clip(0)
            single = (self.singles[nearest] <= values) & (values < after(self.singles)[nearest])
            places = np.where(single, self.ranges.stop + nearest, places)
        return np.where(np.isnan(values), 0, places)

    def at(self, values: np.ndarray) -> np.ndarray:
        return self.levels[self.places(values)]

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Steps":
        return Steps(self.edges, self.singles, function(self.levels))

    def compact(self) -> "Steps":
        """Without the edges at which nothing changes."""
        idle = np.flatnonzero(np.diff(self.levels[self.ranges]) == 0)
        return Steps(np.delete(self.edges, idle), self.singles, np.delete(self.levels, idle + 2))

    def curve(self, feature: int) -> Curve:
        edges = edges_around(self.singles, self.edges)
        levels = np.r_[self.levels[:2], self.at(edges)]
        return Curve(feature, edges, levels, np.zeros(len(levels)))

    def _ranges_from(self, edges: np.ndarray) -> np.ndarray:
        """The levels of the ranges between finer edges."""
        return self.levels[1 + np.r_[0, np.searchsorted(self.edges, edges, "right")]]


def steps_by_feature(blend: Blend) -> dict[int, Steps]:
    """What all of a blend's stepped curves add up to."""
    found: dict[int, list[Steps]] = {}
    for part in blend.parts:
        if not isinstance(part, Additive) or part.slopes.any():
            raise ValueError("expected a blend of stepped curves")
        for curve in part.curves():
            found.setdefault(curve.feature, []).append(Steps.of(curve))
    return {feature: Steps.sum(found[feature]) for feature in sorted(found)}


def stepped_blend(bias: float, by_feature: dict[int, Steps]) -> Blend:
    curves = [steps.curve(feature) for feature, steps in by_feature.items()]
    return Blend(float(bias), (Additive.of(curves),))
