"""Without noise the statistics are SciPy's and scikit-learn's. With it, they allow for it."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from ringfence.learn.shift.statistics import (
    area_under_curve,
    cramers_v,
    denoised,
    independence,
    stability_indices,
)

SHARES = np.array([0.0, 0.02, 0.08, 0.2, 0.3, 0.4])


def table(rng, sizes, first=SHARES):
    shares = [first, *[SHARES] * (len(sizes) - 1)]
    return np.array([rng.multinomial(n, p) for n, p in zip(sizes, shares, strict=True)], float)


@pytest.mark.parametrize("seed", range(10))
def test_an_exact_table_gives_scipys_figures(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 200, rng.integers(2, 7, size=2))
    with_empty_bin = np.c_[counts, np.zeros(len(counts))]
    found, wanted = independence(with_empty_bin), stats.chi2_contingency(counts, correction=False)
    assert (found.chi_square, found.df, found.p) == pytest.approx(
        (wanted.statistic, wanted.dof, wanted.pvalue)
    )
    assert cramers_v(with_empty_bin) == pytest.approx(stats.contingency.association(counts))
    own, others = counts[0], counts[1:].sum(axis=0)
    both_ways = stats.entropy(own, others) + stats.entropy(others, own)
    assert stability_indices(with_empty_bin)[0] == pytest.approx(both_ways)


@pytest.mark.parametrize("sizes", [(3000, 3000), (400, 30_000), (300, 2000, 2000, 9000)])
def test_like_banks_get_honest_p_values_under_noise(sizes):
    rng = np.random.default_rng(0)
    noisy = [table(rng, sizes) + rng.normal(0, 40, (len(sizes), 6)) for _ in range(500)]
    corrected = np.array([independence(counts, 40).p for counts in noisy])
    assert 0.02 < np.mean(corrected < 0.05) < 0.08
    assert np.mean([independence(counts.clip(0)).p < 0.05 for counts in noisy]) > 0.8


def test_noise_is_taken_out_of_the_size_of_a_shift():
    rng, shifted = np.random.default_rng(0), SHARES[[0, 1, 2, 5, 4, 3]]

    def mean_v(first, noise):
        noisy = (table(rng, (3000, 3000), first) + rng.normal(0, noise, (2, 6)) for _ in range(200))
        return np.mean([cramers_v(denoised(counts, noise)) for counts in noisy])

    assert mean_v(shifted, 50) == pytest.approx(mean_v(shifted, 0), abs=0.025)
    assert mean_v(SHARES, 50) < mean_v(SHARES, 0) + 0.015


@pytest.mark.parametrize("noise", [0, 20])
def test_the_auc_is_scikit_learns_and_its_error_is_its_spread(noise):
    rng, rows = np.random.default_rng(1), np.array([500, 4000])
    found = []
    for _ in range(400):
        counts = table(rng, rows, SHARES[[0, 1, 2, 5, 4, 3]])
        jitter = rng.normal(0, noise, counts.shape)
        shares = (counts + jitter - jitter.mean(axis=1, keepdims=True)) / rows[:, None]
        found.append(area_under_curve(shares, rows, (noise / rows) ** 2))
    aucs, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(aucs.std(), rel=0.12)
    labels, scores = np.repeat([1, 0], 6), np.tile(np.arange(6), 2)
    wanted = roc_auc_score(labels, scores, sample_weight=counts.ravel())
    assert aucs[-1] == pytest.approx(wanted, abs=4 * errors[-1] if noise else 1e-12)
