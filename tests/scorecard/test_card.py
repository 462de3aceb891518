import itertools
import math

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import dealt, payments

import ringfence
from ringfence.errors import RingfenceError
from ringfence.learn.scorecard.joining import simplified
from ringfence.models import file
from ringfence.models.blend import Blend
from ringfence.models.model import Model
from ringfence.models.scorecard.sections import reason_codes, sections

MODES = {"exact": {"exact": True}, "private": {"epsilon": 2}}


def applicants(n_rows, seed=0, slope=1.0):
    """Risk dips with age, and -999 and a gap in `income` each mean something of their own."""
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, n_rows), rng.lognormal(10, 0.6, n_rows).round()
    coded, gap, job = (
        rng.random(n_rows) < 0.06,
        rng.random(n_rows) < 0.06,
        rng.integers(12, size=n_rows),
    )
    of_income = np.where(coded, -1.5, np.where(gap, 1.5, slope * (10 - np.log(income))))
    odds = -2.5 + ((age - 52) / 25) ** 2 + of_income + job % 3 * 0.6
    return pl.DataFrame(
        {
            "age": age,
            "income": np.where(coded, -999, np.where(gap, np.nan, income)),
            "job": [f"job {k}" for k in job],
            "price": np.where(rng.random(n_rows) < 0.1, 99, rng.integers(20, 300, n_rows)),
            "odds": odds,
            "bad": rng.logistic(size=n_rows) < odds,
        }
    )


def train(banks, options=MODES["exact"], **settings):
    return ringfence.train(
        banks,
        label="bad",
        ignore="odds",
        model="scorecard",
        settings=settings,
        compare=False,
        **options,
    )


def steps(model):
    return {each.coding.column: each.steps() for each in sections(model.card, model.schema)}


def trend(model, column):
    own = steps(model)[column]
    return set(np.sign(np.diff(own.levels[own.ranges])))


def auc(model, frame):
    return roc_auc_score(frame["bad"], model.predict_proba(frame)[:, 1])


TEST = applicants(8000, seed=1)
BEST = roc_auc_score(TEST["bad"], TEST["odds"])


@pytest.fixture(scope="module", params=list(MODES))
def run(request):
    scaling = {"base_score": 500, "base_odds": 20, "pdo": 40}
    return train(dealt(applicants(24_000), 3), MODES[request.param], bins=6, **scaling)


@pytest.fixture(params=["shared", "own"])
def model(request, run):
    return Model.from_bytes(
        (run.shared if request.param == "shared" else run.models["bank-01"]).to_bytes()
    )


def test_it_comes_close_to_the_truth_and_is_calibrated(model):
    assert auc(model, TEST) > BEST - 0.02
    p = model.predict_proba(TEST)[:, 1]
    for rows in np.array_split(np.argsort(p), 4):
        assert p[rows].mean() == pytest.approx(TEST["bad"][rows].mean(), abs=0.04)


def test_points_and_probability_agree_as_the_scaling_says(model):
    scores = model.score_table(TEST, with_reasons=True)
    good_odds = 1 / scores["probability"].to_numpy() - 1
    np.testing.assert_allclose(scores["points"], 500 + 40 * np.log2(good_odds / 20), atol=1e-8)
    assert scores["points"].dtype == pl.Int64
    assert scores.select("base_points", "^points_.*$").sum_horizontal().equals(scores["points"])


def test_bins_are_few_and_round_and_codes_and_gaps_have_their_own(model):
    found = steps(model)
    assert all(len(each.edges) < 6 for each in found.values())
    assert len(set(found["job"].of_singles)) <= 6
    assert all(edge % 100 == 0 for edge in found["income"].edges)
    assert found["income"].singles.tolist() == [-999]
    gap, *ranges, coded = found["income"].levels
    assert gap < ranges[1] < ranges[-2] < coded  # the outermost ranges are truly about as far out
    assert trend(model, "age") == {1, -1}
    assert "price" not in found or not len(found["price"].singles)  # 99 is only a common price


