"""Bins for private learning, and what the noisy counts say of the rows in each."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ringfence.learn.bins import BINS, MOST_EDGES, Bin, Column
from ringfence.learn.categories import commonest, count_buckets, own_bins
from ringfence.learn.census import Census
from ringfence.learn.sketch import PRIVATE_ROUNDS, Sketch, sketch_numbers
from ringfence.learn.training import Training

# Rare frauds sit further out than noisy counts can see. So the tails get edges anyway, at these
# multiples of the distance from the median to the last edge that the counts support.
TAIL_STRETCHES = np.array([1.15, 1.3, 1.5, 1.75, 2, 2.5, 3, 4.5])
_TAIL_STEP = 0.3  # how far each of those bins is taken to lie, in normal scores, past the last
_TAIL = 0.005
_ROWS_PER_NOISE = 150  # the counts aim at a noise of one row in this many


@dataclass(frozen=True)
class Profile:
    column: Column
    shares: np.ndarray  # (BINS,) of all rows
    scores: np.ndarray | None = None  # (BINS,) where each bin lies, as if the number were normal


def layout_spend(training: Training, census: Census) -> float:
    """The share of the budget for agreeing on bins. Few rows need more of it than many."""
    a_table = (training.federation.noise(1.0) * _ROWS_PER_NOISE / census.rows) ** 2
    return min(max(_count_tables(training)[1] * a_table, 0.04), 0.3)


def lay_out(training: Training, census: Census) -> list[Profile]:
    (of_numbers, n_tables), spend = _count_tables(training), layout_spend(training, census)
    sketches = sketch_numbers(training, spend=spend * of_numbers / n_tables)
    buckets = count_buckets(training, spend=spend * (n_tables - of_numbers) / n_tables)
    profiles = [_number_profile(sketch) for sketch in sketches]
    profiles += [_category_profile(f, counts, census.rows) for f, counts in buckets.items()]
    training.federation.tell(Bin(columns=tuple(profile.column for profile in profiles)))
    return profiles


def _count_tables(training: Training) -> tuple[int, int]:
    """The tables of counts that the numbers need, and that all features need."""
    of_numbers = PRIVATE_ROUNDS * len(training.features(categories=False))
    return of_numbers, of_numbers + len(training.features(categories=True))


def _number_profile(sketch: Sketch) -> Profile:
    n_tail, tail = len(TAIL_STRETCHES), max(_TAIL, sketch.thinnest_tail / 2)
    median = float(sketch.bounds()[max(sketch.span(0.5)[0], 1)]) if len(sketch.edges) else 0.0
    first, last = sketch.span(tail)
    sketch = sketch.keeping(np.arange(max(first - 1, 0), min(last + 1, len(sketch.edges))))
    sketch = sketch.merged(MOST_EDGES - 2 * n_tail, drop_empty=False)
    inner = sketch.edges.astype(np.float64) if len(sketch.edges) else np.zeros(1)
    counts = sketch.counts if len(sketch.edges) else np.array([0.0, sketch.total])

    low, high = (median + (end - median) * TAIL_STRETCHES for end in (inner[0], inner[-1]))
    edges = np.maximum.accumulate(np.r_[low[::-1], inner, high].clip(-1e38, 1e38))
    counts = np.pad(counts, n_tail)
    middles = (np.cumsum(counts) - counts / 2) / sketch.total
    steps = np.arange(1, n_tail + 2) * _TAIL_STEP
    beyond = np.r_[-steps[::-1], np.zeros(len(inner) - 1), steps]
    scores = ndtri(middles.clip(tail, 1 - tail)) + beyond
    return Profile(
        Column(feature=sketch.feature, edges=edges.astype(np.float32)),
        _by_bin(sketch.gaps, counts) / (sketch.gaps + sketch.total),
        _by_bin(0.0, scores),
    )


def _category_profile(feature: int, counts: np.ndarray, n_rows: float) -> Profile:
    """Bin 1 holds every bucket too small to be seen, and so every category never seen."""
    seen = commonest(counts, BINS - 2, fewest_rows=1)
    others = max(n_rows - counts[seen].sum() - counts[-1], 0.0)
    by_bin = _by_bin(counts[-1], np.r_[others, counts[seen]])
    return Profile(Column(feature=feature, ranking=own_bins(seen)), by_bin / by_bin.sum())


def _by_bin(gap: float, values: np.ndarray) -> np.ndarray:
    return np.pad(np.r_[gap, values], (0, BINS - 1 - len(values)))
