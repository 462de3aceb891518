"""The model's part in a decision."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ringfence.data.encoding import RecordEncoder
from ringfence.data.roles import fold
from ringfence.decide.fields import absent
from ringfence.decide.points import CardScorer, Score
from ringfence.models.model import Assessment, Model
from ringfence.models.reasons import Reason


class ModelResult(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    probability: float
    risk: int
    reasons: list[Reason]
    missing: list[str]
    scorecard: Score | None  # None for any other kind of model


class ModelAsker:
    def __init__(self, model: Model) -> None:
        self._model, schema = model, model.schema
        self._encode = RecordEncoder(schema)
        self._score = model.card and CardScorer(model.card, schema, model.mapping)
        self._coded = [*schema.roles.gaps, *schema.roles.special]
        coded = set(map(fold, self._coded))
        self._plain = {
            index: feature.name
            for index, feature in enumerate(schema.features)
            if feature.source == "column" and fold(feature.name) not in coded
        }

    def __call__(
        self, records: Sequence[Mapping[str, Any]], histories: Sequence[np.ndarray | None]
    ) -> list[ModelResult]:
        rows = list(map(self._encode, records, histories))
        assessments = list(map(self._model.assess, rows, records))
        return list(map(self._result, records, rows, assessments))

    def _result(self, record: Mapping[str, Any], row: np.ndarray, found: Assessment) -> ModelResult:
        return ModelResult(
            version=self._model.version,
            probability=found.probability,
            risk=found.risk,
            reasons=found.reasons,
            missing=self._missing(record, row),
            scorecard=self._score(row) if self._score else None,
        )

    def _missing(self, record: Mapping[str, Any], row: np.ndarray) -> list[str]:
        """By the sender's names. A filled gap is no NaN, and a special code is one."""
        plain, mapping = self._plain, self._model.mapping
        missing = [plain[i] for i in np.isnan(row).nonzero()[0].tolist() if i in plain]
        missing += absent(record, self._coded)
        return list(map(mapping.own_name, missing)) if mapping else missing
