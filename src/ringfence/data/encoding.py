"""From a table, or from one record, to the float32 features that a model reads."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.columns import column, header
from ringfence.data.hashing import identities
from ringfence.data.labels import encode_labels
from ringfence.data.roles import Roles, fold
from ringfence.data.schema import Feature, Schema
from ringfence.data.values import (
    CLOCK,
    VALUE_READERS,
    WrongTypeError,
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
    "identities",
]

_ROWS_WORTH_THREADS = 5000
_SPELLINGS_REMEMBERED = 4096


def encode(frame: pl.DataFrame, schema: Schema) -> np.ndarray:
    """The (n_features, n_rows) float32 features, in C order, with NaN for a gap."""
    return encode_cells(frame, schema)[0]


def encode_cells(frame: pl.DataFrame, schema: Schema) -> tuple[np.ndarray, dict[str, int]]:
    """The features that each row has by itself, and the count of unreadable cells by column.

    Features that come from other rows are left as gaps.
    """
    features = np.empty((len(schema.features), frame.height), np.float32)
    names = header(frame)
    times = encode_times(frame, schema.roles) if _has_clock(schema) else np.empty(0)

    def fill(job: tuple[Feature, np.ndarray]) -> int:
        feature, out = job
        if feature.source == "column":
            cells = frame.get_column(names.find(feature.name, ", which the model needs"))
            return fill_feature(out, cells, feature.kind)
        out[:] = CLOCK[feature.name](times) if feature.source == "clock" else np.nan
        out[np.isnan(out)] = np.nan  # arithmetic may set a NaN's sign, and keys hash the bits
        return 0

    jobs = list(zip(schema.features, features, strict=True))
    counts = threaded(fill, jobs) if frame.height >= _ROWS_WORTH_THREADS else map(fill, jobs)
    return features, {f.name: n for f, n in zip(schema.features, counts, strict=True) if n}


def encode_times(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """float64 seconds since 1970, with NaN for an empty cell."""
    return read_times(_role_column(frame, "time", roles.time), roles.time_unit)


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


class RecordEncoder:
    """`encode_cells` for one flat record, without a frame's overhead. Absent keys are gaps."""

    def __init__(self, schema: Schema) -> None:
        numbered = list(enumerate(schema.features))
        self._n_features = len(numbered)
        self._clock = [(i, CLOCK[f.name]) for i, f in numbered if f.source == "clock"]
        self._fields: dict[str, tuple[int, Callable[[Any], float]]] = {
            fold(f.name): (i, VALUE_READERS[f.kind]) for i, f in numbered if f.source == "column"
        }
        if self._clock and schema.roles.time is not None:
            unit = schema.roles.time_unit
            # The time is parked in a spare slot behind the features.
            self._fields[fold(schema.roles.time)] = (-1, lambda value: read_time(value, unit))
        self._by_spelling: dict[str, tuple[int, Callable[[Any], float]] | None] = {}

    def __call__(self, record: Mapping[str, Any]) -> np.ndarray:
        """The record's (n_features,) float32 features."""
        values = [math.nan] * (self._n_features + 1)
        known = self._by_spelling
        for key, value in record.items():
            field = known[key] if key in known else self._look_up(key)
            if field is not None and value is not None:
                try:
                    values[field[0]] = field[1](value)
                except WrongTypeError as wanted:
                    raise RingfenceError(f"Field '{key}' must be {wanted}, or null.") from None
        time = values.pop()
        if not math.isnan(time):
            for index, part_of in self._clock:
                values[index] = part_of(time)
        return np.array(values, np.float32)

    def _look_up(self, key: str) -> tuple[int, Callable[[Any], float]] | None:
        field = self._fields.get(fold(str(key)))
        if len(self._by_spelling) < _SPELLINGS_REMEMBERED:
            self._by_spelling[key] = field
        return field
