"""The settings in the form that factors use."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from ringfence.data.cells import canonical_text
from ringfence.decide.facts import Word
from ringfence.decide.settings import Settings

Ramp = Callable[[float], float]

_CALENDAR = (-6e10, 2.5e11)  # seconds since 1970 that `datetime` can hold in every zone


class Rules:
    """Each of the file's `[limits]` is an attribute: a function from a fact to a strength."""

    def __init__(self, settings: Settings) -> None:
        self.currency = settings.currency
        self.reporting_threshold = settings.reporting_threshold
        self.round_amount = settings.round_amount
        self.cash_channels = words(settings.cash_channels)
        self.asset_categories = words(settings.asset_categories)
        self.resaleable_categories = words(settings.resaleable_categories)
        self._home = canonical_text(settings.home_country)
        self._zone = ZoneInfo(settings.time_zone)
        self._off_hours = settings.off_hours
        for name, (start, full) in settings.limits.items():
            setattr(self, name, _ramp(start, full))

    if TYPE_CHECKING:

        def __getattr__(self, limit: str) -> Ramp: ...

    def is_abroad(self, country: Word) -> bool:
        return isinstance(country, str) and country != self._home

    def is_off_hours(self, time: float) -> bool:
        if not _CALENDAR[0] < time < _CALENDAR[1]:
            return False
        local = datetime.fromtimestamp(time, self._zone)
        hour, (start, end) = local.hour + local.minute / 60, self._off_hours
        return start <= hour < end if start <= end else not end <= hour < start


def words(texts: Iterable[str]) -> frozenset[str | None]:
    return frozenset(map(canonical_text, texts))


def _ramp(start: float, full: float) -> Ramp:
    """0 up to `start`, 1 from `full`, and 0 for a missing fact."""
    width = full - start

    def ramp(value: float) -> float:
        share = (value - start) / width
        return 1.0 if share >= 1 else share if share > 0 else 0.0

    return ramp
