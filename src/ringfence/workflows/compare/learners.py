"""The embedded engine's five models. Each honours the rows' weights itself."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from ringfence.models.convert.boosters import from_xgboost, from_xgboost_forest
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.scikit import from_hist_boosting
from ringfence.models.convert.weights import from_layers, from_linear
from ringfence.models.neural.inputs import Inputs
from ringfence.workflows.compare.engine import Fit, Job
from ringfence.workflows.compare.grid import share_for_a_split, share_for_a_tree

_ROWS_A_BLOCK = 8192
_ROWS_FOR_LEVELS = 50_000
_LEVELS = 128
_FARTHEST = 1e30  # XGBoost puts a cut beyond the last level, which must fit a float32
_LARGEST_BATCH = 512
_FEWEST_STEPS = 40  # in each pass of the network, however few the rows
_IN_A_BOOTSTRAP = 1 - math.exp(-1)  # the share of rows that one holds


@dataclass(frozen=True, eq=False)
class Examples:
    """Training rows after a strategy, in each shape that a library takes."""

    x: np.ndarray  # (n_features, n_rows)
    labels: np.ndarray
    weights: np.ndarray | None
    inputs: Inputs

    @cached_property
    def columns(self) -> Columns:
        return Columns.like(self.inputs)

    @cached_property
    def scaled(self) -> np.ndarray:
        starts = range(0, len(self.labels), _ROWS_A_BLOCK)
        return np.vstack([self.inputs.of(self.x[:, at : at + _ROWS_A_BLOCK]) for at in starts])

    @cached_property
    def levels(self) -> np.ndarray:
        """(n_levels, n_columns) values at which trees may split, and NaN for a column of gaps.

        They are quantiles that crowd towards the tails, where rare positives lie. The libraries'
        own are even, and with weights scikit-learn's take ten times as long as its trees.
        """
        sample = self.x[:, :: len(self.labels) // _ROWS_FOR_LEVELS + 1]
        ordered = np.sort(self.columns.of(sample), axis=0)  # gaps come last
        shares = (1 - np.cos(np.linspace(0, np.pi, _LEVELS))) / 2
        ranks = np.outer(shares, np.count_nonzero(~np.isnan(ordered), axis=0) - 1)
        levels = np.take_along_axis(ordered, ranks.round().astype(np.intp), axis=0)
        return levels.clip(-_FARTHEST, _FARTHEST)

    @cached_property
    def binned(self) -> xgboost.QuantileDMatrix:
        matrix, levels = self.columns.of(self.x), xgboost.QuantileDMatrix(self.levels)
        return xgboost.QuantileDMatrix(matrix, self.labels, weight=self.weights, ref=levels)

    def rounded(self) -> np.ndarray:
        """Each value as its nearest level. A split half-way between two then holds for both."""
        matrix = self.columns.of(self.x).astype(np.float64, order="F")
        for values, levels in zip(matrix.T, self.levels.T.astype(np.float64), strict=True):
            levels, known = np.unique(np.nan_to_num(levels)), ~np.isnan(values)
            middles = (levels[:-1] + levels[1:]) / 2
            values[known] = levels[np.searchsorted(middles, values[known])]
            values[0] = values[0] if known.any() else 0.0  # scikit-learn refuses only gaps
        return matrix


def fit_logistic(examples: Examples, job: Job) -> Fit:
    model = LogisticRegression(C=1 / job.settings["penalty"], solver="newton-cholesky")
    model.fit(examples.scaled, examples.labels, examples.weights)
    blend = from_linear(examples.inputs, model.coef_[0], model.intercept_[0])
    return Fit(blend, "scikit-learn's LogisticRegression")


def fit_forest(examples: Examples, job: Job) -> Fit:
    """Squared error on labels of 0 and 1 is the Gini criterion, and a leaf is then a share."""
    options = {
        "objective": "reg:squarederror",
        "base_score": 0.0,
        "eta": 1.0,
        "lambda": 0.0,
        "min_child_weight": 0.4,  # one row, even at the lowest class weight
        "subsample": _IN_A_BOOTSTRAP,
        "num_parallel_tree": job.settings["trees"],
        "max_depth": job.settings["depth"],
        "colsample_bynode": share_for_a_split(job.settings["columns"], len(examples.columns)),
        "seed": job.seed,
    }
    booster = xgboost.train(options, examples.binned, num_boost_round=1)
    return Fit(
        from_xgboost_forest(booster, examples.columns),
        "XGBoost's random forest",
        "The random forest splits on histograms, and gives each tree 63% of the rows without "
        "replacement in place of a bootstrap.",
    )


def fit_boosting(examples: Examples, job: Job) -> Fit:
    model = HistGradientBoostingClassifier(
        max_iter=job.settings["trees"],
        max_depth=job.settings["depth"],
        learning_rate=job.settings["rate"],
        min_samples_leaf=min(20, max(len(examples.labels) // 50, 1)),
        # From the base rate, Newton's first steps overshoot by about the count of rare rows.
        l2_regularization=min(max(min(job.negatives, job.positives) / 30, 1.0), 10.0),
        max_features=0.5,
        early_stopping=False,
        random_state=job.seed % 2**32,
    )
    model.fit(examples.rounded(), examples.labels, examples.weights)
    blend = from_hist_boosting(model, examples.columns)
    return Fit(blend, "scikit-learn's HistGradientBoostingClassifier")


def fit_network(examples: Examples, job: Job) -> Fit:
    width, passes = int(job.settings["width"]), job.settings["passes"]
    model = MLPClassifier(
        (width, width // 2),
        batch_size=min(math.ceil(len(examples.labels) / _FEWEST_STEPS), _LARGEST_BATCH),
        learning_rate_init=0.003,
        max_iter=passes,
        n_iter_no_change=passes,
        random_state=job.seed % 2**32,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the passes are a setting
        # scikit-learn turns Ctrl-C into this warning, and half a fit would be kept as finished.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            model.fit(examples.scaled, examples.labels, examples.weights)
        except UserWarning:
            raise KeyboardInterrupt from None
    blend = from_layers(examples.inputs, model.coefs_, model.intercepts_)
    return Fit(blend, "scikit-learn's MLPClassifier")


def fit_xgboost(examples: Examples, job: Job) -> Fit:
    options = {
        "objective": "binary:logistic",
        "base_score": 0.5,  # from the base rate, the first steps overshoot on rare positives
        "eta": job.settings["rate"],
        "lambda": job.settings["penalty"],
        "max_depth": job.settings["depth"],
        "colsample_bytree": share_for_a_tree(job.settings["columns"], len(examples.columns)),
        "seed": job.seed,
    }
    booster = xgboost.train(options, examples.binned, int(job.settings["trees"]))
    return Fit(from_xgboost(booster, examples.columns), "XGBoost's boosted trees")


LEARNERS: dict[str, Callable[[Examples, Job], Fit]] = {
    "logistic": fit_logistic,
    "forest": fit_forest,
    "gbt": fit_boosting,
    "mlp": fit_network,
    "xgboost": fit_xgboost,
}
