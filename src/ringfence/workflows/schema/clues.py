"""Signs that a bank means something else by a name or a number than the agreed schema does."""

import difflib
import re
from collections.abc import Iterable

import numpy as np

from ringfence.data.agreed.coding import number_text
from ringfence.data.roles import fold

_CODE = re.compile(r"-[1-9]|-?9+[0-9]|-?9{3,}\.9+|-?8{3,}|-?7{3,}")
_SURE_CODE = re.compile(r"-9{2}.*|9{3}.*")
_MOST_CODES = 4  # at each end of a column
_APART = 1.5  # times the nearest ordinary value
_FACTORS = (1e-6, 0.001, 0.01, 1 / 12, 12, 100, 1000)


def squashed(name: str) -> str:
    """`Annual income` and `annual_income` are then the same."""
    return re.sub(r"[\W_]", "", fold(name))


def near_names(wanted: str, names: Iterable[str]) -> list[str]:
    """Up to three, the nearest first."""
    by_letters, letters = {squashed(name): name for name in names}, squashed(wanted)
    close = difflib.get_close_matches(letters, by_letters)
    within = [
        other
        for other in by_letters
        if min(len(other), len(letters)) > 2 and (letters in other or other in letters)
    ]
    return [by_letters[other] for other in dict.fromkeys(close + within)][:3]


def likely_codes(numbers: np.ndarray) -> list[float]:
    """Values such as -999 that recur at either end of a column, apart from all the others."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    shaped = {
        value
        for ends in (slice(_MOST_CODES), slice(-_MOST_CODES, None))
        for value, count in zip(values[ends].tolist(), counts[ends], strict=True)
        if _CODE.fullmatch(number_text(value)) and (count > 1 or is_surely_code(value))
    }
    ordinary = values[~np.isin(values, list(shaped))]
    if not len(ordinary):
        return []
    low, high = min(ordinary[0], 0) * _APART, max(ordinary[-1], 1) * _APART
    return sorted(value for value in shaped if not low <= value <= high)


def is_surely_code(value: float) -> bool:
    """Unlike -1 or 98, which some columns do hold as quantities."""
    return _SURE_CODE.fullmatch(number_text(value)) is not None


def fitting_factor(numbers: np.ndarray, low: float, high: float) -> float | None:
    """The greatest usual factor between units that brings nearly all numbers into the range."""
    numbers = numbers[np.isfinite(numbers)].astype(np.float64)
    fitting = (f for f in _FACTORS if np.mean((low <= numbers * f) & (numbers * f <= high)) >= 0.98)
    return max(fitting, default=None)
