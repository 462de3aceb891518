"""The 0 to 100 risk scale and its four bands."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

Probability = TypeVar("Probability", float, np.ndarray)


class Band(NamedTuple):
    lowest: int
    level: str
    action: str


BANDS = (
    Band(0, "low", "approve"),
    Band(36, "medium", "review"),
    Band(61, "high", "block"),
    Band(80, "critical", "block_and_alert"),
)
_BAND_OF_RISK = [max(b for b in BANDS if b.lowest <= risk) for risk in range(101)]

# The threshold lands just above 60.5, so that rounding error cannot take it below 61.
_SCORE_AT_THRESHOLD = 60.5 + 1e-9


def band(risk: int) -> Band:
    return _BAND_OF_RISK[risk]


def to_risk(score: float) -> int:
    """Round a score from 0 to 100 half up."""
    return math.floor(score + 0.5)


def to_risks(scores: np.ndarray) -> np.ndarray:
    return np.floor(scores + 0.5).astype(np.int64)


def risk_score(probability: Probability, threshold: float) -> Probability:
    """Rescale the odds so that the tuned threshold is where blocking starts.

    Review then starts at about a third of the threshold's odds, and alerts at 2.5 times them.
    """
    towards = probability * (1 - threshold) * _SCORE_AT_THRESHOLD
    against = (1 - probability) * threshold * (100 - _SCORE_AT_THRESHOLD)
    return 100 * towards / (towards + against)
