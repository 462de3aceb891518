"""Each strategy against its defining equation, on the loss ½‖w − target‖² with plain descent."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ringfence.learn.neural.draws import Draw
from ringfence.learn.neural.exchange import cloud_models, screened
from ringfence.learn.neural.rounds import sampled
from ringfence.learn.neural.settings import MlpSettings
from ringfence.learn.neural.strategies import STRATEGIES, Received
from ringfence.learn.neural.task import Adam

TARGET, START, SHARED = np.array([[[1.0, -1.5]], [[0.5, 0.5]], [[3.0, 1.0]]])
RATE = 0.1


class Bowl:
    def __init__(self, n_steps):
        self.n_steps = n_steps

    def batches(self):
        return iter(range(self.n_steps))

    def gradient(self, weights, batch):
        return weights - TARGET

    def held_out_loss(self, weights):
        return ((weights - TARGET) ** 2).sum() / 2


def trained(name, n_steps=1, models=(), shares=(1.0,), **settings):
    settings = MlpSettings(optimiser="sgd", learning_rate=RATE, **settings)
    strategy = STRATEGIES[name](Bowl(n_steps), settings, START)
    strategy.train(SHARED, Received(np.array(models).reshape(-1, 1, 2), np.array(shares), 0.0))
    return strategy


def test_fedavg_descends_from_the_shared_model():
    assert_allclose(trained("fedavg", 3).local, TARGET + (1 - RATE) ** 3 * (SHARED - TARGET))


def test_fedprox_settles_at_the_proximal_point():
    assert_allclose(trained("fedprox", 200, mu=2).local, (TARGET + 2 * SHARED) / 3)


def test_per_fedavg_takes_the_gradient_one_step_ahead():
    strategy, ahead = trained("per-fedavg", inner_rate=0.3), SHARED - 0.3 * (SHARED - TARGET)
    assert_allclose(strategy.local, SHARED - RATE * (ahead - TARGET))
    assert_allclose(strategy.personal(SHARED), ahead)


def test_pfedme_descends_the_moreau_envelope():
    strategy = trained("pfedme", envelope=3, inner_rate=0.2, inner_steps=32)
    theta = (TARGET + 3 * SHARED) / 4
    assert_allclose(strategy.personal(SHARED), theta)
    assert_allclose(strategy.local, SHARED - RATE * 3 * (SHARED - theta))


def test_apfl_learns_its_own_model_and_its_share_through_the_mix():
    strategy = trained("apfl", personal_share=0.25)
    slope = 0.25 * START + 0.75 * SHARED - TARGET
    own, alpha = START - RATE * 0.25 * slope, 0.25 - 0.01 * ((START - SHARED) * slope).sum()
    assert_allclose(strategy.local, SHARED - RATE * (SHARED - TARGET))
    assert_allclose(strategy.personal(SHARED), alpha * own + (1 - alpha) * SHARED)


def test_fedamp_stays_near_a_cloud_of_the_models_most_like_its_own():
    # Squared distances are 1, 9 and 4, so σ is 14/3.
    near, far = np.exp(-np.array([1, 9]) / (14 / 3)) / 2
    clouds = cloud_models(np.array([0.0, 1.0, 3.0]).reshape(3, 1, 1))
    assert clouds[0].item() == pytest.approx(near * 1 + far * 3)
    strategy = trained("fedamp", 200, [2 * SHARED], mu=1)
    assert_allclose(strategy.personal(SHARED), (TARGET + 2 * SHARED) / 2)


def test_fedfomo_weighs_peers_by_loss_saved_over_distance():
    halfway, worse = (START + TARGET) / 2, 5 * SHARED
    # The first saves all of the loss, the second three quarters of it at half the distance.
    expected = START + (1 * (TARGET - START) + 1.5 * (halfway - START)) / 2.5
    assert_allclose(trained("fedfomo", 0, [TARGET, halfway, worse]).local, expected, rtol=1e-6)


def test_apple_learns_its_core_and_its_relationships():
    strategy = trained("apple", 1, [SHARED], (0.75, 0.25))
    slope = 0.75 * SHARED + 0.25 * START - TARGET
    core = START - RATE * 0.25 * slope
    p = np.array([0.75, 0.25]) - 0.01 * np.array([(SHARED * slope).sum(), (START * slope).sum()])
    assert_allclose(strategy.local, core)
    assert_allclose(strategy.personal(SHARED), p[0] * SHARED + p[1] * core)


def test_an_outlying_model_is_never_passed_to_peers():
    models = np.random.default_rng(0).normal(size=(5, 1, 2))
    models[3] += 100
    assert_allclose(screened(models, SHARED, 1), [*models[:3], SHARED, models[4]])


def test_adam_is_pytorchs():
    ours, weights, theirs = Adam(0.05), START, torch.tensor(START, requires_grad=True)
    peer = torch.optim.Adam([theirs], 0.05)
    for _ in range(20):
        weights, theirs.grad = (
            ours(weights, weights - TARGET),
            theirs.detach() - torch.tensor(TARGET),
        )
        peer.step()
    assert_allclose(weights, theirs.detach(), rtol=1e-5)


def test_each_round_samples_its_share_of_the_banks():
    random = np.random.default_rng(0)
    rosters = [sampled(tuple("abcdefgh"), 0.5, random) for _ in range(20)]
    assert {len(set(roster)) for roster in rosters} == {4}
    assert set().union(*rosters) == set("abcdefgh")


def test_drawn_rows_are_balanced_and_their_offsets_keep_the_odds():
    random = np.random.default_rng(0)
    margins = random.normal(-6, 2, 400_000)
    labels = (random.random(len(margins)) < 1 / (1 + np.exp(-margins))).astype(np.uint8)
    rate = labels.mean() / (1 - labels.mean())
    draw = Draw(labels, (rate, 1.0), random.random(len(labels)))
    assert_allclose([labels[batch].mean() for batch in draw.epoch(256, random)], 0.5, atol=0.02)

    draw.favour_hard(margins - np.log(rate))
    rows = np.concatenate(list(draw.epoch(256, random)))
    expected = 1 / (1 + np.exp(np.log(rate) - margins[rows] - draw.offsets[rows]))
    assert labels[rows].mean() == pytest.approx(expected.mean(), rel=0.03)
    whole = (np.logaddexp(0, margins) - labels * margins).sum()
    assert draw.estimated_loss(lambda r: margins[r] - np.log(rate)) == pytest.approx(
        whole, rel=0.02
    )
