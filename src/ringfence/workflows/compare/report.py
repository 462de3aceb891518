"""report.json: the table's profile, every cell on the test rows, and the winner."""

from typing import Literal

import msgspec

from ringfence.data.preparation import FileSummary
from ringfence.learn.imbalance import Strategy
from ringfence.metrics import Figure
from ringfence.models.record import Goal
from ringfence.workflows.compare.options import Criterion

Verdict = Literal["first", "better", "worse", "noise"]


class Counts(msgspec.Struct, frozen=True):
    negatives: int
    positives: int


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    auc_pr: float
    auc_roc: float
    accuracy: float
    precision: float
    recall: float
    f1: float
    specificity: float
    false_positive_rate: float
    score: float  # F1 × (1 − FPR)
    cost: float | None  # the money in missed positives, and the reviews of all alerts
    caught: int
    false_alarms: int
    missed: int
    cleared: int


class Result(Metrics, frozen=True, kw_only=True):
    """A cell. Its own metrics are those of the test rows, at its tuned threshold."""

    model: str
    strategy: Strategy
    settings: dict[str, float]
    ran: str
    equivalent: str | None
    threshold: float  # of its calibrated probability
    at_half: Metrics  # where the model as fitted, with no correction, says 0.5 or more
    folds: int  # that it was validated on
    validation: Metrics
    intervals: dict[str, Figure | None]
    gap: Figure | None  # on the test rows, in what cells are ranked by, less the first cell's
    verdict: Verdict
    curve: list[tuple[float, float]]  # (recall, precision)
    seconds: float


class Finalist(msgspec.Struct, frozen=True, kw_only=True):
    """A cell on the out-of-fold scores of all folds."""

    model: str
    strategy: Strategy
    settings: dict[str, float]
    searched: bool
    validation: Metrics
    merit: Figure | None  # what cells are ranked by
    by_fold: list[float]
    gap: Figure | None
    verdict: Verdict


class Search(msgspec.Struct, frozen=True, kw_only=True):
    budget: float
    seconds: float
    tried: int
    finished: int


class Report(msgspec.Struct, frozen=True, kw_only=True):
    created: str
    label: str
    engine: str
    file: FileSummary
    features: list[str]
    gaps: dict[str, int]  # by feature
    split: str
    n_folds: int
    cross_validated: bool  # whether every cell was, or only the finalists
    rows: dict[str, Counts]  # training and validation in the first fold, and the test
    resampled: dict[str, Counts]  # those training rows after each strategy
    rank_by: Criterion
    goal: Goal
    review_cost: float
    money_at_stake: float | None  # in the test rows' positives
    results: list[Result]  # as their validation rows rank them, the best first
    finalists: list[Finalist]
    search: Search | None
    winner: Result  # best.model
    fits_reused: int
    notes: list[str]
