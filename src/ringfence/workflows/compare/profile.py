"""What a comparison learns about the table before it fits anything, as sums over partitions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ringfence.bank.pooled import Pooled
from ringfence.data.hashing import row_keys
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.learn.neural.design import agree_on_inputs
from ringfence.learn.sampling import multiplier
from ringfence.learn.training import Training
from ringfence.models.neural.inputs import Inputs
from ringfence.workflows.compare.engine import Engine
from ringfence.workflows.compare.split import Selection

_ROWS_SAMPLED = 50_000
_CELLS_SAMPLED = 2_000_000


@dataclass(frozen=True)
class Sample:
    """The rows with the lowest hashes. They are the same however the table is partitioned."""

    rows: Rows
    most: int

    @classmethod
    def of(cls, rows: Rows, among: np.ndarray, most: int) -> "Sample":
        order = np.argsort(rows.keys[among] * multiplier(0, "sample"))
        return cls(rows.take(among[order[:most]]), most)

    def __add__(self, other: "Sample") -> "Sample":
        rows = Rows.join([self.rows, other.rows])
        return Sample.of(rows, np.arange(len(rows)), self.most)


def count_gaps(rows: Rows) -> np.ndarray:
    return np.array([np.count_nonzero(np.isnan(feature)) for feature in rows.features])


def count_labels(selection: Selection, rows: Rows) -> np.ndarray:
    return np.bincount(rows.labels[selection.mask(rows)], minlength=2)


def fingerprint(rows: Rows) -> int:
    """It changes with anything that a fit or a score reads, and not with the order of rows."""
    extras = [rows.keys, rows.units, rows.labels.astype(np.uint64)]
    if rows.amounts is not None:
        extras.append(rows.amounts.view(np.uint32).astype(np.uint64))
    halves = row_keys(rows.features, np.arange(len(rows.features)), extras).view(np.uint32)
    return (int(halves[::2].sum(dtype=np.uint64)) << 64) + int(halves[1::2].sum(dtype=np.uint64))


def sample_without_features(labels: tuple[int, ...], rows: Rows) -> Sample:
    bare = replace(rows, features=rows.features[:0])
    return Sample.of(bare, np.flatnonzero(np.isin(rows.labels, labels)), _ROWS_SAMPLED)


def learn_inputs(engine: Engine, schema: Schema, selection: Selection) -> Inputs:
    """Scales and common categories, from a sample of the selected rows. No label is read."""
    most = min(_ROWS_SAMPLED, max(_CELLS_SAMPLED // len(schema.features), 1000))
    sample = engine.total(partial(_sample_of, selection, most))
    return agree_on_inputs(Training(federation=Pooled.exact(sample.rows, schema)))


def _sample_of(selection: Selection, most: int, rows: Rows) -> Sample:
    return Sample.of(rows, np.flatnonzero(selection.mask(rows)), most)
