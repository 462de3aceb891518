"""The peers in `paths.py`: what a data scientist would write with Polars, XGBoost and scikit-learn.

    python benchmarks/paths_peer.py train|score|explain|evaluate|split|shift ARGUMENTS...

Text becomes a number by its hash, which is quicker for XGBoost than its own categories.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

LABEL = "fraud"
Source = str | pl.DataFrame


def read(source: Source) -> pl.DataFrame:
    return source if isinstance(source, pl.DataFrame) else pl.read_csv(source)


def matrix(frame: pl.DataFrame) -> np.ndarray:
    hashed = frame.drop(LABEL).with_columns(pl.col(pl.String).hash() % 2**20)
    return hashed.cast(pl.Float32).to_numpy()


def train(source: Source, model: str) -> None:
    import xgboost

    frame = read(source)
    tuned = {"max_depth": 4, "eta": 0.07, "colsample_bytree": 0.5, "base_score": 0.5}
    table = xgboost.QuantileDMatrix(matrix(frame), frame[LABEL].to_numpy())
    xgboost.train(tuned | {"objective": "binary:logistic"}, table, 200).save_model(model)


def score(model: str, source: Source, out: str | None = None) -> np.ndarray:
    import xgboost

    p = xgboost.Booster(model_file=model).inplace_predict(matrix(read(source)))
    if out:
        pl.DataFrame({"probability": p}).write_csv(out)
    return p


def explain(model: str, source: Source, out: str | None = None) -> None:
    import xgboost

    frame = read(source)
    effects = xgboost.Booster(model_file=model).predict(
        xgboost.DMatrix(matrix(frame)), pred_contribs=True
    )
    names, strongest = pl.Series(frame.drop(LABEL).columns), np.argsort(-effects[:, :-1])[:, :3]
    reasons = pl.DataFrame({f"reason {k}": names.gather(strongest[:, k]) for k in range(3)})
    if out:
        reasons.with_columns(probability=1 / (1 + np.exp(-effects.sum(axis=1)))).write_csv(out)


def evaluate(model: str, source: Source) -> tuple[float, float, float]:
    """With no intervals, which Ringfence's figures have."""
    from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

    frame = read(source)
    y, p = frame[LABEL].to_numpy(), score(model, frame)
    return average_precision_score(y, p), roc_auc_score(y, p), f1_score(y, p >= 0.5)


def split(source: Source, out: str) -> None:
    from sklearn.model_selection import train_test_split

    frame = read(source).unique(maintain_order=True)
    taught, test = train_test_split(np.arange(frame.height), test_size=0.2, stratify=frame[LABEL])
    Path(out).mkdir(exist_ok=True)
    for number, rows in enumerate((test, *np.array_split(taught, 4))):
        frame[rows].write_csv(f"{out}/{number}.csv")


def shift(first: Source, second: Source) -> float:
    """One logistic regression on the pooled rows, and a chi-square test of each column."""
    from scipy.stats import chi2_contingency
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import scale

    parts = [matrix(read(source)) for source in (first, second)]
    x, bank = np.nan_to_num(np.vstack(parts)), np.repeat([0, 1], list(map(len, parts)))
    for column in x.T:
        bins = np.searchsorted(np.quantile(column, np.arange(1, 10) / 10), column)
        table = np.bincount(2 * bins + bank, minlength=20).reshape(10, 2)
        chi2_contingency(table[table.any(axis=1)])
    x = scale(x.astype(np.float64))
    model = LogisticRegression().fit(x[::2], bank[::2])
    return roc_auc_score(bank[1::2], model.decision_function(x[1::2]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
