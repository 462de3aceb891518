"""The command that compares models on one table."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import ringfence
from ringfence.cli import options as o

if TYPE_CHECKING:
    from ringfence.workflows.compare.report import Report

commands = typer.Typer()


@commands.command(epilog="Example: ringfence compare cards.csv --label Class --out grid")
def compare(
    # Text, as a Path would fold the two slashes of s3a://bucket into one.
    source: Annotated[
        str, Argument(help="A table. With --spark, any path that Spark reads.", metavar="FILE")
    ],
    out: o.OutFolder,
    label: o.Label = None,
    models: Annotated[
        o.Text, Option(help="Some of logistic, forest, gbt, mlp and xgboost.", metavar="A,B")
    ] = None,
    strategies: Annotated[
        o.Text, Option(help="Some of none, weights, undersample, smote and hybrid.", metavar="A,B")
    ] = None,
    split: Annotated[
        o.Text, Option(help="random or time.  [default: time with --time]", metavar="HOW")
    ] = None,
    test: Annotated[float, Option(help="The share of rows kept apart for testing.")] = 0.2,
    folds: Annotated[
        int | None, Option(help="Cross-validate every cell, not only the leaders.", metavar="K")
    ] = None,
    rank_by: Annotated[
        o.Text, Option(help="auc_pr, cost, or score, which is F1 × (1 − FPR).", metavar="WHAT")
    ] = None,
    search: Annotated[
        o.Text, Option(help="Search the leaders' settings for so long, as in 5m.", metavar="TIME")
    ] = None,
    tune: Annotated[
        str, Option(help="What the threshold is for: f1, alerts or money.", metavar="GOAL")
    ] = "f1",
    alert_budget: o.AlertBudget = 0.01,
    review_cost: Annotated[float, Option(help="The cost of one alert, with --amount.")] = 5.0,
    spark: Annotated[
        o.Text,
        Option(help="Run on Spark, as in 'local[*]' or spark://host:7077.", metavar="MASTER"),
    ] = None,
    seed: Annotated[int, Option(help="Fixes the split, the resampling and the models.")] = 0,
    config: o.Config = None,
    mapping: o.Mapping = None,
    positive: o.Positive = None,
    ignore: o.Ignore = None,
    id: o.Id = None,
    time: o.Time = None,
    amount: o.Amount = None,
    account: Annotated[
        o.Text, Option(help="Each row's account. A random split keeps it whole.", metavar="COL")
    ] = None,
    counterparty: o.Counterparty = None,
    label_delay: o.LabelDelay = None,
    duplicates: o.Duplicates = None,
) -> None:
    """Compare five models under five strategies for a rare label, and save the best.

    If it is interrupted, run it again: it goes on where it stopped.
    """
    options: dict[str, Any] = dict(locals())
    # Read when OpenMP loads. By default its threads spin so long that they crawl on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    from ringfence.cli import display

    with display.progress_bars() as progress:
        comparison = ringfence.compare(**options, progress=progress)
    _show(comparison.report, out)


def _show(report: "Report", out: Path) -> None:
    from ringfence.cli.display import print_table
    from ringfence.workflows.compare.page import CRITERIA, number, title
    from ringfence.workflows.compare.run import MODEL_NAME
    from ringfence.workflows.report_page import interval

    file, winner = report.file, report.winner
    print(
        f"{file.rows:,} rows, {file.positives:,} positive, {file.duplicates:,} duplicates dropped."
    )
    titles = {"precision": "Precision", "recall": "Recall", "f1": "F1", "auc_pr": "AUC-PR"}
    titles[report.rank_by] = CRITERIA[report.rank_by]  # the gap is in this
    print_table(
        ("Model", "Strategy", *titles.values(), "Gap"),
        (
            (r.model, r.strategy, *(number(getattr(r, name), name) for name in titles), r.verdict)
            for r in report.results
        ),
    )
    print(f"Ranked by {CRITERIA[report.rank_by]} on validation rows. Figures are of the test rows.")
    if report.fits_reused:
        print(f"{report.fits_reused} fits came from an earlier run on the same rows.")
    print(f"Best: {title(winner)}, blocking from probability {winner.threshold:.3g}.")
    cost = "" if winner.cost is None else f", cost {winner.cost:,.0f}"
    print(
        f"As saved: AUC-PR {winner.auc_pr:.3f} ({interval(winner.intervals['auc_pr'])}), "
        f"F1 × (1 − FPR) {winner.score:.3f}{cost}."
    )
    for note in report.notes:
        print(f"Note: {note}")
    print(f"Model: {out / MODEL_NAME}\nReport: {out / 'report.html'}")
