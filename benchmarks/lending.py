"""Lending Club's loans as a small bank, which is one state, and a large one, which is the rest."""

from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import precision_recall_curve, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer

from benchmarks.common import read
from ringfence import Model

LABEL = "loan_status"
FIRST_HALF = pl.col("month") <= 6
# Ids, free text, a copy, and what only says which bank or month a loan is from.
_NOT_FEATURES = ("id", "emp_title", "zip_code", "grade.1", "addr_state", "issue_d")


class Banks(NamedTuple):
    taught: dict[str, pl.DataFrame]
    tested: dict[str, pl.DataFrame]


def loans() -> pl.DataFrame:
    return read("lending_club.parquet").with_columns(
        month=pl.col("issue_d").str.to_date("%Y/%m/%d").dt.month(),
        dti_joint=pl.col("dti_joint").cast(pl.Float64, strict=False),
    )


def small_states(frame: pl.DataFrame) -> list[str]:
    """Those with 300 to 700 loans from January to June."""
    sizes = frame.filter(FIRST_HALF)["addr_state"].value_counts()
    return sizes.filter(pl.col("count").is_between(300, 700))["addr_state"].sort().to_list()


def banks_of(frame: pl.DataFrame, small: pl.Expr, *, keep: tuple[str, ...] = ()) -> Banks:
    """Training is on January to June, and testing on the rest of the year."""
    unused = ["month", *(name for name in _NOT_FEATURES if name not in keep)]

    def during(period: pl.Expr) -> dict[str, pl.DataFrame]:
        banks = {"small": small, "large": ~small}
        return {bank: frame.filter(rows, period).drop(unused) for bank, rows in banks.items()}

    return Banks(during(FIRST_HALF), during(~FIRST_HALF))


def judged(model: "Model | Regularised", frame: pl.DataFrame) -> list[float]:
    """AUC, recall at 80% precision, recall in the riskiest quarter, and the best F1."""
    y, p = frame[LABEL].to_numpy(), model.predict_proba(frame)[:, 1]
    precision, recall, _ = precision_recall_curve(y, p)
    in_quarter = y[np.argsort(-p, kind="stable")[: len(y) // 4]].sum() / y.sum()
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return [roc_auc_score(y, p), recall[precision >= 0.8].max(), in_quarter, f1.max()]


class Regularised:
    """The peer: scikit-learn's logistic regression, with its penalty chosen by cross-validation."""

    def __init__(self, taught: pl.DataFrame) -> None:
        self._pipeline = _pipeline(taught.height).fit(taught.drop(LABEL).to_pandas(), taught[LABEL])

    def predict_proba(self, frame: pl.DataFrame) -> np.ndarray:
        return self._pipeline.predict_proba(frame.drop(LABEL).to_pandas())


def _pipeline(n_rows: int) -> Pipeline:
    numbers = make_pipeline(
        QuantileTransformer(n_quantiles=min(n_rows, 200), output_distribution="normal"),
        SimpleImputer(add_indicator=True, keep_empty_features=True),
    )
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    search = LogisticRegressionCV(
        Cs=np.logspace(-3, 0, 7),
        l1_ratios=(0,),
        scoring="neg_log_loss",
        solver="newton-cholesky",
        use_legacy_attributes=False,
    )
    return make_pipeline(columns, search)
