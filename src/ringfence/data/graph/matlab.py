"""The `.mat` files in which graphs for fraud detection are published."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ringfence.errors import RingfenceError

ID, LABEL = "node_id", "label"
EDGES = "edges"  # the relation of edges that name none

_LAYOUTS = {"Attributes": "Label", "features": "label"}
_MOST_CELLS = 1 << 29
_MOST_COLUMNS = 100_000
_TOO_WIDE = "The nodes have too many features to hold. Export fewer of them."
_EXPECTED = "Expected Attributes, Label and Network, or features, label and net_*."


def is_matlab(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".mat"


def read_nodes(path: Path) -> pl.DataFrame:
    """The columns `node_id`, `f0`, `f1` and so on, and `label`."""
    variables = _variables(path)
    name = next((f for f, label in _LAYOUTS.items() if {f, label} <= variables.keys()), None)
    if name is None:
        raise RingfenceError(f"The file has no nodes. {_EXPECTED}")
    features, labels = (_dense(_matrix(variables, key)) for key in (name, _LAYOUTS[name]))
    if features.shape[1] > _MOST_COLUMNS:
        raise RingfenceError(_TOO_WIDE)
    if labels.size != len(features):
        raise RingfenceError(
            f"The file has {len(features):,} nodes but {labels.size:,} labels. Export it again."
        )
    columns = {f"f{index}": values for index, values in enumerate(features.T)}
    columns = {ID: np.arange(len(features)), **columns, LABEL: labels.ravel()}
    return pl.DataFrame(columns, nan_to_null=True)


def read_relations(path: Path) -> pl.DataFrame:
    """The columns `source`, `target` and `relation`."""
    variables = _variables(path)
    names = {key: key.removeprefix("net_") for key in variables if key.startswith("net_")}
    names = names or {key: EDGES for key in ("Network", "homo") if key in variables}
    if not names:
        raise RingfenceError(f"The file has no edges. {_EXPECTED}")
    tables = []
    for key, relation in names.items():
        matrix = _matrix(variables, key)
        if matrix.shape[0] != matrix.shape[1]:
            raise RingfenceError("A matrix of edges is not square. Export the file again.")
        ends = pl.DataFrame(
            matrix.nonzero(), {"source": pl.Int64, "target": pl.Int64}, orient="col"
        )
        tables.append(ends.with_columns(relation=pl.lit(relation)))
    return pl.concat(tables)


def _variables(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    with path.open("rb") as file:
        try:
            return loadmat(file, spmatrix=False)
        except Exception:  # SciPy raises a dozen kinds for a damaged file
            raise RingfenceError(
                "The file is damaged, or is not a MATLAB file up to version 7. Save it again "
                "with save(..., '-v7') or scipy.io.savemat."
            ) from None


def _matrix(variables: dict[str, Any], name: str) -> Any:
    matrix = variables[name]
    try:
        if not isinstance(matrix, np.ndarray):
            matrix.check_format(full_check=True)  # its indices are used without bounds
        if matrix.ndim == 2 and matrix.dtype.kind in "biuf":
            return matrix
    except (ValueError, AttributeError):
        pass
    raise RingfenceError(f"A variable is not a sound matrix of real numbers. {_EXPECTED}")


def _dense(matrix: Any) -> np.ndarray:
    if matrix.shape[0] * matrix.shape[1] > _MOST_CELLS:
        raise RingfenceError(_TOO_WIDE)
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)
