"""From a table, or from one record, to the float32 features that a model reads."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.agreed.coding import Coding
from ringfence.data.agreed.declarations import Declarations, codings
from ringfence.data.agreed.strays import require_few_strays
from ringfence.data.columns import column, header
from ringfence.data.hashing import identities
from ringfence.data.history import history_values, places
from ringfence.data.labels import encode_labels
from ringfence.data.records import FieldReader, Reader
from ringfence.data.roles import Roles
from ringfence.data.schema import Feature, Schema
from ringfence.data.serials import are_serial_times
from ringfence.data.values import (
    CLOCK,
    VALUE_READERS,
    fill_feature,
    read_time,
    read_times,
)
from ringfence.errors import RingfenceError
from ringfence.kernels import threaded

__all__ = [
    "RecordEncoder",
    "column",
    "encode",
    "encode_amounts",
    "encode_cells",
    "encode_labels",
    "encode_times",
    "fill_history",
    "identities",
]

log = logging.getLogger(__name__)

_ROWS_WORTH_THREADS = 5000
MOST_STRAYS = 0.5  # of a column. New rows may drift, but not that far


def encode(frame: pl.DataFrame, schema: Schema, history: pl.DataFrame | None = None) -> np.ndarray:
    """The (n_features, n_rows) float32 features, in C order, with NaN for a gap.

    A row's history is the earlier rows of its own table and of `history`.
    """
    features, unreadable = encode_cells(frame, schema)
    warn_of_unreadable(unreadable)
    for strays in require_few_strays(frame, schema.roles, MOST_STRAYS):
        if strays.marked.name not in unreadable:
            log.warning("%s", strays.describe())
    fill_history(features, frame, schema, history)
    return features


def warn_of_unreadable(counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        log.warning("Cells of '%s' that could not be read, and count as missing: %d.", name, count)


def fill_history(
    features: np.ndarray,
    frame: pl.DataFrame,
    schema: Schema,
    history: pl.DataFrame | None,
    counted: np.ndarray | None = None,
) -> None:
    """Fill the gaps that `encode_cells` left. Rows that are not `counted` are as if absent."""
    own, shared = places(schema)
    if not len(own):
        return
    rows: slice | np.ndarray = slice(None)
    if counted is not None and not counted.all():
        frame, rows = frame.filter(counted), counted
    values = history_values(frame, schema.roles, history)
    for target, source in zip(own, shared, strict=True):
        features[target, rows] = values[source]


def encode_cells(frame: pl.DataFrame, schema: Schema) -> tuple[np.ndarray, dict[str, int]]:
    """The features that each row has by itself, and the count of unreadable cells by column.

    Features that come from other rows are left as gaps.
    """
    features = np.empty((len(schema.features), frame.height), np.float32)
    names = header(frame)
    times = encode_times(frame, schema.roles) if _has_clock(schema) else np.empty(0)

    def fill(job: tuple[Feature, Coding | None, np.ndarray]) -> int:
        feature, coding, out = job
        if coding is not None:
            cells = frame.get_column(names.find(coding.column, ", which the model needs"))
            return coding.fill(out, cells)
        out[:] = CLOCK[feature.name](times) if feature.source == "clock" else np.nan
        out[np.isnan(out)] = np.nan  # arithmetic may set a NaN's sign, and keys hash the bits
        return 0

    jobs = list(zip(schema.features, codings(schema), features, strict=True))
    counts = threaded(fill, jobs) if frame.height >= _ROWS_WORTH_THREADS else map(fill, jobs)
    return features, {f.name: n for f, n in zip(schema.features, counts, strict=True) if n}


def encode_times(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """float64 seconds since 1970, with NaN for an empty cell."""
    cells = _role_column(frame, "time", roles.time)
    seconds = read_times(cells, roles.time_unit)
    in_seconds = roles.time_unit == 1 and Declarations(roles).get("types", cells.name) != "number"
    if in_seconds and are_serial_times(cells, seconds):
        raise RingfenceError(
            f"The times in column '{cells.name}' look like a spreadsheet's date numbers. Format "
            'them as dates, or give the column unit = "spreadsheet date" in a --mapping. If they '
            'are seconds, declare the column a "number" under [types].'
        )
    return seconds


def encode_amounts(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """float32 amounts, with NaN for a gap."""
    amounts = np.empty(frame.height, np.float32)
    fill_feature(amounts, _role_column(frame, "amount", roles.amount), "number")
    return amounts


def _role_column(frame: pl.DataFrame, role: str, name: str | None) -> pl.Series:
    if name is None:
        raise RingfenceError(f"No {role} column is given. Name it with --{role}.")
    return column(frame, name, f" for --{role}")


def _has_clock(schema: Schema) -> bool:
    return any(feature.source == "clock" for feature in schema.features)


def _field(coding: Coding | None) -> tuple[str | None, Reader]:
    if coding is None:
        return None, float
    return coding.column, VALUE_READERS[coding.kind] if coding.is_plain() else coding.read


class RecordEncoder:
    """`encode` for one flat record, without a frame's overhead. Absent keys are gaps."""

    def __init__(self, schema: Schema) -> None:
        features, roles = schema.features, schema.roles
        self._clock = [(i, CLOCK[f.name]) for i, f in enumerate(features) if f.source == "clock"]
        cells = list(enumerate(codings(schema)))
        fields: list[tuple[str | None, Reader]] = [_field(coding) for _, coding in cells]
        # The time is parked in a spare slot behind the features.
        fields.append((roles.time, lambda value: read_time(value, roles.time_unit)))
        self._read = FieldReader(fields, {i: coding.read(None) for i, coding in cells if coding})
        self._own, self._shared = places(schema)

    def __call__(self, record: Mapping[str, Any], history: np.ndarray | None = None) -> np.ndarray:
        """The record's (n_features,) float32 features.

        `history` is what `History` gave for the record. Without it, those features are gaps.
        """
        values = self._read(record)
        time = values.pop()
        if not math.isnan(time):
            for index, part_of in self._clock:
                values[index] = part_of(time)
        features = np.array(values, np.float32)
        if history is not None:
            features[self._own] = history[self._shared]
        return features
