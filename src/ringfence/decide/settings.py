"""The engine file: what it may say, and how it overrides the one that ships with the package."""

import hashlib
import math
import tomllib
from collections.abc import Collection, Iterable
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec

from ringfence.data.roles import fold
from ringfence.errors import RingfenceError

Money = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
Hour = Annotated[float, msgspec.Meta(ge=0, le=24)]
Weight = Annotated[float, msgspec.Meta(ge=0, le=1)]


class EngineSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    weights: dict[str, Weight]
    skip_channels: tuple[str, ...] = ()


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`engines.toml` explains each key."""

    currency: str
    time_zone: str
    home_country: str
    reporting_threshold: Money
    round_amount: Money
    off_hours: tuple[Hour, Hour]
    cash_channels: tuple[str, ...]
    asset_categories: tuple[str, ...]
    resaleable_categories: tuple[str, ...]
    combine: Literal["higher", "model", "engines"]
    time_unit: Annotated[float, msgspec.Meta(gt=0, le=1e9)]
    engines: dict[str, EngineSettings]
    limits: dict[str, tuple[float, float]]
    fields: dict[str, str]

    @property
    def version(self) -> str:
        """A hash of every setting in force. Comments and the order of keys do not count."""
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:12]


def default_text() -> str:
    """The commented engine file that ships with the package."""
    return files(__package__).joinpath("engines.toml").read_text(encoding="utf-8")


def settings_from(given: dict[str, Any]) -> Settings:
    """The default settings, overridden by an engine file's."""
    try:
        return msgspec.convert(_merged(_defaults(), given), Settings)
    except msgspec.ValidationError as error:
        raise RingfenceError(f"{error}. Compare it with the default engine file.") from None


def check_settings(settings: Settings, factors: Collection[str]) -> None:
    """Refuse what would otherwise fail, or mislead, at the first payment."""
    for table in ("engines", "limits", "fields"):
        _require_known(getattr(settings, table), _defaults()[table], f"key in [{table}]")
    for name, engine in settings.engines.items():
        _require_known(engine.weights, factors, f"factor for the {name} engine")
        if abs((total := math.fsum(engine.weights.values())) - 1) > 1e-9:
            raise RingfenceError(
                f"The weights of the {name} engine add up to {total:.10g}. Make them add up to 1."
            )
    for name, (start, full) in settings.limits.items():
        if not 0 < abs(full - start) < math.inf:
            raise RingfenceError(f"The limit {name} needs two finite numbers that differ.")
    if len({fold(name) for name in settings.fields.values()} - {""}) < len(settings.fields):
        raise RingfenceError("Two entries of [fields] are alike or empty. Give each its own name.")
    try:
        ZoneInfo(settings.time_zone)
    except (KeyError, ValueError, OSError):
        raise RingfenceError(
            f"There is no time zone '{settings.time_zone}'. Use a name such as Europe/London."
        ) from None


def _require_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise RingfenceError(f"'{name}' is no {what}. The choices are {', '.join(known)}.")


@cache
def _defaults() -> dict[str, Any]:
    return tomllib.loads(default_text())


def _merged(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, except weights, which only make sense as a whole."""
    merged = defaults | given
    for key in given.keys() & defaults.keys() - {"weights"}:
        if isinstance(given[key], dict) and isinstance(defaults[key], dict):
            merged[key] = _merged(defaults[key], given[key])
    return merged
