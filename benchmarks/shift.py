"""The shift test on random splits, on planted shifts, and at the credit-risk paper's size."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.stats import chi2_contingency
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ringfence
from benchmarks.common import CREDIT, TAIWAN, Lines, main, read, seconds, written
from ringfence.workflows.shift.report import ShiftReport

SEEDS = range(3)
MODES = {"exact": True, "private": False}
PAPER_ROWS, PAPER_COLUMNS = 590_000, 103
SECOND_BANKS = (None, 2000, 500)  # its rows, or else half of them


class Case(NamedTuple):
    name: str
    file: str
    roles: dict[str, Any]
    numbers: tuple[str, str, str]  # to shift in mean, in spread and in gaps
    category: str

    def banks(self, seed: int, n_second: int | None) -> list[pl.DataFrame]:
        frame = read(self.file).sample(fraction=1, shuffle=True, seed=seed)
        n_second = n_second or frame.height // 2
        return [frame[n_second:], frame[:n_second]]


CASES = (
    Case("Taiwan", TAIWAN.file, TAIWAN.roles, ("AGE", "LIMIT_BAL", "BILL_AMT1"), "EDUCATION"),
    Case(
        "Give Me Some Credit",
        CREDIT.file,
        CREDIT.roles,
        ("age", "NumberOfOpenCreditLinesAndLoans", "DebtRatio"),
        "NumberOfDependents",
    ),
    Case(
        "Lending Club",
        "lending_club.parquet",
        {"label": "loan_status", "id": "id"},
        ("all_util", "bc_util", "annual_inc"),
        "purpose",
    ),
)


def plantings(case: Case, bank: pl.DataFrame, seed: int) -> dict[str, list[pl.Series]]:
    """By kind of shift, the columns that take the place of the bank's own."""
    mean, spread, gaps = (bank[name].cast(pl.Float64) for name in case.numbers)
    most = pl.Series(np.random.default_rng(seed).random(bank.height) < 0.8)
    values = bank[case.category]
    third = values.drop_nulls().value_counts().sort("count", case.category)[-3, 0]
    return {
        "mean": [mean + 1.5 * np.nanstd(mean.to_numpy())],
        "spread": [(spread - spread.median()) * 6 + spread.median()],
        "mix": [values.clone().scatter(most.arg_true(), third)],
        "gaps": [gaps.set(most, None)],
    }


def _test(case: Case, banks: list[pl.DataFrame], seed: int, *, exact: bool) -> ShiftReport:
    return ringfence.shift(
        dict(zip("ab", banks, strict=True)), exact=exact, seed=seed, **case.roles
    )


def _settings() -> Iterator[tuple[str, int | None, bool]]:
    for n_second in SECOND_BANKS:
        size = f"{n_second:,} rows beside the rest" if n_second else "halves"
        for mode, exact in MODES.items():
            yield f"{size}, {mode}", n_second, exact


def _range(values: list[float]) -> str:
    return f"{min(values):.3f} to {max(values):.3f}"


def random() -> Lines:
    for setting, n_second, exact in _settings():
        found = [
            _test(case, case.banks(seed, n_second), seed, exact=exact)
            for case in CASES
            for seed in SEEDS
        ]
        within = sum(abs(report.auc_before - 0.5) <= 0.03 for report in found)
        yield (
            setting,
            f"AUC {_range([report.auc_before for report in found])}, {within} of {len(found)} "
            f"within 0.03 of 0.5; {sum(len(report.dropped) for report in found)} columns dropped",
        )


def _planted_runs(n_second: int | None, *, exact: bool) -> Iterator[tuple[set[str], ShiftReport]]:
    for case in CASES:
        for seed in SEEDS:
            first, second = case.banks(seed, n_second)
            kinds = plantings(case, second, seed)
            # Each seed takes two kinds by themselves, and all four at once.
            alone = [list(kinds.values())[(2 * seed + k) % len(kinds)] for k in range(2)]
            for columns in (*alone, [column for kind in kinds.values() for column in kind]):
                banks = [first, second.with_columns(columns)]
                yield {column.name for column in columns}, _test(case, banks, seed, exact=exact)


