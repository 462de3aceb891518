"""The paper on imbalance with Spark, on the card data: `python -m benchmarks.papers.imbalance`.

Without `--full` it keeps every fraud and a tenth of the other rows, so figures are too high.
"""

import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import polars as pl

import ringfence
from benchmarks.common import CARD, COMMAND, read
from benchmarks.papers.tables import intervals, main
from ringfence.workflows.compare.grid import MODELS
from ringfence.workflows.compare.report import Metrics, Report

Lines = Iterator[Sequence[str]]

FIGURES = {
    "recall": "Recall",
    "precision": "Precision",
    "f1": "F1",
    "score": "F1 × (1 − FPR)",
    "auc_pr": "AUC-PR",
    "auc_roc": "AUC-ROC",
}
# In the order of FIGURES. The paper's second table gives no AUC-ROC.
PUBLISHED = {
    ("xgboost", "none"): (0.7363, 0.9571, 0.8323, 0.8323, 0.7750, 0.9657),
    ("gbt", "none"): (0.7692, 0.8974, 0.8284, 0.8283, 0.8101, 0.9736),
    ("gbt", "weights"): (0.7692, 0.8974, 0.8284, 0.8283, 0.8101, 0.9736),
    ("forest", "none"): (0.7473, 0.9189, 0.8242, 0.8242, 0.7715, 0.9836),
    ("xgboost", "smote"): (0.8132, 0.7629, 0.7872, 0.7869, 0.8274, 0.9812),
    ("logistic", "undersample"): (0.8791, 0.0705, 0.1306, 0.1282, 0.5230),
    ("forest", "hybrid"): (0.8242, 0.5769, 0.6787, 0.6781, 0.7501),
}
BEST_PUBLISHED = {
    "none": "xgboost",
    "weights": "gbt",
    "undersample": "logistic",
    "smote": "xgboost",
    "hybrid": "forest",
}


def counts(full: bool, seeds: range) -> Lines:
    report = _report(full, seeds[0])
    test = report.rows["test"]
    yield "", "Paper", "Ringfence"
    yield "Duplicates", "1,081", f"{report.file.duplicates:,}"
    yield "Rows", "283,726", f"{report.file.rows:,}"
    yield "Frauds", "473", f"{report.file.positives:,}"
    yield "Test rows", "56,555", f"{test.negatives + test.positives:,}"
    yield "Test frauds", "91", f"{test.positives:,}"


def table_1(full: bool, seeds: range) -> Lines:
    """The paper's five best cells, at 0.5. Its figure comes first, and ours is a mean."""
    yield "Model", "Strategy", *FIGURES.values()
    for cell in list(PUBLISHED)[:5]:
        yield *cell, *_beside(PUBLISHED[cell], _at_half(full, seeds, *cell))


def table_2(full: bool, seeds: range) -> Lines:
    """The best model under each strategy, at 0.5, chosen on the test rows as the paper does."""
    yield "Strategy", "Best model", *list(FIGURES.values())[:5]
    for strategy, theirs in BEST_PUBLISHED.items():
        found = {model: _at_half(full, seeds, model, strategy) for model in MODELS}
        scores = {model: fmean(m.score for m in by_seed) for model, by_seed in found.items()}
        ours = max(scores, key=scores.__getitem__)
        yield strategy, f"{theirs} / {ours}", *_beside(PUBLISHED[theirs, strategy], found[ours])[:5]


def winner(full: bool, seeds: range) -> Lines:
    """best.model on each split's test rows, at its tuned threshold."""
    yield "Seed", "Winner", *FIGURES.values()
    winners = [_report(full, seed).winner for seed in seeds]
    figures = [[getattr(best, name) for name in FIGURES] for best in winners]
    for seed, best, its in zip(seeds, winners, figures, strict=True):
        yield str(seed), f"{best.model}, {best.strategy}", *intervals([its])
    yield "Mean", "", *intervals(figures)


def speed(full: bool, seeds: range) -> Lines:
    """The whole command, once on each engine."""
    yield "Engine", "Seconds", "Times the embedded grid's"
    taken = []
    with TemporaryDirectory() as folder:
        _cards(full).write_parquet(file := Path(folder, "cards.parquet"))
        for name, engine in ("embedded", []), ("Spark, local[2]", ["--spark", "local[2]"]):
            options = ["--label", CARD.label, "--out", Path(folder, name), *engine]
            start = time.perf_counter()
            subprocess.run(
                [*COMMAND, "compare", file, *options], check=True, stdout=subprocess.PIPE
            )
            taken.append(time.perf_counter() - start)
            yield name, f"{taken[-1]:.0f}", f"{taken[-1] / taken[0]:.1f}"


def _cards(full: bool) -> pl.DataFrame:
    cards = read(CARD.file)
    kept = (pl.col(CARD.label).cast(pl.Int8) == 1) | (pl.int_range(pl.len()) % 10 == 0)
    return cards if full else cards.filter(kept)


@cache
def _report(full: bool, seed: int) -> Report:
    """`Time` is a feature like any other, as in the paper."""
    return ringfence.compare(_cards(full), label=CARD.label, amount="Amount", seed=seed).report


def _at_half(full: bool, seeds: range, model: str, strategy: str) -> list[Metrics]:
    results = (result for seed in seeds for result in _report(full, seed).results)
    return [r.at_half for r in results if (r.model, r.strategy) == (model, strategy)]


def _beside(published: Sequence[float], ours: Sequence[Metrics]) -> list[str]:
    means = (fmean(getattr(metrics, name) for metrics in ours) for name in FIGURES)
    return [f"{theirs:.3f} / {mean:.3f}" for theirs, mean in zip(published, means, strict=False)]


if __name__ == "__main__":
    main(counts, table_1, table_2, winner, speed)
