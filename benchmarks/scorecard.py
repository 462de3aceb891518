"""The scorecard beside OptBinning's: `python -m benchmarks.scorecard`."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import ringfence
from benchmarks.common import CREDIT, TAIWAN, Lines, dealt, main, read, seconds

SEEDS = range(5)
N_BANKS = 4
LABEL = "bad"


def _german() -> pl.DataFrame:
    frame = read("german.data")
    return frame.with_columns(frame[frame.columns[-1]] == 2)


# Each table, and its label. Ids, free text and the date of issue are left out.
TABLES: dict[str, tuple[Callable[[], pl.DataFrame], str]] = {
    "Give Me Some Credit": (lambda: read(CREDIT.file).drop(CREDIT.ignored), CREDIT.label),
    "Taiwan": (lambda: read(TAIWAN.file).drop(TAIWAN.ignored), TAIWAN.label),
    "Lending Club": (
        lambda: read("lending_club.parquet").drop("id", "emp_title", "issue_d"),
        "loan_status",
    ),
    "German": (_german, "column21"),
}


def splits(name: str, seeds: range = SEEDS) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Duplicates dropped, then stratified 80/20. Both sides get numbers as numbers."""
    load, label = TABLES[name]
    frame = load().rename({label: LABEL}).unique(maintain_order=True)
    frame = pl.DataFrame([_typed(cells) for cells in frame])
    for seed in seeds:
        rows = np.arange(frame.height)
        train, test = train_test_split(
            rows, test_size=0.2, stratify=frame[LABEL], random_state=seed
        )
        yield frame[train], frame[test]


def _typed(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers if numbers.count() > 0 and numbers.count() == cells.count() else cells


def ours(
    train: pl.DataFrame, *, monotone: bool, n_banks: int = 1, exact: bool = True
) -> ringfence.Run:
    settings = {"monotone": "all"} if monotone else {}
    banks = dealt(train, n_banks)
    return ringfence.train(
        banks, label=LABEL, model="scorecard", settings=settings, exact=exact, compare=False
    )


def theirs(train: pd.DataFrame, *, monotone: bool) -> Scorecard:
    """Its defaults, which let a number rise, fall, peak or dip, or else only rise or fall.

    Where a column has hundreds of values, the rare ones are pooled, or it would fit their noise.
    """
    x = train.drop(columns=LABEL)
    numbers = list(x.select_dtypes("number"))
    trends = {name: {"monotonic_trend": "auto_asc_desc"} for name in numbers if monotone}
    categories = [name for name in x if name not in numbers]
    pooled = {name: {"cat_cutoff": 0.01} for name in categories if x[name].nunique() > 100}
    bins = BinningProcess(
        list(x), categorical_variables=categories, binning_fit_params=trends | pooled
    )
    card = Scorecard(
        bins,
        LogisticRegression(max_iter=1000),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    )
    return card.fit(x, train[LABEL].astype(int), metric_missing="empirical")


def _pandas(frame: pl.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({cells.name: cells.to_numpy() for cells in frame})


def _auc(model: "ringfence.Model | Scorecard | None", test: pl.DataFrame) -> float:
    rows = _pandas(test) if isinstance(model, Scorecard) else test
    assert model is not None
    return float(roc_auc_score(test[LABEL], model.predict_proba(rows)[:, 1]))


def quality() -> Lines:
    """Mean test AUC. OptBinning has the pooled rows, and Ringfence the same rows at four banks."""
    for name, monotone in product(TABLES, (False, True)):
        found = []
        for train, test in splits(name):
            exact, private = (
                ours(train, monotone=monotone, n_banks=N_BANKS, exact=e) for e in (True, False)
            )
            models = [theirs(_pandas(train), monotone=monotone), exact.shared, private.shared]
            own = np.mean([_auc(model, test) for model in private.models.values()])
            found.append([*(_auc(model, test) for model in models), own])
        figures = "OptBinning {:.4f}, exact {:.4f}, private {:.4f}, banks' own private {:.4f}"
        yield f"{name}, {'monotone' if monotone else 'free'}", figures.format(*np.mean(found, 0))


def speed() -> Lines:
    """From a frame in memory to a card, on the pooled rows."""
    for name, monotone in product(TABLES, (False, True)):
        train, _ = next(splits(name))
        fits = (
            partial(ours, train, monotone=monotone),
            partial(theirs, _pandas(train), monotone=monotone),
        )
        own, peer = seconds(*fits, turns=1)
        what = f"{name}, {'monotone' if monotone else 'free'}"
        yield what, f"{own:.2f} s, OptBinning {peer:.2f} s: {peer / own:.1f} times as fast"


if __name__ == "__main__":
    main(quality, speed)