def test_reason_codes_are_the_largest_shortfalls_from_the_best_points(model):
    scores, codes = (
        model.score_table(TEST[:200], with_reasons=True),
        reason_codes(model.feature_names),
    )
    best = {column: each.levels.max() for column, each in steps(model).items()}
    for row in scores.iter_rows(named=True):
        lost = {codes[column]: most - row[f"points_{column}"] for column, most in best.items()}
        expected = [code for code in sorted(lost, key=lambda code: -lost[code]) if lost[code]]
        assert row["reason_codes"].split() == expected[:4]


def test_a_reason_code_follows_from_the_name_alone_and_is_never_shared():
    assert reason_codes(["Age"])["Age"] == reason_codes(["zip", "income", "age"])["age"]
    assert len(set(reason_codes(f"column {n}" for n in range(2000)).values())) == 2000


@pytest.mark.parametrize("mode", MODES)
def test_cards_stay_monotone_at_a_bank_whose_trend_is_the_opposite(mode):
    banks = {"large": applicants(12_000), "odd": applicants(3000, seed=2, slope=-1.0)}
    found = train(banks, MODES[mode], monotone="all")
    for model in (found.shared, *found.models.values()):
        assert all(len(trend(model, column)) <= 1 for column in steps(model))
    assert (trend(found.shared, "income"), trend(found.models["odd"], "income")) == ({1}, {-1})


def test_named_columns_alone_are_monotone_and_in_the_way_that_is_asked():
    banks = dealt(applicants(6000), 2)
    for model in train(banks, monotone="AGE:up").models.values():
        assert trend(model, "age") == {-1}
    assert trend(train(banks, monotone="income").shared, "age") == {1, -1}


def test_a_declared_code_gets_a_bin_even_among_ordinary_values():
    frame = applicants(6000).with_columns(bad=pl.col("bad") | (pl.col("age") == 50))
    found = steps(train(dealt(frame, 2), special="age:50", monotone="all").shared)["age"]
    assert found.singles.tolist() == [50]
    assert found.levels.argmin() == len(found.levels) - 1


def test_with_many_rows_it_is_a_logistic_regression_on_weights_of_evidence():
    frame = applicants(40_000)
    model, bad = train(dealt(frame, 2), pdo=2000).shared, frame["bad"].to_numpy()
    items, evidence = model.score_table(frame, with_reasons=True).select("^points_.*$"), []
    for points in items:
        bins = np.unique(points, return_inverse=True)[1]
        bads, goods = np.bincount(bins, bad), np.bincount(bins, ~bad)
        evidence.append(np.log(bads / bads.sum() / (goods / goods.sum()))[bins])
    terms = np.column_stack(evidence)
    expected = LogisticRegression(C=1e6).fit(terms, bad).predict_proba(terms)
    assert np.abs(model.predict_proba(frame) - expected).mean() < 0.003


def test_the_card_does_not_depend_on_how_rows_are_dealt():
    frame = applicants(4000).sort("bad")
    first, second = train(dealt(frame, 5)), train({"a": frame[:2500], "b": frame[2500:]})
    assert first.shared.score_table(TEST)["points"].equals(
        second.shared.score_table(TEST)["points"]
    )


@pytest.mark.parametrize("mode", MODES)
def test_only_the_strongest_columns_stay(mode):
    found = train(dealt(applicants(12_000), 2), MODES[mode], columns=1)
    assert [list(steps(m)) for m in (found.shared, *found.models.values())] == [["income"]] * 3


@pytest.mark.parametrize(
    ("rule", "lie", "mode"),
    [
        ("multi-krum", "flip-labels", "exact"),
        ("median", "scale", "exact"),
        ("krum", "noise", "exact"),
        ("trimmed-mean", "flip-labels", "private"),
    ],
)
def test_a_robust_rule_withstands_a_liar(rule, lie, mode):
    options = MODES[mode] | {"aggregate": rule, "liars": "bank-01", "lie": lie}
    assert auc(train(dealt(applicants(30_000), 5), options).shared, TEST) > BEST - 0.03


