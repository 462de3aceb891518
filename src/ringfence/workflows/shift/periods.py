"""Two periods of one bank's rows, which stand in for two banks in a test for drift."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.privacy.spending import Period
from ringfence.workflows.intake import within
from ringfence.workflows.plan import parse_moment, parse_period

_ALWAYS = (-math.inf, math.inf)
_A_DATE = 10 * 365 * 86400  # seconds; a smaller time is a count from some start of the file's own
_LAST_DATE = 253402300799


@dataclass(frozen=True)
class Periods:
    first: Period
    second: Period | None  # without it, the first is cut in two
    cut: float | None  # by default, at the middle row
    time_unit: float

    @classmethod
    def parse(
        cls, roles: Roles, *, period: str | None, against: str | None, since: str | float | None
    ) -> Self:
        if roles.time is None:
            raise RingfenceError(
                "There is only one file. Give one for each bank or, to compare two periods of this "
                "one, name its time column with --time and a date with --since."
            )
        first, second = parse_period(period, roles), parse_period(against, roles, "--against")
        if second and (since is not None or not first):
            raise RingfenceError("Give --period and --against together, or else --since.")
        if first and second and max(first[0], second[0]) < min(first[1], second[1]):
            raise RingfenceError("--period and --against overlap. Give two separate periods.")
        return cls(first or _ALWAYS, second, parse_moment(since, roles, "--since"), roles.time_unit)

    def split(self, rows: Rows) -> dict[str, Rows]:
        """Each period's rows, by a name that says when they are from."""
        sides = [within(rows, period) for period in sorted(self._both(rows))]
        if not all(map(len, sides)):
            raise RingfenceError(
                f"One of the two periods has no rows: the file runs from {self._span(rows)}. "
                "Choose other times with --since, or with --period and --against."
            )
        names = zip(("Earlier", "Later"), sides, strict=True)
        return {f"{name} ({self._span(side)})": side for name, side in names}

    def _both(self, rows: Rows) -> list[Period]:
        if self.second is not None:
            return [self.first, self.second]
        start, end = self.first
        cut = _middle(_times(within(rows, self.first))) if self.cut is None else self.cut
        return [(start, min(cut, end)), (max(cut, start), end)]

    def _span(self, rows: Rows) -> str:
        ends = _times(rows).min(), _times(rows).max()
        if _A_DATE < ends[0] <= ends[1] < _LAST_DATE:
            return " to ".join(f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d}" for end in ends)
        return " to ".join(f"{end / self.time_unit:.10g}" for end in ends)


def _times(rows: Rows) -> np.ndarray:
    assert rows.times is not None
    return rows.times


def _middle(times: np.ndarray) -> float:
    """The time that parts the rows most evenly. Many may share one, as in monthly data."""
    moments, counts = np.unique(times, return_counts=True)
    before = np.cumsum(counts) - counts
    return float(moments[np.abs(before - len(times) / 2).argmin()]) if len(times) else 0.0
