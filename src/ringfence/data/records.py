"""Reading named fields from one flat record, whatever the letter case of its keys."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ringfence.data.roles import fold
from ringfence.data.values import WrongTypeError
from ringfence.errors import RingfenceError

Reader = Callable[[Any], Any]

_SPELLINGS_REMEMBERED = 4096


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
        self._by_spelling: dict[str, Sequence[tuple[int, Reader]]] = {}

    def __call__(self, record: Mapping[str, Any]) -> list[Any]:
        values = self._gaps.copy()
        known = self._by_spelling
        for key, value in record.items():
            if value is None:
                continue
            for i, read in known[key] if key in known else self._look_up(key):
                try:
                    values[i] = read(value)
                except WrongTypeError as wanted:
                    raise RingfenceError(f"Field '{key}' must be {wanted}, or null.") from None
        return values

    def _look_up(self, key: str) -> Sequence[tuple[int, Reader]]:
        fields = self._fields.get(fold(str(key)), ())
        if len(self._by_spelling) < _SPELLINGS_REMEMBERED:
            self._by_spelling[key] = fields
        return fields
