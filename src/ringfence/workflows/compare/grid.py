"""The five models, and their settings in words that both engines understand."""

from typing import NamedTuple

from ringfence.learn.imbalance import Strategy


class Setting(NamedTuple):
    """Its default, and the range that a search tries. It is whole if the default is."""

    default: float
    low: float
    high: float


class Family(NamedTuple):
    title: str
    settings: dict[str, Setting]

    @property
    def defaults(self) -> dict[str, float]:
        return {name: setting.default for name, setting in self.settings.items()}


MODELS = {
    # `penalty` is on half the squared weights, against the loss summed over rows.
    "logistic": Family("Logistic regression", {"penalty": Setting(1.0, 0.01, 1000.0)}),
    # `columns` is the share of them that each split may choose from.
    "forest": Family(
        "Random forest",
        {
            "trees": Setting(60, 30, 200),
            "depth": Setting(10, 4, 14),
            "columns": Setting(0.2, 0.1, 0.7),
        },
    ),
    "gbt": Family(
        "Gradient-boosted trees",
        {
            "trees": Setting(100, 40, 400),
            "depth": Setting(5, 2, 7),
            "rate": Setting(0.1, 0.03, 0.3),
        },
    ),
    # Two hidden layers, of `width` and of half as many.
    "mlp": Family("Neural network", {"width": Setting(32, 8, 128), "passes": Setting(6, 2, 20)}),
    # `penalty` is XGBoost's lambda, and `columns` the share of them that each tree may use.
    "xgboost": Family(
        "XGBoost",
        {
            "trees": Setting(120, 40, 400),
            "depth": Setting(5, 2, 8),
            "rate": Setting(0.1, 0.03, 0.3),
            "penalty": Setting(1.0, 0.1, 30.0),
            "columns": Setting(0.5, 0.2, 1.0),
        },
    ),
}

STRATEGY_TITLES: dict[Strategy, str] = {
    "none": "No strategy",
    "weights": "Class weights",
    "undersample": "Undersampling",
    "smote": "SMOTE",
    "hybrid": "Hybrid",
}


class Cell(NamedTuple):
    model: str
    strategy: Strategy
    settings: dict[str, float]


def share_for_a_split(wanted: float, n_columns: int) -> float:
    """Of a forest's columns: never fewer than the usual square root."""
    return max(wanted, n_columns**-0.5)


def share_for_a_tree(wanted: float, n_columns: int) -> float:
    """Of XGBoost's columns: at least four, or a narrow table's would never meet in one tree."""
    return max(wanted, min(4 / n_columns, 1.0))
