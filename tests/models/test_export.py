import numpy as np
import polars as pl
import pytest
import xgboost
from tables import payments

import ringfence

ROWS = payments(2000, seed=5).with_columns(pl.col("channel").replace("phone", "never seen"))


def in_xgboost(model, path, **options):
    ringfence.export(model, path)
    matrix = xgboost.DMatrix(model.encode(ROWS), feature_names=model.feature_names)
    return xgboost.Booster(model_file=path).predict(matrix, **options)


@pytest.mark.parametrize("mode", ["exact", "private"])
def test_exported_trees_score_the_same_in_xgboost(runs, mode, tmp_path):
    run = runs["trees", mode]
    for model in (run.shared, run.models["bank-02"]):
        theirs = in_xgboost(model, tmp_path / "model.json")
        np.testing.assert_allclose(theirs, model.predict_proba(ROWS)[:, 1], atol=3e-6)


def test_reasons_are_xgboosts_own_shapley_values(runs, tmp_path):
    model = runs["trees", "exact"].shared
    theirs = in_xgboost(model, tmp_path / "model.json", pred_contribs=True)
    np.testing.assert_allclose(model.effects(ROWS), theirs[:, :-1], atol=1e-4)


def test_the_scikit_learn_wrapper_loads_it_too(runs, tmp_path):
    model, classifier = runs["trees", "exact"].shared, xgboost.XGBClassifier()
    ringfence.export(model, tmp_path / "model.json")
    classifier.load_model(tmp_path / "model.json")
    theirs = classifier.predict_proba(model.encode(ROWS))
    np.testing.assert_allclose(theirs, model.predict_proba(ROWS), atol=3e-6)


def test_a_logistic_model_is_refused_with_the_reason(runs, tmp_path):
    with pytest.raises(ringfence.RingfenceError, match="--model trees"):
        ringfence.export(runs["logistic", "exact"].shared, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
