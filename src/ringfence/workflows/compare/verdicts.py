"""Testing the cells and the winner, once all is chosen. Only here are test rows scored."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from ringfence.learn.imbalance import Strategy
from ringfence.metrics import Figure
from ringfence.workflows.compare.contest import Contest
from ringfence.workflows.compare.engine import Opened
from ringfence.workflows.compare.folds import Counted
from ringfence.workflows.compare.notes import cautions, is_mostly_luck
from ringfence.workflows.compare.options import Options
from ringfence.workflows.compare.profile import count_gaps
from ringfence.workflows.compare.quality import RESAMPLES, Figures, Measured, Tuned, figures
from ringfence.workflows.compare.report import Counts, Finalist, Metrics, Report, Result, Search
from ringfence.workflows.compare.tally import Tally
from ringfence.workflows.compare.trials import Bench, Entry, Trained

_WITH_INTERVALS = ("auc_pr", "auc_roc", "precision", "recall", "f1", "score", "cost")


def build_report(bench: Bench, opened: Opened, contest: Contest) -> Report:
    options, layout, searched = bench.options, bench.layout, contest.searched
    training, validation = layout.folds[0]
    names = [feature.name for feature in opened.schema.features]
    gaps = zip(names, bench.engine.total(count_gaps).tolist(), strict=True)
    tested = bench.tally(contest.final.blend, layout.test)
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
        money_at_stake=Measured(tested).money_at_stake if options.roles.amount else None,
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
        notes=[*opened.notes, *cautions(layout, tested, options, searched)],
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
        tally = bench.tally(trained.blend, bench.layout.test)
        test = Measured(tally, RESAMPLES)
        found = test.areas | test.at(tuned.cut, cost)
        if not results:
            first = found
        result = Result(
            **entry.cell._asdict(),
            **_values(found, options),
            **_against(first, found, tally, options),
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
            **_against(found[0], its, entry.validation, options),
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


def _against(first: Figures, other: Figures, rows: Tally, options: Options) -> Mapping[str, Any]:
    """The gap between two models in each resample, and whether it is more than noise."""
    if other is first:
        return {"gap": None, "verdict": "first"}
    gap = Figure.of(other[options.rank_by] - first[options.rank_by])
    if gap is None or gap.low <= 0 <= gap.high or is_mostly_luck(rows):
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
