"""ER-GNN's thresholds, which have no gradient and so are learned by reward and penalty."""

import numpy as np

_WINDOW = 10


class Thresholds:
    """Each rises by a step when frauds came nearer to the neighbours that they keep, else falls.

    One stops for good once its last ten actions add up to two steps at most.
    """

    def __init__(self, start: np.ndarray, step: float) -> None:
        self.values, self._step = start, step
        self.free = np.ones(start.shape, bool)
        self._distances: np.ndarray | None = None
        self._actions: list[np.ndarray] = []

    def update(self, distances: np.ndarray) -> None:
        if self._distances is not None:
            self._actions.append(np.where(distances < self._distances, 1, -1) * self.free)
            self.values = (self.values + self._step * self._actions[-1]).clip(self._step, 1)
        if len(self._actions) >= _WINDOW:
            self.free &= np.abs(np.sum(self._actions[-_WINDOW:], axis=0)) > 2
        self._distances = distances
