"""How well scores rank rows, with intervals. A figure that needs both labels is None without."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.kernels import kernel

_RESAMPLES = 256
_CURVE_POINTS = 50


class Figure(msgspec.Struct, frozen=True):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Figure | None":
        """From the value, followed by its resampled values."""
        if np.isnan(samples[0]):
            return None
        low, high = np.nanquantile(samples, [0.025, 0.975])
        return cls(float(samples[0]), float(min(low, samples[0])), float(max(high, samples[0])))


class Confusion(msgspec.Struct, frozen=True):
    caught: int
    false_alarms: int
    missed: int
    cleared: int

    @classmethod
    def of(cls, labels: np.ndarray, flagged: np.ndarray) -> "Confusion":
        cleared, false_alarms, missed, caught = np.bincount(2 * labels + flagged, minlength=4)
        return cls(int(caught), int(false_alarms), int(missed), int(cleared))

    @property
    def precision(self) -> float | None:
        return _ratio(self.caught, self.caught + self.false_alarms)

    @property
    def recall(self) -> float | None:
        return _ratio(self.caught, self.caught + self.missed)

    @property
    def f1(self) -> float | None:
        return _ratio(2 * self.caught, 2 * self.caught + self.false_alarms + self.missed)


class Catch(msgspec.Struct, frozen=True):
    """What the highest-scoring rows hold, when only so many can be looked at."""

    alerts: int
    positives: float
    money: float | None


class Calibration(msgspec.Struct, frozen=True):
    """Whether probabilities come true, over up to ten equal groups of rows in order of risk."""

    brier: float
    error: float  # the mean gap between a row's group's predicted and observed rates
    groups: list[tuple[float, float]]  # (predicted, observed)

    @classmethod
    def of(cls, labels: np.ndarray, p: np.ndarray) -> "Calibration":
        group = np.unique(_deciles(p, p), return_inverse=True)[1]
        rows = np.bincount(group)
        predicted, observed = np.bincount(group, p) / rows, np.bincount(group, labels) / rows
        return cls(
            float(np.mean((p - labels) ** 2)),
            float(rows @ np.abs(predicted - observed) / len(p)),
            list(zip(predicted.tolist(), observed.tolist(), strict=True)),
        )


class Areas(NamedTuple):
    """Each is the value and then its resampled values."""

    auc_pr: np.ndarray
    auc_roc: np.ndarray


class Ranking:
    """Rows from the highest score down. Rows that tie count together, whatever their order."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self._order = np.argsort(-scores)
        self._labels = labels[self._order].astype(np.uint8)
        self._ends = np.flatnonzero(np.diff(scores[self._order], append=-np.inf))  # of each tie
        self._hits = np.cumsum(self._labels, dtype=np.int64)[self._ends]

    def areas(self, seed: int = 0) -> Areas:
        """Average precision and the area under the ROC curve, over all rows and over resamples.

        A resample keeps each row with probability one half, which for these figures has the
        bootstrap's variance. The same seed keeps the same rows, so differences are paired.
        """
        keep = np.random.default_rng(seed).integers(
            0, 256, (len(self._order), _RESAMPLES // 8), "u1"
        )
        resampled = self._areas(keep[self._order], _RESAMPLES)
        return Areas(*np.column_stack((self.point_areas(), resampled)))

    def point_areas(self) -> np.ndarray:
        """(AUC-PR, AUC-ROC), which are NaN without both labels."""
        return self._areas(np.ones((len(self._order), 1), np.uint8), 1)[:, 0]

    def catch(self, share: float, amounts: np.ndarray | None) -> Catch:
        alerts = min(max(round(share * len(self._order)), 1), len(self._order))

        def within_alerts(values: np.ndarray) -> float:
            running = np.cumsum(values, dtype=np.float64)[self._ends]
            return float(np.interp(alerts, np.r_[0, self._ends + 1], np.r_[0, running]))

        money = None
        if amounts is not None:
            money = within_alerts(np.abs(np.nan_to_num(amounts[self._order])) * self._labels)
        return Catch(alerts, within_alerts(self._labels), money)

    def recall_at(self, precision: float) -> float | None:
        """The most positives that any threshold finds with at least this precision."""
        hits = self._hits
        precise = hits[hits >= precision * (self._ends + 1) - 1e-9]
        return _ratio(int(precise.max(initial=0)), int(hits[-1]))

    def ks(self) -> float | None:
        """Kolmogorov and Smirnov's distance between the two labels' scores."""
        hits = self._hits
        misses = self._ends + 1 - hits
        if not (hits[-1] and misses[-1]):
            return None
        return float(np.abs(hits / hits[-1] - misses / misses[-1]).max())

    def curve(self) -> list[tuple[float, float]]:
        """(recall, precision) at about even steps of recall."""
        hits = self._hits
        if not hits[-1]:
            return []
        wanted = np.linspace(1, hits[-1], _CURVE_POINTS)
        at = np.unique(np.searchsorted(hits, wanted))
        points = np.column_stack((hits[at] / hits[-1], hits[at] / (self._ends[at] + 1))).round(4)
        return [(recall, precision) for recall, precision in points.tolist()]

    def _areas(self, keep: np.ndarray, n_samples: int) -> np.ndarray:
        # Only ties that hold a positive change the figures, so the rest are counted in bulk.
        hits = self._hits
        with_hits = np.flatnonzero(np.diff(hits, prepend=0))
        starts = np.r_[0, self._ends + 1]
        stops = np.unique(np.r_[starts[with_hits], starts[with_hits + 1], len(self._labels)])
        return _areas(self._labels, keep, stops, n_samples)


def stability_index(expected: np.ndarray, actual: np.ndarray) -> float:
    """The population stability index of two counts over the same bins. Above 0.25 is a big shift.

    A bin that only one of them fills counts as half a row in the other.
    """
    counts = np.array([expected, actual], np.float64)
    counts = np.maximum(counts[:, counts.max(axis=0) > 0], 0.5)
    before, after = counts / counts.sum(axis=1, keepdims=True)
    return float((after - before) @ np.log(after / before))


def score_stability(usual: np.ndarray, scores: np.ndarray) -> float:
    """The stability index of new scores, over the deciles of the usual ones."""
    before, after = (np.bincount(_deciles(usual, s), minlength=10) for s in (usual, scores))
    return stability_index(before, after)


def _deciles(usual: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.quantile(usual, np.arange(1, 10) / 10), scores)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


@kernel
def _areas(labels: np.ndarray, keep: np.ndarray, stops: np.ndarray, n_samples: int) -> np.ndarray:
    """Bit b of `keep[row, w]` says whether sample `b * n_words + w` has the row."""
    n_words, start = keep.shape[1], 0
    seen, tie = np.zeros((2, n_samples)), np.zeros((2, 8 * n_words), np.int32)
    areas = np.zeros((2, n_samples))
    for stop in stops:
        for row in range(start, stop):
            for bit in range(8):
                counts = tie[labels[row], bit * n_words :]
                for word in range(n_words):
                    counts[word] += (keep[row, word] >> bit) & 1
        for sample in range(n_samples):
            misses, hits = tie[0, sample], tie[1, sample]
            areas[1, sample] += misses * (seen[1, sample] + hits / 2)
            seen[0, sample] += misses
            seen[1, sample] += hits
            areas[0, sample] += hits * seen[1, sample] / max(seen[0, sample] + seen[1, sample], 1)
        tie[:], start = 0, stop
    for sample in range(n_samples):
        pairs = seen[0, sample] * seen[1, sample]
        areas[0, sample] = areas[0, sample] / seen[1, sample] if pairs else np.nan
        areas[1, sample] = areas[1, sample] / pairs if pairs else np.nan
    return areas
