"""Which rows an epoch reads. Most negatives teach nothing, so only some of them are drawn.

The log-odds are corrected for each row's chance of being drawn, as in Wang et al., "Nonuniform
Negative Sampling and Log Odds Correction with Rare Events Data".
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ringfence.models.blend import probabilities

_SURELY_DRAWN = 0.01  # a negative with this probability, if that is over 4 times the mean


def sampling_bias(rates: tuple[float, float]) -> float:
    """What turns log-odds among drawn rows into log-odds among all."""
    return math.log(rates[0] / rates[1])


class Draw:
    def __init__(self, labels: np.ndarray, rates: tuple[float, float], lots: np.ndarray) -> None:
        """`rates` are of negatives and of positives. `lots` in [0, 1) pick the rows to check."""
        self._labels, self._rates, self._lots = labels, rates, lots
        self._chances = np.array(rates)[labels]
        self.offsets = np.zeros(len(labels), np.float32)  # added to the log-odds in training

    def favour_hard(self, margins: np.ndarray) -> None:
        p = probabilities(margins + sampling_bias(self._rates))
        as_negative = (p / max(_SURELY_DRAWN, 4 * p.mean())).clip(self._rates[0], 1)
        self._chances = np.where(self._labels, self._rates[1], as_negative)
        self.offsets = np.log(self._rates[0] / as_negative).astype(np.float32)

    def epoch(self, batch_size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Batches that each have their share of either label."""
        drawn = np.flatnonzero(random.random(len(self._chances)) < self._chances)
        rows = random.permutation(drawn if len(drawn) else len(self._chances))
        rows = rows[np.argsort(self._labels[rows], kind="stable")]
        n_batches = -(-len(rows) // batch_size)
        return (rows[first::n_batches].copy() for first in range(n_batches))

    def estimated_loss(self, margins_of: Callable[[np.ndarray], np.ndarray]) -> float:
        """The log loss summed over all rows, from the same sample of them every time."""
        chances = np.minimum(2 * self._chances, 1)
        rows = np.flatnonzero(self._lots < chances)
        margins = margins_of(rows) + sampling_bias(self._rates)
        losses = np.logaddexp(0, margins) - self._labels[rows] * margins
        return float((losses / chances[rows]).sum())
