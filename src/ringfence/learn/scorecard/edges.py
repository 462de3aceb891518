"""Edges that people can read: the roundest numbers that cut the rows about where a sketch does."""

import numpy as np

from ringfence.learn.sketch import Sketch

_LEEWAY = 0.45  # the share of a neighbouring cell's rows that an edge may move past
_STEPS = np.outer(10.0 ** -np.arange(8), [1, 0.5]).ravel()  # from the roundest down


def round_edges(sketch: Sketch, most: int) -> np.ndarray:
    coarse = sketch.merged(most, drop_empty=True)
    if not len(coarse.edges):
        return coarse.edges
    below = np.cumsum(sketch.counts)[:-1]  # the rows under each of the fine edges
    at = np.searchsorted(sketch.edges, coarse.edges)
    leeway = _LEEWAY * np.minimum(coarse.counts[:-1], coarse.counts[1:])
    low, high = (np.interp(below[at] + move, below, sketch.edges) for move in (-leeway, leeway))
    return np.unique(_roundest(np.minimum(low, coarse.edges), np.maximum(high, coarse.edges)))


def _roundest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """In each closed range, the highest of the numbers with the fewest digits, as float32."""
    size = np.maximum(np.maximum(-low, high), 1e-30)
    steps = 10 ** np.floor(np.log10(size)) * _STEPS[:, None]
    candidates = np.vstack(((np.floor(high / steps + 1e-9) * steps), high))
    chosen = candidates[(candidates >= low).argmax(axis=0), np.arange(len(low))]
    return np.where((low <= 0) & (high >= 0), 0.0, chosen).astype(np.float32)
