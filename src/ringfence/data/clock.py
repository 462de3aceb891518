"""The features that come from a row's time, and which of them a table's times can fill."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

from ringfence.data.roles import Roles
from ringfence.data.schema import Feature
from ringfence.data.values import CLOCK, DAY, read_times

_COARSER = {"day": ["day of week"], "none": []}
_SHORTEST_MONTH = 28 * DAY
_FIRST_ROWS = 100


def clock_features(roles: Roles) -> list[Feature]:
    names = [] if roles.time is None else _COARSER.get(roles.clock, list(CLOCK))
    return [Feature(name=name, kind="number", source="clock") for name in names]


def finest_clock(columns: Iterable[pl.Series], unit: float) -> Literal["auto", "day", "none"]:
    """Dates have no hour. A monthly date's weekday only names the month, and so misleads later."""
    finest: Literal["day", "none"] = "none"
    for cells in columns:
        for some in (cells.head(_FIRST_ROWS), cells):  # the first spare reading the rest twice
            times = np.unique(read_times(some, unit))
            if (times % DAY > 0).any():
                return "auto"
        if (np.diff(times) < _SHORTEST_MONTH).any():
            finest = "day"
    return finest
