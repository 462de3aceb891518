"""A trained model, as users hold it."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import polars as pl

from ringfence.data.agreed.declarations import level_names
from ringfence.data.agreed.mapping import NO_MAPPING
from ringfence.data.agreed.mapping_file import MappingSource, read_mapping
from ringfence.data.columns import column, header
from ringfence.data.encoding import RecordEncoder, encode
from ringfence.data.formats.reading import as_frame, lone_row
from ringfence.data.graph.building import connect, connect_record
from ringfence.data.graph.edges import read_edges
from ringfence.data.graph.nodes import Neighbourhood
from ringfence.errors import RingfenceError
from ringfence.files import replacing
from ringfence.models import file
from ringfence.models.blend import probabilities
from ringfence.models.neighbours import neighbour_reasons
from ringfence.models.reasons import MOST_REASONS, Reason, reasons
from ringfence.models.risk import band, risk_score, to_risk, to_risks
from ringfence.models.scorecard.scoring import points_table

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pl.DataFrame | pd.DataFrame | str | PathLike[str]"
Edges: TypeAlias = "Table | Sequence[Table] | None"

_ACTIONS = [band(risk).action for risk in range(101)]
_ROWS_EXPLAINED_AT_ONCE = 16384


class Assessment(NamedTuple):
    probability: float
    risk: int
    reasons: list[Reason]


class _Encoded(NamedTuple):
    x: np.ndarray  # (n_features, n_rows)
    around: Neighbourhood | None


class Model:
    """Scores and explains tables: a Polars or pandas frame, or a file's path.

    Columns are found by name. `history` is a table of earlier rows, for a model that was trained
    with `time` and `account` or `counterparty`. `edges` are new edges, for one trained on a graph.
    """

    classes_ = np.array([0, 1])

    def __init__(self, contents: file.Contents) -> None:
        self._contents = contents
        self.schema = contents.schema
        self.record = contents.record
        self.threshold = contents.threshold
        self.blend = contents.blend
        self.card = contents.card
        self.mapping = contents.mapping or NO_MAPPING

    def __repr__(self) -> str:
        whose = f"{self.record.owner}'s own" if self.record.owner else "shared"
        return f"<Model {self.version}: {whose} {self.record.kind}, {self.record.protection.mode}>"

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The upload") -> "Model":
        return cls(file.from_bytes(data, name))

    def with_mapping(self, source: MappingSource) -> "Model":
        """The model for a bank's rows as they are. The mapping replaces any that it had.

        Only a bank's own model is saved with it.
        """
        if source is None:
            return self
        mapping = read_mapping(source, self.schema.roles).like(self.mapping)
        saved = mapping if mapping and self.record.confidential else None
        model = Model(msgspec.structs.replace(self._contents, mapping=saved))
        model.mapping = mapping
        return model

    def agreed(self, table: Table) -> pl.DataFrame:
        """The table in the terms of the agreed schema."""
        cells = (feature.name for feature in self.schema.features if feature.source == "column")
        return self.mapping.apply(as_frame(table), cells)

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

    def encode(
        self, table: Table, *, history: "Table | None" = None, edges: Edges = None
    ) -> np.ndarray:
        """The (n_rows, n_features) numbers that the model reads, and an exported one too."""
        return self._features(table, history, edges).x.T

    def predict_proba(
        self, table: Table, *, history: "Table | None" = None, edges: Edges = None
    ) -> np.ndarray:
        """(n_rows, 2) probabilities as in scikit-learn: the second is that of fraud or default."""
        positive = self._probabilities(table, history, edges)
        return np.array((1 - positive, positive)).T

    def predict(
        self, table: Table, *, history: "Table | None" = None, edges: Edges = None
    ) -> np.ndarray:
        """1 for the rows at or above the tuned threshold, else 0."""
        return (self._probabilities(table, history, edges) >= self.threshold).astype(np.int64)

    def probability(self, record: Mapping[str, Any]) -> float:
        """The quickest way to score one row. An absent key counts as a gap."""
        record = self.mapping.apply_record(record)
        features = self._encode_record(record)
        return self._probability(features, self._connect(record, features))

    def score_table(
        self,
        table: Table,
        *,
        history: "Table | None" = None,
        edges: Edges = None,
        with_reasons: bool = False,
    ) -> pl.DataFrame:
        """One row for each of the table's: its id if it has one, probability, risk and action."""
        frame = as_frame(table)
        encoded = self._features(frame, history, read_edges(edges, self._with_edges(table)))
        return self.score_encoded(frame, *encoded, with_reasons=with_reasons)

    def score_encoded(
        self,
        frame: pl.DataFrame,
        x: np.ndarray,
        around: Neighbourhood | None = None,
        *,
        with_reasons: bool = False,
    ) -> pl.DataFrame:
        """`score_table` for a frame whose (n_features, n_rows) features are worked out already."""
        encoded = _Encoded(x, around)
        positive = probabilities(self.blend.margins(*encoded))
        risks = to_risks(risk_score(positive, self.threshold))
        scores = pl.DataFrame(
            {"probability": positive, "risk": risks, "action": pl.Series(_ACTIONS).gather(risks)}
        )
        if self.card is not None:
            scores = scores.hstack(
                points_table(self.card, self.schema, encoded.x, itemised=with_reasons)
            )
        if with_reasons:
            texts = ["; ".join(reason.text for reason in row) for row in self._reasons(encoded)]
            scores = scores.with_columns(reasons=pl.Series(texts, dtype=pl.String))
        if (name := self.mapping.own_name(self.schema.roles.id or "")) and name in header(frame):
            unused = f"input_{name}" if name in scores.columns else name
            scores.insert_column(0, column(frame, name).alias(unused))
        return scores

    def effects(
        self, table: Table, *, history: "Table | None" = None, edges: Edges = None
    ) -> np.ndarray:
        """(n_rows, n_features) Shapley values, in log-odds."""
        return self.blend.effects(*self._features(table, history, edges))

    def reasons(
        self, table: Table, *, history: "Table | None" = None, edges: Edges = None
    ) -> list[list[Reason]]:
        """Each row's main reasons, the strongest first."""
        return self._reasons(self._features(table, history, edges))

    def assess(self, features: np.ndarray, record: Mapping[str, Any] | None = None) -> Assessment:
        """Score and explain one encoded row. Its `record` places it in the model's graph."""
        features = self._checked(features)
        around = None if record is None else self._connect(record, features)
        probability = self._probability(features, around)
        return Assessment(
            probability,
            to_risk(risk_score(probability, self.threshold)),
            self._block_reasons(features[:, None], around)[0],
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
    def _levels(self) -> list[dict[int, str]]:
        return level_names(self.schema)

    @cached_property
    def _cells_needed(self) -> set[str] | None:
        """None if a row's features take more than its own cells."""
        plain = all(feature.source == "column" for feature in self.schema.features)
        return set(self.feature_names) if plain else None

    def _connect(self, record: Mapping[str, Any], features: np.ndarray) -> Neighbourhood | None:
        return connect_record(record, features, self.schema, self._contents.graph)

    def _with_edges(self, table: Table) -> "Table | None":
        """A `.mat` file brings edges of its own, which count if the model reads any."""
        return table if self.schema.relations and self.schema.relations.edges else None

    def _features(self, table: Table, history: "Table | None", edges: Edges) -> _Encoded:
        if self._cells_needed is not None and edges is None and (row := lone_row(table)):
            # A table's machinery costs ten times the scoring. It still judges any doubtful row.
            with suppress(RingfenceError):
                if self._cells_needed <= (record := self.mapping.apply_record(row)).keys():
                    return _Encoded(self._encode_record(record)[:, None], None)
        frame = self.agreed(table)
        earlier = None if history is None else self.mapping.apply(as_frame(history))
        x, known = encode(frame, self.schema, earlier), self._contents.graph
        added = read_edges(edges, self._with_edges(table))
        return _Encoded(x, connect(frame, x, self.schema, added, known=known))

    def _probabilities(self, table: Table, history: "Table | None", edges: Edges) -> np.ndarray:
        x, around = self._features(table, history, edges)
        if x.shape[1] == 1:
            return np.array([self._probability(x[:, 0], around)])
        return probabilities(self.blend.margins(x, around))

    def _probability(self, row: np.ndarray, around: Neighbourhood | None) -> float:
        # NumPy's exp, as in a batch: Python's may differ from it in the last bit.
        return 1 / (1 + float(np.exp(-max(self.blend.margin(row, around), -700.0))))

    def _reasons(self, encoded: _Encoded) -> list[list[Reason]]:
        (x, around), found = encoded, []
        for first in range(0, x.shape[1], _ROWS_EXPLAINED_AT_ONCE):
            rows = slice(first, first + _ROWS_EXPLAINED_AT_ONCE)
            block = np.ascontiguousarray(x[:, rows])
            found += self._block_reasons(block, around and around.take(rows))
        return found

    def _block_reasons(self, x: np.ndarray, around: Neighbourhood | None) -> list[list[Reason]]:
        effects, features = self.blend.effects(x, around), self.schema.features
        found = [reasons(features, self._levels, x[:, row], own) for row, own in enumerate(effects)]
        if around is not None and (relations := self.schema.relations):
            for row, own in enumerate(found):  # the strongest relation always has a place
                linked = neighbour_reasons(self.blend, relations, x, around, row)[:1]
                own[MOST_REASONS - len(linked) :] = linked
                own.sort(key=lambda reason: -abs(reason.effect))
        return found


def load(path: str | PathLike[str]) -> Model:
    """Read a model file. It is checked first, and nothing in it is ever run."""
    return Model.from_bytes(file.read_bytes(Path(path)), str(path))
