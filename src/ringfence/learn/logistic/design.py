"""The terms that a logistic regression weighs, and the model that their weights make."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from ringfence.arrays import require_array
from ringfence.data.schema import CATEGORY_BUCKETS
from ringfence.federation.partition import Partition
from ringfence.kernels import kernel
from ringfence.learn.bins import bucket_curve
from ringfence.learn.categories import commonest, count_buckets
from ringfence.learn.logistic.block import NO_FLAG, Block, row_blocks
from ringfence.learn.sketch import Sketch, sketch_numbers
from ringfence.learn.training import Training
from ringfence.models.additive import Additive, Curve
from ringfence.models.blend import Blend

GAP = -1
_MOST_FLAGS = 400


class Design(msgspec.Struct, frozen=True, eq=False, tag=True, forbid_unknown_fields=True):
    """A row's terms: a constant, each number scaled from its fences to [-1, 1], then the flags."""

    numbers: np.ndarray  # (n_numbers,) int32 features
    fences: np.ndarray  # (n_numbers, 2) float64
    flags: np.ndarray  # (n_flags, 2) int32: a feature, and its bucket or GAP

    def __len__(self) -> int:
        return 1 + len(self.numbers) + len(self.flags)

    @property
    def lowest(self) -> np.ndarray:
        """The least that each weight may be."""
        return np.full(len(self), -np.inf)

    @property
    def expected(self) -> np.ndarray:
        """The weights that a penalty pulls towards."""
        return np.zeros(len(self))

    def blocks(self, part: Partition) -> Iterator[Block]:
        require_array(self.fences, np.float64, len(self.numbers), 2)
        numbers = [part.column(feature) for feature in self.numbers.tolist()]
        fences = self.fences.tolist()
        flagged = [(part.column(feature), terms) for feature, terms in self._flag_terms().items()]
        for rows in row_blocks(len(part), 1 + len(numbers)):
            dense = np.empty((1 + len(numbers), rows.stop - rows.start))
            dense[0] = 1
            for out, values, (low, high) in zip(dense[1:], numbers, fences, strict=True):
                _scale(values[rows], low, high, out)
            flags = np.empty((len(flagged), dense.shape[1]), np.int32)
            for out, (values, terms) in zip(flags, flagged, strict=True):
                _find_flags(values[rows], terms, out)
            yield Block(rows, dense, flags)

    def _flag_terms(self) -> dict[int, np.ndarray]:
        """For each feature with flags, the term of each bucket and then of a gap."""
        tables = defaultdict[int, np.ndarray](lambda: np.full(CATEGORY_BUCKETS + 1, NO_FLAG, "i4"))
        for term, (feature, bucket) in enumerate(self.flags.tolist(), 1 + len(self.numbers)):
            tables[feature][bucket] = term
        return tables


@kernel
def _find_flags(values: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    for row, value in enumerate(values):
        if np.isnan(value):
            out[row] = terms[GAP]
        else:
            out[row] = terms[int(value)] if 0 <= value < CATEGORY_BUCKETS else NO_FLAG


@kernel
def _scale(values: np.ndarray, low: float, high: float, out: np.ndarray) -> None:
    middle, factor = (low + high) / 2, 2 / (high - low)
    for row in range(len(out)):
        term = (values[row] - middle) * factor
        out[row] = 0.0 if np.isnan(term) else min(max(term, -1.0), 1.0)


def agree_on_design(training: Training) -> Design:
    sketches, buckets = sketch_numbers(training), count_buckets(training)
    flags = [(sketch.feature, GAP) for sketch in sketches if sketch.gaps]
    for feature, counts in buckets.items():
        common = commonest(counts, max(_MOST_FLAGS // len(buckets), 8), fewest_rows=5)
        flags += [(feature, bucket) for bucket in [*common, *([GAP] if counts[-1] else [])]]
    sketches = [sketch for sketch in sketches if np.count_nonzero(sketch.counts) > 1]
    return Design(
        np.array([sketch.feature for sketch in sketches], np.int32),
        np.array([_fences(sketch) for sketch in sketches]).reshape(-1, 2),
        np.array(flags, np.int32).reshape(-1, 2),
    )


def _fences(sketch: Sketch) -> tuple[float, float]:
    """The span of the middle 99%, widened by its own length on each side."""
    first, last = sketch.span(0.005)
    if first == last:  # a rare flag, whose whole point is its tail
        first, last = sketch.span(0)
    low, high = sketch.bounds()[[first, last + 1]].astype(np.float64)
    fences = np.clip([2 * low - high, 2 * high - low], -3e38, 3e38).astype(np.float32)
    return float(fences[0]), float(fences[1])


def to_model(design: Design, weights: np.ndarray, means: np.ndarray) -> Blend:
    """Each curve is zero on average, so that its height is a row's reason."""
    n_numbers = len(design.numbers)
    curves, by_feature = [], dict[int, np.ndarray]()
    for term, (feature, bucket) in enumerate(design.flags.tolist(), 1 + n_numbers):
        heights = by_feature.setdefault(feature, np.zeros(CATEGORY_BUCKETS + 1))
        heights -= weights[term] * means[term]
        heights[bucket] += weights[term]
    for term, (feature, (low, high)) in enumerate(
        zip(design.numbers, design.fences, strict=True), 1
    ):
        half, has_gaps = (high - low) / 2, feature in by_feature
        # Training read a gap as the middle of the fences. If it saw none, the mean is safer.
        gap = -weights[term] * means[term] if has_gaps else 0.0
        centre = low + half * (1 + means[term])
        curves.append(Curve.line(feature, low, high, centre, weights[term] / half, gap))
    curves += [bucket_curve(f, heights[:-1], gap=heights[GAP]) for f, heights in by_feature.items()]
    return Blend(float(weights @ means), (Additive.of(curves),))
