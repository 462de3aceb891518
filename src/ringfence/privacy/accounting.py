"""How much noise a privacy budget needs.

Gaussian answers compose exactly: answers with sensitivity Δᵢ and noise σᵢ are together as private
as one with μ² = Σ (Δᵢ/σᵢ)², even if each query depends on earlier answers (Dong, Roth and Su,
"Gaussian Differential Privacy"). So a run's budget is one μ, and each query spends a share of μ².
"""

import math
from functools import lru_cache

import msgspec

from ringfence.errors import RingfenceError

SMALLEST_EPSILON = 1e-3
LARGEST_EPSILON = 500.0


class Budget(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """(ε, δ) for a whole run, not for a round."""

    epsilon: float = 1.0
    delta: float = 1e-6

    def __post_init__(self) -> None:
        if not SMALLEST_EPSILON <= self.epsilon <= LARGEST_EPSILON:  # NaN fails too
            raise RingfenceError(
                f"epsilon must be from {SMALLEST_EPSILON} to {LARGEST_EPSILON:g}, got "
                f"{self.epsilon}. The default is 1. For no noise at all, use --exact."
            )
        if not 1e-15 <= self.delta <= 1e-3:
            raise RingfenceError(
                f"delta must be from 1e-15 to 0.001, got {self.delta}. The default is 1e-6."
            )
        # So that 1 and 1.0 are the same bytes, which banks sign and models are named by.
        msgspec.structs.force_setattr(self, "epsilon", float(self.epsilon))

    def noise(self, spend: float) -> float:
        """The standard deviation, for sensitivity 1, that spends this share of the budget."""
        return 1 / (_largest_mu(self.epsilon, self.delta) * math.sqrt(spend))


def honest_banks(*, n_banks: int, colluders: int) -> int:
    """How many banks' noise must be enough by itself, as colluders can subtract their own."""
    return max(1, n_banks - colluders)


def gaussian_delta(*, mu: float, epsilon: float) -> float:
    """The exact δ at ε of a Gaussian answer whose sensitivity is `mu` standard deviations."""

    def tail(x: float) -> float:
        return math.erfc(x / math.sqrt(2)) / 2

    return tail(epsilon / mu - mu / 2) - math.exp(epsilon) * tail(epsilon / mu + mu / 2)


@lru_cache
def _largest_mu(epsilon: float, delta: float) -> float:
    """Bisection that ends on the safe side, which a root finder does not promise."""
    # The hair's breadth covers rounding, and the gap between discrete and continuous noise.
    allowed = delta * (1 - 1e-6)
    safe, unsafe = 0.0, 100.0
    for _ in range(80):
        mu = (safe + unsafe) / 2
        if gaussian_delta(mu=mu, epsilon=epsilon) <= allowed:
            safe = mu
        else:
            unsafe = mu
    return safe
