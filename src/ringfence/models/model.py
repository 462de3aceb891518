"""A trained model, as users hold it."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from ringfence.data.columns import column, header
from ringfence.data.encoding import RecordEncoder, encode
from ringfence.data.reading import as_frame, lone_row
from ringfence.errors import RingfenceError
from ringfence.files import replacing
from ringfence.models import file
from ringfence.models.blend import probabilities
from ringfence.models.reasons import Reason, reasons
from ringfence.models.risk import band, risk_score, to_risk, to_risks

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pl.DataFrame | pd.DataFrame | str | PathLike[str]"

_ACTIONS = [band(risk).action for risk in range(101)]
_ROWS_EXPLAINED_AT_ONCE = 16384


class Assessment(NamedTuple):
    probability: float
    risk: int
    reasons: list[Reason]


class Model:
    """Scores and explains tables: a Polars or pandas frame, or a file's path.

    Columns are found by name. `history` is a table of earlier rows, for a model that was trained
    with `time` and `account` or `counterparty`.
    """

    classes_ = np.array([0, 1])

    def __init__(self, contents: file.Contents) -> None:
        self._contents = contents
        self.schema = contents.schema
        self.record = contents.record
        self.threshold = contents.threshold
        self.blend = contents.blend

    def __repr__(self) -> str:
        whose = f"{self.record.owner}'s own" if self.record.owner else "shared"
        return f"<Model {self.version}: {whose} {self.record.kind}, {self.record.protection.mode}>"

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The upload") -> "Model":
        return cls(file.from_bytes(data, name))

    def to_bytes(self) -> bytes:
        return file.to_bytes(self._contents)

    def save(self, path: str | PathLike[str]) -> None:
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(self.to_bytes())

    @cached_property
    def version(self) -> str:
        """A short hash of everything in the model."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.schema.features]

    def encode(self, table: Table, *, history: "Table | None" = None) -> np.ndarray:
        """The (n_rows, n_features) numbers that the model reads, and an exported one too."""
        return self._features(table, history).T

    def predict_proba(self, table: Table, *, history: "Table | None" = None) -> np.ndarray:
        """(n_rows, 2) probabilities as in scikit-learn: the second is that of fraud or default."""
        positive = self._probabilities(table, history)
        return np.array((1 - positive, positive)).T

    def predict(self, table: Table, *, history: "Table | None" = None) -> np.ndarray:
        """1 for the rows at or above the tuned threshold, else 0."""
        return (self._probabilities(table, history) >= self.threshold).astype(np.int64)

    def probability(self, record: Mapping[str, Any]) -> float:
        """The quickest way to score one row. An absent key counts as a gap."""
        return self._probability(self._encode_record(record))

    def score_table(
        self, table: Table, *, history: "Table | None" = None, with_reasons: bool = False
    ) -> pl.DataFrame:
        """One row for each of the table's: its id if it has one, probability, risk and action."""
        frame = as_frame(table)
        x = self._features(frame, history)
        positive = probabilities(self.blend.margins(x))
        risks = to_risks(risk_score(positive, self.threshold))
        scores = pl.DataFrame(
            {"probability": positive, "risk": risks, "action": pl.Series(_ACTIONS).gather(risks)}
        )
        if with_reasons:
            texts = ["; ".join(reason.text for reason in row) for row in self._reasons(x)]
            scores = scores.with_columns(reasons=pl.Series(texts, dtype=pl.String))
        if (name := self.schema.roles.id) is not None and name in header(frame):
            unused = f"input_{name}" if name in scores.columns else name
            scores.insert_column(0, column(frame, name).alias(unused))
        return scores

    def effects(self, table: Table, *, history: "Table | None" = None) -> np.ndarray:
        """(n_rows, n_features) Shapley values, in log-odds."""
        return self.blend.effects(self._features(table, history))

    def reasons(self, table: Table, *, history: "Table | None" = None) -> list[list[Reason]]:
        """Each row's main reasons, the strongest first."""
        return self._reasons(self._features(table, history))

    def assess(self, features: np.ndarray) -> Assessment:
        """Score and explain one encoded row."""
        features = self._checked(features)
        probability = self._probability(features)
        effects = self.blend.effects(features[:, None])[0]
        return Assessment(
            probability,
            to_risk(risk_score(probability, self.threshold)),
            reasons(self.schema.features, features, effects),
        )

    def _checked(self, features: np.ndarray) -> np.ndarray:
        if features.shape != (len(self.schema.features),):
            raise RingfenceError(
                f"The model reads {len(self.schema.features)} features, not {features.shape}. "
                "Encode the row with this model's schema."
            )
        return np.ascontiguousarray(features, np.float32)

    @cached_property
    def _encode_record(self) -> RecordEncoder:
        return RecordEncoder(self.schema)

    @cached_property
    def _cells_needed(self) -> set[str] | None:
        """None if a row's features take more than its own cells."""
        plain = all(feature.source == "column" for feature in self.schema.features)
        return set(self.feature_names) if plain else None

    def _features(self, table: Table, history: "Table | None") -> np.ndarray:
        if self._cells_needed is not None and (row := lone_row(table)) is not None:
            # A table's machinery costs ten times the scoring. It still judges any doubtful row.
            with suppress(RingfenceError):
                if self._cells_needed <= row.keys():
                    return self._encode_record(row)[:, None]
        earlier = None if history is None else as_frame(history)
        return encode(as_frame(table), self.schema, earlier)

    def _probabilities(self, table: Table, history: "Table | None") -> np.ndarray:
        x = self._features(table, history)
        if x.shape[1] == 1:
            return np.array([self._probability(x[:, 0])])
        return probabilities(self.blend.margins(x))

    def _probability(self, row: np.ndarray) -> float:
        # NumPy's exp, as in a batch: Python's may differ from it in the last bit.
        return 1 / (1 + float(np.exp(-max(self.blend.margin(row), -700.0))))

    def _reasons(self, x: np.ndarray) -> list[list[Reason]]:
        found = []
        for first in range(0, x.shape[1], _ROWS_EXPLAINED_AT_ONCE):
            block = np.ascontiguousarray(x[:, first : first + _ROWS_EXPLAINED_AT_ONCE])
            rows = zip(block.T, self.blend.effects(block), strict=True)
            found += [reasons(self.schema.features, row, effects) for row, effects in rows]
        return found


def load(path: str | PathLike[str]) -> Model:
    """Read a model file. It is checked first, and nothing in it is ever run."""
    return Model.from_bytes(file.read_bytes(Path(path)), str(path))
