"""Ways to average (n_banks, n_cells) answers when up to `faulty` of them may be anything at all."""

from typing import Literal, get_args

import numpy as np

from ringfence.errors import RingfenceError

Rule = Literal["sum", "krum", "multi-krum", "median", "trimmed-mean"]
RULES: tuple[Rule, ...] = get_args(Rule)

_MOST_FAULTY_WEIGHT = 0.45


def most_faulty(rule: Rule, n_banks: int) -> int:
    return (n_banks - 3) // 2 if "krum" in rule else (n_banks - 1) // 2


def require_quorum(rule: Rule, *, n_banks: int, faulty: int) -> None:
    if faulty > most_faulty(rule, n_banks):
        needed = 2 * faulty + (3 if "krum" in rule else 1)
        raise RingfenceError(
            f"--aggregate {rule} with --faulty {faulty} needs {needed} banks, but there are "
            f"{n_banks}. Add banks, lower --faulty, or choose another rule."
        )


def distances_apart(answers: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(n_banks, n_banks - 1): each answer's squared distances to the others, nearest first.

    Each is divided by what chance would give for the two banks' sizes, so that a small honest
    bank is no outlier.
    """
    # Centred, or one huge answer would cost the small distances their digits.
    centred = answers - answers[np.argsort(np.abs(answers).sum(axis=1))[len(answers) // 2]]
    products = centred @ centred.T
    squares = np.diag(products)
    distances = (squares[:, None] + squares - 2 * products).clip(0)
    return np.sort(distances / (variances[:, None] + variances), axis=1)[:, 1:]


def krum_scores(distances: np.ndarray, faulty: int) -> np.ndarray:
    """The sum of the nearest n − f − 2 (Blanchard et al., "Machine Learning with Adversaries")."""
    return distances[:, : max(len(distances) - faulty - 2, 1)].sum(axis=1)


def trimmed_mean(answers: np.ndarray, weights: np.ndarray, trim: float) -> np.ndarray:
    """Cell by cell, the weighted mean once this share of the weight is cut from each end.

    A trim of one half gives the median (Yin et al., "Byzantine-Robust Distributed Learning").
    """
    order = np.argsort(answers, axis=0)
    shares = (weights / weights.sum())[order]
    above = np.cumsum(shares, axis=0)
    trim = min(trim, 0.5 - 1e-9)
    kept = above.clip(trim, 1 - trim) - (above - shares).clip(trim, 1 - trim)
    return (kept * np.take_along_axis(answers, order, axis=0)).sum(axis=0) / kept.sum(axis=0)


def heaviest_share(weights: np.ndarray, faulty: int) -> float:
    return float(np.sort(weights)[len(weights) - faulty :].sum() / weights.sum())


def capped(sizes: np.ndarray, faulty: int) -> np.ndarray:
    """Claimed sizes, held down until no `faulty` banks together have a majority."""
    cap = sizes.max()
    while cap > sizes.min() and heaviest_share(sizes.clip(0, cap), faulty) > _MOST_FAULTY_WEIGHT:
        cap *= 0.95
    return sizes.clip(0, cap)
