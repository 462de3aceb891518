import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import CHANNELS, dealt, payments, rows_and_terms

import ringfence
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError
from ringfence.learn.logistic.fedavg import batch_order
from ringfence.workflows.plan import Plan

FRAME = payments(3000).drop("amount").with_columns(pl.col("z").fill_null(0.3))
FLAG_SPREADS = np.array(
    [FRAME["channel"].eq_missing(v).to_numpy().std() for v in (*CHANNELS, None)]
)
UNSCALED = np.r_[np.ones(4), FLAG_SPREADS]  # the penalty is on the weights of flags of 0 and 1


def shared(frames, options=(), **settings):
    options = {"exact": True, "compare": False, **dict(options)}
    settings = {"solver": "fedavg", **settings}
    return ringfence.train(
        frames, label="fraud", model="logistic", settings=settings, **options
    ).shared


def terms_of(frame):
    numbers, everyone = (f.select("x", "z", "visits").to_numpy() for f in (frame, FRAME))
    flags, all_flags = (
        np.column_stack([f["channel"].eq_missing(value) for value in (*CHANNELS, None)])
        for f in (frame, FRAME)
    )
    standard = (numbers - everyone.mean(axis=0)) / everyone.std(axis=0)
    return np.column_stack(
        (np.ones(len(frame)), standard, (flags - all_flags.mean(axis=0)) / FLAG_SPREADS)
    )


@pytest.mark.parametrize(
    ("epochs", "batch_size", "share"), [(3, 50, 1), (1, 10**6, 1), (2, 7, 0.5)]
)
def test_it_is_the_papers_algorithm(epochs, batch_size, share):
    ordered = FRAME.sort("x")  # unlike banks, of unlike sizes
    banks = {"a": ordered[:300], "b": ordered[300:900], "c": ordered[900:2800], "d": ordered[2800:]}
    rows, _ = rows_and_terms(banks, Plan(roles=Roles(label="fraud")))
    rate, random = FRAME["fraud"].mean(), np.random.default_rng(0)
    w = np.r_[np.log(rate / (1 - rate)), np.zeros(8)]
    for number in range(4):
        chosen, results = random.permutation(list(banks))[: int(4 * share)], []
        for bank in chosen:
            x, y, local = terms_of(banks[bank]), banks[bank]["fraud"].to_numpy(), w.copy()
            for epoch in range(epochs):
                order = batch_order(rows[bank].keys, 0, number, epoch)
                for b in np.split(order, range(batch_size, len(order), batch_size)):
                    gradient = x[b].T @ (expit(x[b] @ local) - y[b]) / len(b)
                    local -= 0.1 * (gradient + np.r_[0, local[1:]] / UNSCALED**2 / len(FRAME))
            results.append(local)
        w = np.average(results, axis=0, weights=[len(banks[bank]) for bank in chosen])

    settings = {"epochs": epochs, "batch_size": batch_size, "bank_share": share}
    model = shared(banks, rounds=4, learning_rate=0.1, decay=1, **settings)
    np.testing.assert_allclose(
        model.predict_proba(FRAME)[:, 1], expit(terms_of(FRAME) @ w), atol=1e-4
    )


def test_it_comes_close_to_scikit_learn_on_the_pooled_rows():
    terms = (terms_of(FRAME) * UNSCALED)[:, 1:]
    reference = LogisticRegression(tol=1e-8).fit(terms, FRAME["fraud"])
    expected = reference.predict_proba(terms)
    np.testing.assert_allclose(
        shared(dealt(FRAME, 3), epochs=2).predict_proba(FRAME), expected, atol=0.01
    )


def test_a_robust_rule_withstands_a_liar():
    lying = {"aggregate": "median", "liars": "bank-01", "lie": "flip-labels"}
    honest, attacked = (shared(dealt(FRAME, 5), options) for options in ({}, lying))
    auc = [roc_auc_score(FRAME["fraud"], m.predict_proba(FRAME)[:, 1]) for m in (honest, attacked)]
    assert auc[1] > auc[0] - 0.005 > 0.75


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ({"exact": False}, {}, "solver=fedavg has no privacy guarantee. Add --exact"),
        ({}, {"solver": "newton", "epochs": 5}, "only FedAvg reads epochs"),
        ({}, {"batch_size": 0}, "batch_size"),
        ({}, {"learning_rate": "nan"}, "learning_rate"),
    ],
)
def test_what_cannot_work_is_refused(options, settings, message):
    with pytest.raises(RingfenceError, match=message):
        shared(dealt(FRAME, 2), options, **settings)
