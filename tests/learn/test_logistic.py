import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from tables import CHANNELS, dealt, payments

import ringfence


def shared(frames):
    return ringfence.train(
        frames, label="fraud", model="logistic", exact=True, compare=False
    ).shared


def test_it_agrees_with_scikit_learn_on_the_pooled_rows():
    frame = payments(3000).drop("amount").with_columns(pl.col("z").fill_null(0.3))
    numbers = frame.select("x", "z", "visits").to_numpy()
    flags = [frame["channel"].eq_missing(value).to_numpy() for value in (*CHANNELS, None)]
    terms = np.column_stack(((numbers - numbers.mean(axis=0)) / numbers.std(axis=0), *flags))
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(terms, frame["fraud"])
    np.testing.assert_allclose(
        shared(dealt(frame, 4)).predict_proba(frame), reference.predict_proba(terms), atol=1e-5
    )


def test_the_fit_does_not_depend_on_how_rows_are_dealt():
    frame = payments(3000)
    by_label = frame.sort("fraud")
    first, second = shared(dealt(frame, 6)), shared({"a": by_label[:2000], "b": by_label[2000:]})
    np.testing.assert_allclose(first.predict_proba(frame), second.predict_proba(frame), atol=1e-7)


def test_one_absurd_value_does_not_flatten_its_column():
    frame = payments(3000)
    spoiled = frame.with_columns(frame["x"].clone().scatter(0, 1e12))
    clean, model = shared(dealt(frame, 2)), shared(dealt(spoiled, 2))
    np.testing.assert_allclose(model.predict_proba(frame), clean.predict_proba(frame), atol=0.05)


def test_gaps_and_rare_flags_are_learned():
    rng = np.random.default_rng(0)
    gap, flag = rng.random(8000) < 0.2, rng.random(8000) < 0.004
    frame = pl.DataFrame(
        {
            "x": np.where(gap, np.nan, rng.normal(50, 5, 8000)),
            "flag": flag.astype(int),
            "n": rng.random(8000),
            "fraud": rng.random(8000) < np.where(flag, 0.9, np.where(gap, 0.4, 0.1)),
        }
    )
    p = shared(dealt(frame, 2)).predict_proba(frame)[:, 1]
    for group in (gap, flag, ~gap & ~flag):
        assert abs(p[group].mean() - frame["fraud"].to_numpy()[group].mean()) < 0.02