def test_a_small_banks_out_of_fold_figures_are_not_flattered_by_noise():
    rng = np.random.default_rng(0)
    noise = {f"n{k}": rng.normal(size=500) for k in range(20)}
    noise |= {f"c{k}": [f"v{v}" for v in rng.integers(30, size=500)] for k in range(10)}
    found = train(pl.DataFrame(noise | {"odds": np.zeros(500), "bad": rng.random(500) < 0.3}))
    assert found.report.banks[0].results["alone"].auc_roc.value < 0.58


def test_a_card_reads_no_history_and_may_be_empty():
    frame = payments(2000).with_columns(time=pl.int_range(2000) * 600, card=pl.int_range(2000) % 50)
    roles = {"label": "fraud", "time": "time", "account": "card", "amount": "amount"}
    model = ringfence.train(frame, model="scorecard", compare=False, **roles).models["bank"]
    assert {"x", "channel"} <= set(steps(model)) <= set(frame.columns)
    constant = applicants(300).select("odds", "bad", same=1)
    scores = train(constant).models["bank"].score_table(constant)
    assert scores.select("points", "reason_codes").unique().height == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": "incme"}, "nearest is 'income'"),
        ({"monotone": "job"}, "is a category"),
        ({"special": "age:old"}, "takes numbers"),
        ({"special": "1,2,3,4,5,6,7,8,9"}, "8 special codes at most"),
        ({"pdo": 0}, "pdo"),
        ({"base_odds": "nan"}, "base_odds"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(RingfenceError, match=message):
        train(dealt(applicants(100), 2), **settings)


@pytest.mark.parametrize("seed", range(10))
def test_joining_finds_what_trying_every_way_finds(seed):
    rng = np.random.default_rng(seed)
    levels, weights = rng.normal(size=8), rng.uniform(0.5, 2, 8)

    def cost(fitted):
        steps = np.diff(fitted)[np.diff(fitted) != 0]
        turns = np.count_nonzero(np.diff(np.sign(steps)))
        return weights @ (fitted - levels) ** 2 + 0.2 * len(steps) + 0.4 * turns

    least = math.inf
    for cuts in (c for n in range(4) for c in itertools.combinations(range(1, 8), n)):
        bins = np.searchsorted(cuts, np.arange(8), "right")
        least = min(
            least, cost((np.bincount(bins, levels * weights) / np.bincount(bins, weights))[bins])
        )
    assert cost(simplified(levels, weights, 4, "free", cost=0.2)) == pytest.approx(least)
    for way in ("up", "down"):
        expected = isotonic_regression(levels, weights=weights, increasing=way == "up").x
        np.testing.assert_allclose(simplified(levels, weights, 8, way, cost=0), expected)


def test_a_file_whose_points_and_probabilities_disagree_is_refused(model):
    contents = file.from_bytes(model.to_bytes(), "card")
    for blend in (model.blend.scaled(1.0, 0.1), model.blend.scaled(1.1), Blend(model.blend.bias)):
        with pytest.raises(ValueError, match="points give the model's probabilities"):
            msgspec.structs.replace(contents, blend=blend)


def test_reasons_name_declared_values_and_codes(tmp_path):
    rng = np.random.default_rng(0)
    home, late = rng.choice(["Own", "Rent"], 2000), rng.choice([-999, 1, 2], 2000)
    bad = rng.logistic(size=2000) < 2 * (home == "Rent") + 2 * (late < 0) - 3
    frame = pl.DataFrame({"home": home, "late": late, "bad": bad})
    (config := tmp_path / "r.toml").write_text(
        'values.home = ["Own", "Rent"]\nspecial.late = [-999]'
    )
    run = ringfence.train(frame, label="bad", model="scorecard", config=config, compare=False)
    (found,) = run.models["bank"].reasons(pl.DataFrame({"home": ["RENT"], "late": [-999]}))
    subjects = {reason.text.partition(" multiplies")[0] for reason in found}
    assert {"home (Rent)", "late (special code: -999)"} <= subjects
