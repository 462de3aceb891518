"""Noise is never seeded, so each bound here is many standard deviations from what is usual."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from tables import PRIVATE_MODELS, brief, dealt, payments, true_log_odds

import ringfence
from ringfence.bank.in_process import Wire
from ringfence.bank.registry import encode
from ringfence.data.hashing import bucket
from ringfence.federation.protocol import Estimate
from ringfence.learn.sketch import GridCounts
from ringfence.learn.training import Training


@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_a_private_model_comes_close_to_the_truth_and_is_calibrated(model):
    run = ringfence.train(dealt(payments(30_000), 3), label="fraud", model=model, compare=False)
    test = payments(20_000, seed=1)
    p = run.shared.predict_proba(test)[:, 1]
    assert (
        roc_auc_score(test["fraud"], p) > roc_auc_score(test["fraud"], true_log_odds(test)) - 0.03
    )
    for rows in np.array_split(np.argsort(p), 4):
        assert p[rows].mean() == pytest.approx(test["fraud"][rows].mean(), abs=0.05)
    assert sum(item.messages for item in run.report.left_each_bank) < 90


def test_private_trees_learn_what_no_sum_of_curves_can():
    x = np.random.default_rng(0).normal(size=(40_000, 3))
    frame = pl.DataFrame(x).with_columns(fraud=x[:, 0] * x[:, 1] > 0)
    model = ringfence.train(dealt(frame[:30_000], 2), label="fraud", compare=False).shared
    assert roc_auc_score(frame["fraud"][30_000:], model.predict_proba(frame[30_000:])[:, 1]) > 0.9


@pytest.mark.parametrize("model", PRIVATE_MODELS)
@pytest.mark.parametrize("epsilon", [0.001, 1])
def test_two_tiny_banks_under_heavy_noise_give_finite_probabilities(model, epsilon):
    frame = payments(40)
    run = ringfence.train(
        dealt(frame, 2), label="fraud", model=model, epsilon=epsilon, **brief(model)
    )
    for trained in (run.shared, *run.models.values()):
        p = trained.predict_proba(frame)
        assert ((p >= 0) & (p <= 1)).all()
        assert 0 < trained.threshold < 1
    assert len(run.report.banks) == 2


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_a_planted_value_is_in_nothing_that_leaves_a_bank(model, exact, monkeypatch):
    name, number = "zq-planted-7731", 987654.3125
    frame = payments(3000)
    frame[0, "channel"], frame[0, "amount"], frame[0, "fraud"] = name, number, 1
    requests, answers, deliver = [], [], Wire.deliver

    def overheard(self, messages):
        replies = deliver(self, messages)
        requests.extend(messages.values())
        answers.extend(replies.values())
        return replies

    monkeypatch.setattr(Wire, "deliver", overheard)
    run = ringfence.train(
        dealt(frame, 3), label="fraud", model=model, exact=exact, compare=False, **brief(model)
    )
    arrays = [encode(run.shared.blend)]
    seen = b"".join([*requests, *answers, *arrays, run.shared.to_bytes()])
    assert len(answers) > 20
    for trace in (name.encode(), b"987654", np.float64(number).tobytes()):
        assert trace not in seen
    # Four bytes would turn up among the masks by chance, so look only where they could mean it.
    assert np.float32(number).tobytes() not in b"".join([*requests, *arrays])
    if not exact:  # the planted category scores as any other that the model never saw
        assert bucket(name) != bucket("another")
        both = pl.concat([frame[0], frame[0].with_columns(channel=pl.lit("another"))])
        scores = [run.shared.predict_proba(row)[0, 1] for row in both.iter_slices(1)]
        assert scores[0] == scores[1]


def test_one_feature_and_rare_positives_do_not_throw_the_descent():
    rng = np.random.default_rng(0)
    amount = rng.gamma(2, 25, 60_000)
    frame = pl.DataFrame({"amount": amount, "fraud": (amount > 220) | (rng.random(60_000) < 0.007)})
    model = ringfence.train(dealt(frame, 3), label="fraud", compare=False).shared
    assert model.predict_proba(frame)[:, 1].mean() == pytest.approx(frame["fraud"].mean(), rel=0.6)


@pytest.mark.parametrize("options", [{"exact": True}, {"account": "card"}])
def test_a_model_with_nothing_to_go_on_does_not_block_the_traffic(options):
    rng = np.random.default_rng(0)
    frame = payments(30_000).with_columns(
        fraud=rng.random(30_000) < 0.008,
        card=rng.integers(3000, size=30_000) * 3 + np.arange(30_000) % 3,
    )
    run = ringfence.train(dealt(frame, 3), label="fraud", compare=False, **options)
    assert run.models["bank-01"].predict(payments(5000, seed=1).with_columns(card=1)).mean() < 0.05


def test_a_far_cell_of_pure_noise_does_not_flatten_a_column(monkeypatch):
    """Four deviations of noise turn up in some cell of about one run in a hundred."""
    ask, first_grid = Training.ask, iter([True])

    def with_a_stray(training, query):
        values, noise = ask(training, query)
        if isinstance(query, GridCounts) and training.private and next(first_grid, False):
            values.reshape(len(query.features), -1)[:, -4] = 4.5 * noise
        return Estimate(values, noise)

    monkeypatch.setattr(Training, "ask", with_a_stray)
    banks, test = dealt(payments(8000), 4), payments(4000, seed=1)
    model = ringfence.train(banks, label="fraud", model="logistic", compare=False).shared
    assert roc_auc_score(test["fraud"], model.predict_proba(test)[:, 1]) > 0.78
