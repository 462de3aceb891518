"""report.json: the table's profile, every cell on the test rows, and the winner."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from ringfence.data.preparation import FileSummary
from ringfence.learn.imbalance import Strategy
from ringfence.metrics import Figure
from ringfence.models.record import Goal
from ringfence.workflows.compare.contest import Contest
from ringfence.workflows.compare.engine import Opened
from ringfence.workflows.compare.folds import Counted
from ringfence.workflows.compare.notes import FEWEST_TO_JUDGE, cautions
from ringfence.workflows.compare.options import Criterion, Options
from ringfence.workflows.compare.profile import count_gaps
from ringfence.workflows.compare.quality import RESAMPLES, Figures, Measured, Tuned, figures
from ringfence.workflows.compare.trials import Bench, Entry, Trained

Verdict = Literal["first", "better", "worse", "noise"]

_WITH_INTERVALS = ("auc_pr", "auc_roc", "precision", "recall", "f1", "score", "cost")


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


def build_report(bench: Bench, opened: Opened, contest: Contest) -> Report:
    options, layout, searched = bench.options, bench.layout, contest.searched
    training, validation = layout.folds[0]
    names = [feature.name for feature in opened.schema.features]
    gaps = zip(names, bench.engine.total(count_gaps).tolist(), strict=True)
    at_stake = Measured(bench.tally(contest.final.blend, layout.test)).money_at_stake
    return Report(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        label=str(options.roles.label),
        engine=bench.engine.name,
        file=opened.summary,
        features=names,
        gaps={name: count for name, count in gaps if count},
        split=options.split,
        n_folds=len(layout.folds),
        cross_validated=options.folds is not None,
        rows={
            "training": Counts(*training[1:]),
            "validation": Counts(*validation[1:]),
            "test": Counts(*layout.test[1:]),
        },
        resampled={name: _after(name, training) for name in options.strategies},
        rank_by=options.rank_by,
        goal=options.tuning.goal,
        review_cost=options.tuning.review_cost,
        money_at_stake=at_stake if options.roles.amount else None,
        results=_results(bench, [_on_equal_terms(entry) for entry in contest.cells]),
        finalists=_finalists(contest, options),
        search=searched
        and Search(
            budget=options.search,
            seconds=searched.seconds,
            tried=searched.tried,
            finished=len(searched.entries),
        ),
        winner=_results(bench, [_Tested(contest.winner, contest.final, contest.winner.tuned)])[0],
        fits_reused=sum(isinstance(value, Trained) for value in bench.store.reused),
        notes=[*opened.notes, *cautions(layout, options, searched)],
    )


class _Tested(NamedTuple):
    entry: Entry
    trained: Trained
    tuned: Tuned


def _on_equal_terms(entry: Entry) -> _Tested:
    """From the folds that every cell had. By time, the latest fold's model stands for them all."""
    common = replace(entry, trials=entry.trials[: entry.options.folds or 1])
    trained = common.trials[0].trained if entry.options.split == "time" else common.mean()
    return _Tested(entry, trained, common.tuned)


def _results(bench: Bench, models: list[_Tested]) -> list[Result]:
    options, cost = bench.options, bench.options.tuning.review_cost
    results: list[Result] = []
    for entry, trained, tuned in models:
        test = Measured(bench.tally(trained.blend, bench.layout.test), RESAMPLES)
        found = test.areas | test.at(tuned.cut, cost)
        if not results:
            first = found
        result = Result(
            **entry.cell._asdict(),
            **_values(found, options),
            **_against(first, found, options),
            ran=trained.ran,
            equivalent=trained.equivalent,
            threshold=tuned.threshold,
            folds=len(entry.trials),
            at_half=Metrics(**_values(test.areas | test.at(trained.correction, cost), options)),
            validation=Metrics(**_values(_validated(entry), options)),
            intervals={n: Figure.of(found[n]) for n in _WITH_INTERVALS if _known(n, options)},
            curve=test.curve(),
            seconds=round(trained.seconds, 2),
        )
        results.append(result)
    return results


def _finalists(contest: Contest, options: Options) -> list[Finalist]:
    found = [_validated(entry, RESAMPLES) for entry in contest.finalists]
    return [
        Finalist(
            **entry.cell._asdict(),
            **_against(found[0], its, options),
            searched=bool(contest.searched and entry in contest.searched.entries),
            validation=Metrics(**_values(its, options)),
            merit=Figure.of(its[options.rank_by]),
            by_fold=[
                figures(trial.validation, entry.tuned.cut, options.tuning)[options.rank_by].item()
                for trial in entry.trials
            ],
        )
        for entry, its in zip(contest.finalists, found, strict=True)
    ]


def _validated(entry: Entry, n_resamples: int = 0) -> Figures:
    return figures(entry.validation, entry.tuned.cut, entry.options.tuning, n_resamples)


def _against(first: Figures, other: Figures, options: Options) -> Mapping[str, Any]:
    """The gap between two models in each resample, and whether it is more than noise."""
    if other is first:
        return {"gap": None, "verdict": "first"}
    gap = Figure.of(other[options.rank_by] - first[options.rank_by])
    rarer = min(
        first["caught"][0] + first["missed"][0], first["false_alarms"][0] + first["cleared"][0]
    )
    if gap is None or gap.low <= 0 <= gap.high or rarer < FEWEST_TO_JUDGE:
        return {"gap": gap, "verdict": "noise"}
    better = gap.value < 0 if options.rank_by == "cost" else gap.value > 0
    return {"gap": gap, "verdict": "better" if better else "worse"}


def _known(name: str, options: Options) -> bool:
    return name != "cost" or options.roles.amount is not None


def _values(found: Figures, options: Options) -> dict[str, Any]:
    counts = ("caught", "false_alarms", "missed", "cleared")
    values = {name: (round if name in counts else float)(v[0]) for name, v in found.items()}
    return {name: value if _known(name, options) else None for name, value in values.items()}


def _after(strategy: Strategy, rows: Counted) -> Counts:
    steps = rows.recipe(strategy)
    counts = np.multiply(rows[1:], steps.factors) / steps.weights
    return Counts(*map(round, counts.tolist()))
