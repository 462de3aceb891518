"""The cosine top-k graph of a bank's rows."""

import math

import faiss
import numpy as np

from ringfence.models.neural.attention import unit_rows

_EXACT_UP_TO = 8000
_PROBES = 16


def similarity_graph(rows: np.ndarray, k: int) -> np.ndarray:
    """(n_rows, k) int32: each row's most similar others, in order.

    With k others or fewer, they repeat. Only a lone row is its own neighbour.
    """
    if len(rows) == 1:
        return np.zeros((1, k), np.int32)
    unit, wanted = unit_rows(rows), min(k + 1, len(rows))
    found = _search_cells(unit, wanted) if len(rows) > _EXACT_UP_TO else _search(unit, unit, wanted)
    # Among equal rows, a row may come anywhere in its own list, or not at all.
    itself = found == np.arange(len(rows))[:, None]
    others = np.take_along_axis(found, np.argsort(itself, axis=1, kind="stable"), axis=1)
    return np.ascontiguousarray(others[:, np.arange(k) % (wanted - 1)], np.int32)


def _search(queries: np.ndarray, unit: np.ndarray, wanted: int) -> np.ndarray:
    return faiss.knn(queries, unit, wanted, faiss.METRIC_INNER_PRODUCT)[1]


def _search_cells(unit: np.ndarray, wanted: int) -> np.ndarray:
    """Cluster the rows, and search only the cells nearest to each."""
    width, n_cells = unit.shape[1], int(2 * math.sqrt(len(unit)))
    index = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, n_cells, faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 6, 48, _PROBES
    index.train(unit)
    index.add(unit)
    found = index.search(unit, wanted)[1]
    if (short := (found < 0).any(axis=1)).any():
        found[short] = _search(unit[short], unit, wanted)
    return found
