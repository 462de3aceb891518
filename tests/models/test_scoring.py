import numpy as np
import polars as pl
import pytest
from tables import payments

from ringfence.errors import RingfenceError
from ringfence.models.risk import band, risk_score, to_risk

ROWS = payments(700, seed=5).with_columns(pl.col("channel").replace("phone", "never seen"))


def test_a_row_scores_the_same_by_every_path(model):
    batch = model.predict_proba(ROWS)[:, 1]
    for index, record in enumerate(ROWS.head(40).iter_rows(named=True)):
        assert model.predict_proba(ROWS[index])[0, 1] == batch[index]
        assert model.probability(record) == batch[index]
        assert model.assess(model.encode(ROWS[index])[0]).probability == batch[index]
    assert np.array_equal(model.predict_proba(ROWS.to_pandas())[:, 1], batch)


def test_blocking_starts_at_the_threshold(model):
    scores = model.score_table(ROWS)
    of_a_card = ["points", "reason_codes"] if model.card else []
    assert scores.columns == ["probability", "risk", "action", *of_a_card]
    assert np.array_equal(scores["risk"] >= 61, model.predict(ROWS) == 1)
    assert scores.sort("probability")["risk"].is_sorted()
    assert scores["action"].to_list() == [band(risk).action for risk in scores["risk"]]


def test_effects_add_up_to_the_log_odds(model):
    p = model.predict_proba(ROWS)
    baselines = np.log(p[:, 1] / p[:, 0]) - model.effects(ROWS).sum(axis=1)
    np.testing.assert_allclose(baselines, baselines[0], atol=1e-6)


def test_the_first_reason_is_the_planted_cause(model):
    row = ROWS[0].with_columns(x=2.5, z=-1.0, channel=pl.lit("shop"))
    (reason, *_), *_ = model.reasons(row)
    assert reason.feature == "x"
    assert reason.text.startswith("x (2.5) multiplies the odds by")


def test_cells_that_cannot_be_read_are_counted(model, caplog):
    model.predict_proba(ROWS.with_columns(ROWS["x"].cast(pl.String).scatter(3, "about 5")))
    assert "Cells of 'x' that could not be read, and count as missing: 1." in caplog.text


def test_no_rows_give_no_scores(model):
    empty, filled = (
        model.score_table(rows, with_reasons=True) for rows in (ROWS.clear(), ROWS[:9])
    )
    assert (empty.height, empty.schema) == (0, filled.schema)


def test_a_missing_column_is_named(model):
    with pytest.raises(RingfenceError, match="visits"):
        model.predict_proba(ROWS.drop("visits"))


@pytest.mark.parametrize("threshold", [1e-9, 0.003, 0.5, 0.999])
def test_the_risk_scale_is_anchored(threshold):
    at = [to_risk(risk_score(p, threshold)) for p in (0.0, threshold * 0.999999, threshold, 1.0)]
    assert at == [0, 60, 61, 100]


def test_each_edge_is_in_exactly_one_band():
    edges = {
        "approve": (0, 35, 35.49),
        "review": (35.5, 36, 60),
        "block": (60.5, 61, 79),
        "block_and_alert": (79.5, 80, 100),
    }
    for action, scores in edges.items():
        assert {band(to_risk(score)).action for score in scores} == {action}
