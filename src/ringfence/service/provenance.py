"""How the served model was made: its banks, its rounds and the privacy that they spent."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from ringfence.models.model import Model
from ringfence.service.store.artifacts import Convergence


class TrainingRun(msgspec.Struct, frozen=True, kw_only=True):
    """One federated run of the demo. Areas are AUC-PR on accounts that no model trains on."""

    number: int
    at: datetime
    rows: int
    epsilon: float
    shared: float | None
    blended: float | None  # the largest bank's own blend of the shared model
    incumbent: float | None  # the model that was live
    published: str | None  # the version that was swapped in


class Consortium(msgspec.Struct, kw_only=True):
    """The demo's simulated banks, which go on training."""

    cap: float
    labels_a_round: int
    new_labels: int = 0
    state: Literal["training", "waiting", "spent", "failed"] = "training"
    spent: dict[str, float] = {}  # ε by bank, from the ledger
    runs: list[TrainingRun] = []


class _Report(msgspec.Struct):
    """As much of report.json as is needed here."""

    versions: list[str]
    convergence: Convergence


def convergence_beside(path: Path, model: Model) -> Convergence | None:
    """From the report next to the model's file, if it tells of the run that made the model."""
    try:
        report = msgspec.json.decode(path.with_name("report.json").read_bytes(), type=_Report)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None
    return report.convergence if model.version in report.versions else None
