"""The cosine top-k graph of a bank's rows."""

from typing import Any

import faiss
import numpy as np
import polars as pl

from ringfence.data.hashing import row_keys
from ringfence.models.neural.references import PROBES, References, most_cells, unit_rows

_EXACT_UP_TO = 8000
_COPIES_SEARCHED = 64


def similarity_graph(rows: np.ndarray, k: int) -> References:
    """The rows with their k most similar others.

    With k others or fewer, they repeat. Only a lone row is its own neighbour.
    """
    unit, wanted = unit_rows(rows), min(k + 1, len(rows))
    if len(rows) > _EXACT_UP_TO:
        found, centres, cells = _search_cells(unit, wanted)
    else:
        found, centres = _search(unit, unit, wanted), np.zeros_like(unit[:1])
        cells = np.zeros(len(rows), np.int32)
    # Among equal rows, a row may come anywhere in its own list, or not at all.
    itself = found == np.arange(len(rows))[:, None]
    others = np.take_along_axis(found, np.argsort(itself, axis=1, kind="stable"), axis=1)
    nearest = np.ascontiguousarray(others[:, np.arange(k) % max(wanted - 1, 1)], np.int32)
    return References(rows, nearest, centres, cells)


def _search(queries: np.ndarray, unit: np.ndarray, wanted: int) -> np.ndarray:
    return faiss.knn(queries, unit, wanted, faiss.METRIC_INNER_PRODUCT)[1]


def _search_cells(unit: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cluster the rows, and search only the cells nearest to each."""
    width, n_cells = unit.shape[1], most_cells(len(unit))
    centres = faiss.IndexFlatIP(width)
    # Any, because the stubs of FAISS give the C++ signature of `search_preassigned`.
    index: Any = faiss.IndexIVFFlat(centres, width, n_cells, faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 6, 48, PROBES
    index.train(unit)
    searched = _few_of_each(unit, max(wanted, _COPIES_SEARCHED))
    index.add_with_ids(unit[searched], searched)
    products, cells = centres.search(unit, PROBES)
    found = index.search_preassigned(unit, wanted, cells, products)[1]
    if (short := (found < 0).any(axis=1)).any():
        found[short] = searched[_search(unit[short], unit[searched], wanted)]
    return found, centres.reconstruct_n(0, n_cells), cells[:, 0].astype(np.int32)


def _few_of_each(unit: np.ndarray, most: int) -> np.ndarray:
    """The first copies of each row. No clustering parts equal rows, and all would be compared."""
    keys = pl.DataFrame({"key": row_keys(unit.T.copy(), np.arange(unit.shape[1]), [])})
    return np.flatnonzero(keys.select(pl.int_range(pl.len()).over("key") < most).to_series())