def planted() -> Lines:
    for setting, n_second, exact in _settings():
        runs = list(_planted_runs(n_second, exact=exact))
        others = [len(set(report.dropped) - names) for names, report in runs]
        met = sum(
            report.auc_before > 0.8 and report.auc_after < 0.55 and n_others <= 1
            for (_, report), n_others in zip(runs, others, strict=True)
        )
        yield (
            setting,
            f"AUC {_range([report.auc_before for _, report in runs])} before, "
            f"{_range([report.auc_after for _, report in runs])} after; planted columns missed: "
            f"{sum(len(names - set(report.dropped)) for names, report in runs)}, others dropped: "
            f"{sum(others)}; {met} of {len(runs)} runs meet the target",
        )


def pooled_auc(banks: list[np.ndarray]) -> float:
    """The paper's way: scikit-learn's logistic regression on both banks' rows in one place."""
    which = np.repeat([0, 1], [len(bank) for bank in banks])
    x, x_test, y, y_test = train_test_split(np.vstack(banks), which, test_size=0.5, random_state=0)
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()).fit(x, y)
    return float(roc_auc_score(y_test, model.decision_function(x_test)))


def pooled_test(files: list[str], n_dropped: int) -> tuple[float, float]:
    """Test, rank by chi-square over deciles, drop as many as it is told to, and test again."""
    banks = [pl.read_parquet(file).drop("default").to_numpy() for file in files]
    statistics = []
    for columns in zip(*(bank.T for bank in banks), strict=True):
        edges = np.nanquantile(np.concatenate(columns)[::5], np.arange(1, 10) / 10)
        table = [np.bincount(np.searchsorted(edges, c), minlength=10) for c in columns]
        statistics.append(chi2_contingency(table).statistic)
    kept = np.argsort(statistics)[:-n_dropped]
    return pooled_auc(banks), pooled_auc([bank[:, kept] for bank in banks])


def simulated_banks(n_rows: int) -> dict[str, pl.DataFrame]:
    """Correlated numbers. A fifth of the rows are the second bank's, with five columns shifted."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((PAPER_COLUMNS, n_rows), np.float32)
    x += np.repeat(rng.standard_normal((21, n_rows), np.float32), 5, axis=0)[:PAPER_COLUMNS]
    default = rng.random(n_rows) < 1 / (1 + np.exp(4 - x[1::20].sum(axis=0) / 3))
    x[::21, : n_rows // 5] += 1
    frame = pl.DataFrame({f"x{k:03d}": column for k, column in enumerate(x)} | {"default": default})
    return {"large": frame[n_rows // 5 :], "small": frame[: n_rows // 5]}


def speed(n_rows: int = PAPER_ROWS) -> Lines:
    with tempfile.TemporaryDirectory() as scratch:
        files = written(simulated_banks(n_rows), Path(scratch))
        ours: dict[str, Callable[[], ShiftReport]] = {
            mode: partial(ringfence.shift, files, label="default", exact=exact, out=scratch)
            for mode, exact in MODES.items()
        }
        peer = partial(pooled_test, files, 5)
        *times, of_peer = seconds(*ours.values(), peer, turns=1)
        size = f"{n_rows:,} simulated rows by {PAPER_COLUMNS}"
        for (mode, test), taken in zip(ours.items(), times, strict=True):
            found = test()
            aucs = f"{found.auc_before:.3f}, then {found.auc_after:.3f}"
            yield f"{size}, {mode}", f"{taken:.1f} s; AUC {aucs} without {len(found.dropped)}"
        aucs = "{:.3f}, then {:.3f}".format(*peer())
        yield "scikit-learn and SciPy on the pooled rows", f"{of_peer:.1f} s; AUC {aucs} without 5"


if __name__ == "__main__":
    main(random, planted, speed)
