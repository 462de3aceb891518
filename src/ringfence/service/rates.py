"""Holding each key to its rate."""

import math
import time
from collections.abc import Callable

from ringfence.service.problems import TooOftenError


class Allowance:
    """A bucket that holds a second's worth. A batch may overdraw it, and the key then waits."""

    def __init__(self, rate: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._left, self._as_of = float(rate), clock()

    def admit(self) -> None:
        now = self._clock()
        self._left = min(self._left + (now - self._as_of) * self._rate, self._rate)
        self._as_of = now
        if self._left < 1:
            raise TooOftenError(self._rate, math.ceil((1 - self._left) / self._rate))
        self._left -= 1

    def charge(self, more: int) -> None:
        self._left -= more
