"""Words for a feature's bins. Banks send only counts, so a category's names come from elsewhere."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from ringfence.data.agreed.declarations import level_names
from ringfence.data.cells import as_text
from ringfence.data.columns import column
from ringfence.data.hashing import bucket_names
from ringfence.data.schema import Schema
from ringfence.learn.shift.findings import FeatureShift
from ringfence.workflows.intake import Intake

Values = dict[str, dict[int, str]]  # by feature: the value that each bucket stands for

_ROWS_READ = 20_000  # of each bank
_LONGEST_NAME = 40
_MOST_DAYS = 2_900_000


def values_declared(schema: Schema) -> Values:
    return {f.name: names for f, names in zip(schema.features, level_names(schema), strict=True)}


def values_seen(frames: Mapping[str, pl.DataFrame], intake: Intake) -> Values:
    """For a user who holds every file: each bucket's commonest value, where none is declared."""
    values = values_declared(intake.schema)
    samples = [
        intake.mappings[bank].apply(frame.gather_every(frame.height // _ROWS_READ + 1))
        for bank, frame in frames.items()
    ]
    for feature in intake.schema.features:
        if (feature.kind, feature.source) == ("category", "column") and not values[feature.name]:
            seen = pl.concat(as_text(column(sample, feature.name)) for sample in samples)
            values[feature.name] = {at: names[0] for at, names in bucket_names(seen).items()}
    return values


def bin_names(feature: FeatureShift, values: Mapping[int, str]) -> list[str]:
    if feature.buckets is not None:
        named = (values.get(bucket, f"bucket {bucket}") for bucket in feature.buckets)
        return ["missing", "other values", *(name[:_LONGEST_NAME] for name in named)]
    edges = [(_date if feature.kind == "date" else _number)(edge) for edge in feature.edges or ()]
    if not edges:
        return ["missing", "any value"]
    between = (f"{low} to under {high}" for low, high in pairwise(edges))
    return ["missing", f"under {edges[0]}", *between, f"{edges[-1]} or more"]


def _number(edge: float) -> str:
    if 0 < abs(edge) < 1e-29:  # the edge that parts zero from the numbers beside it
        return "just over 0" if edge > 0 else "just under 0"
    return f"{edge:,.0f}" if 1000 <= abs(edge) < 1e15 else f"{edge:.4g}"


def _date(edge: float) -> str:
    return str(np.datetime64(int(np.clip(np.ceil(edge), -_MOST_DAYS, _MOST_DAYS)), "D"))
