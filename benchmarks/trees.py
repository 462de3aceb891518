"""Scoring converted trees, beside the XGBoost booster that they came from, on the card data.

python -m benchmarks.trees [boosted] [forest]
"""

import numpy as np
import xgboost

from benchmarks.common import CARD, Lines, main, seconds
from ringfence.models.blend import Blend
from ringfence.models.convert.boosters import from_xgboost, from_xgboost_forest
from ringfence.models.convert.columns import Columns

ROWS_EXPLAINED = 500


def boosted() -> Lines:
    matrix, rows, columns = card()
    settings = {"objective": "binary:logistic", "base_score": 0.5, "eta": 0.1, "max_depth": 5}
    booster = xgboost.train(settings, matrix, 120)
    yield from beside(booster, from_xgboost(booster, columns), rows)


def forest() -> Lines:
    matrix, rows, columns = card()
    settings = {"base_score": 0, "eta": 1, "lambda": 0, "subsample": 0.63, "colsample_bynode": 0.2}
    booster = xgboost.train(settings | {"num_parallel_tree": 60, "max_depth": 10}, matrix, 1)
    yield from beside(booster, from_xgboost_forest(booster, columns), rows)


def card() -> tuple[xgboost.DMatrix, np.ndarray, Columns]:
    train, test = CARD.split(0)
    rows = CARD.matrix(test)
    columns = Columns(np.arange(rows.shape[1]), np.zeros((0, 2), np.int32))
    return xgboost.QuantileDMatrix(CARD.matrix(train), train[CARD.label].to_numpy()), rows, columns


def beside(booster: xgboost.Booster, blend: Blend, rows: np.ndarray) -> Lines:
    """Each side gets the rows in its own layout. XGBoost explains on one thread, as we do."""
    x, few = rows.T.copy(), rows[:ROWS_EXPLAINED]
    times = seconds(lambda: blend.margins(x), lambda: booster.inplace_predict(rows))
    yield f"score {len(rows):,} rows", compared(*times)
    booster.set_param("nthread", 1)
    times = seconds(
        lambda: blend.margin(rows[0]), lambda: booster.inplace_predict(rows[:1]), calls=200
    )
    yield "score one row", compared(*times)
    matrix = xgboost.DMatrix(few)
    times = seconds(
        lambda: blend.effects(few.T.copy()), lambda: booster.predict(matrix, pred_contribs=True)
    )
    yield f"explain {len(few)} rows", compared(*times)


def compared(ours: float, theirs: float) -> str:
    return f"{ours * 1e3:.3g} ms against {theirs * 1e3:.3g} ms: {theirs / ours:.1f} times as fast"


if __name__ == "__main__":
    main(boosted, forest)
