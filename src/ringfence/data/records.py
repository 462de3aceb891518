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
    """Gives one value for each (name, reader): NaN if the field is absent, null or unnamed."""

    def __init__(self, fields: Sequence[tuple[str | None, Reader]]) -> None:
        self._gaps = [math.nan] * len(fields)
        self._fields = {fold(name): (i, read) for i, (name, read) in enumerate(fields) if name}
        self._by_spelling: dict[str, tuple[int, Reader] | None] = {}

    def __call__(self, record: Mapping[str, Any]) -> list[Any]:
        values = self._gaps.copy()
        known = self._by_spelling
        for key, value in record.items():
            field = known[key] if key in known else self._look_up(key)
            if field is not None and value is not None:
                try:
                    values[field[0]] = field[1](value)
                except WrongTypeError as wanted:
                    raise RingfenceError(f"Field '{key}' must be {wanted}, or null.") from None
        return values

    def _look_up(self, key: str) -> tuple[int, Reader] | None:
        field = self._fields.get(fold(str(key)))
        if len(self._by_spelling) < _SPELLINGS_REMEMBERED:
            self._by_spelling[key] = field
        return field
