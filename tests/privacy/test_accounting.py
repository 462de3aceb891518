import math

import numpy as np
import pytest
from scipy import stats
from scipy.signal import fftconvolve

from ringfence.errors import RingfenceError
from ringfence.privacy.accounting import Budget
from ringfence.privacy.clipping import clip, require_bound
from ringfence.privacy.noise import discrete_gaussian


def composed_delta(deviations, epsilon, shift=64, step=1e-4):
    """δ from the definition: convolve the privacy losses of discrete Gaussians, `shift` apart."""
    total, lowest = np.ones(1), 0
    for deviation in np.multiply(deviations, shift):
        x = np.arange(-int(9 * deviation), int(9 * deviation) + 1)
        mass = np.exp(-(x**2) / (2 * deviation**2))
        cells = np.rint((shift**2 - 2 * x * shift) / (2 * deviation**2) / step).astype(int)
        total = fftconvolve(total, np.bincount(cells - cells.min(), mass / mass.sum()))
        lowest += cells.min()
    losses = (lowest + np.arange(len(total))) * step
    return (total * -np.expm1(epsilon - losses))[losses > epsilon].sum()


@pytest.mark.parametrize("epsilon", [0.3, 1.0, 4.0])
def test_a_run_of_many_queries_spends_exactly_its_budget(epsilon):
    budget = Budget(epsilon=epsilon)
    spends = [0.01, 0.04, 0.2, *[0.75 / 12] * 12]
    delta = composed_delta([budget.noise(spend) for spend in spends], epsilon)
    assert delta == pytest.approx(budget.delta, rel=0.02)


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf])
def test_senseless_budgets_and_bounds_are_refused(bad):
    with pytest.raises(RingfenceError, match="epsilon"):
        Budget(epsilon=bad)
    with pytest.raises(RingfenceError, match="delta"):
        Budget(delta=bad)
    with pytest.raises(RingfenceError, match="clipping bound"):
        require_bound(bad)


def test_noise_is_gaussian_with_the_stated_variance():
    draws = discrete_gaussian(20_000, 5000.0)
    assert draws.dtype == np.int64
    assert draws.std() == pytest.approx(5000, rel=0.03)
    assert stats.kstest(draws / 5000, "norm").pvalue > 1e-7


def test_noise_ignores_every_seed():
    def draw():
        np.random.seed(0)  # noqa: NPY002
        return discrete_gaussian(8, 1e6)

    assert not np.array_equal(draw(), draw())


@pytest.mark.parametrize("seed", range(5))
def test_no_account_adds_more_than_the_bound(seed):
    rng = np.random.default_rng(seed)
    weights, lengths = rng.normal(size=(2, 300)) * 1e6, rng.uniform(0.1, 3, 300)
    weights[0, :2] = np.nan, np.inf
    accounts = rng.integers(100, size=300)
    clipped = clip(weights, lengths, accounts, 2e6)
    added = np.bincount(accounts, np.linalg.norm(clipped, axis=0) * lengths)
    assert 1.99e6 < added.max() <= 2e6


def test_a_row_within_the_bound_is_left_alone():
    assert clip(np.array([[3.0, 30], [4, 40]]), 1.0, None, 10).tolist() == [[3, 6], [4, 8]]
