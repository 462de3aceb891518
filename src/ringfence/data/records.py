"""Reading named fields from one flat record, whatever the letter case of its keys."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ringfence.data.roles import fold
from ringfence.data.values import WrongTypeError
from ringfence.errors import RingfenceError

Reader = Callable[[Any], Any]

_LAYOUTS_REMEMBERED = 128


class FieldReader:
    """Gives one value for each (name, reader): NaN if the field is absent, null or unnamed.

    `gaps` has other values for that case, by position.
    """

    def __init__(
        self, fields: Sequence[tuple[str | None, Reader]], gaps: Mapping[int, Any] | None = None
    ) -> None:
        self._gaps = [(gaps or {}).get(i, math.nan) for i in range(len(fields))]
        self._fields: dict[str, list[tuple[int, Reader]]] = {}
        for i, (name, read) in enumerate(fields):
            if name:
                self._fields.setdefault(fold(name), []).append((i, read))
        # Records mostly have the same keys, and a reader may want only a few of a thousand.
        self._plan_for = lru_cache(_LAYOUTS_REMEMBERED)(self._plan)

    def __call__(self, record: Mapping[str, Any]) -> list[Any]:
        values = self._gaps.copy()
        try:
            for key, i, read in self._plan_for(tuple(record)):
                if (value := record[key]) is not None:
                    values[i] = read(value)
        except WrongTypeError as wanted:
            raise RingfenceError(f"Field '{key}' must be {wanted}, or null.") from None
        return values

    def _plan(self, keys: tuple[str, ...]) -> list[tuple[str, int, Reader]]:
        return [(key, *field) for key in keys for field in self._fields.get(fold(str(key)), ())]
