"""Which of a record's fields are absent, and which hold true or false where a number belongs."""

from collections.abc import Iterable, Mapping
from typing import Any

from ringfence.data.agreed.declarations import Declarations
from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.roles import fold
from ringfence.data.schema import Feature, Schema
from ringfence.errors import RingfenceError

_GAPS = (None, "")


def absent(record: Mapping[str, Any], names: list[str]) -> list[str]:
    lacking = [name for name in names if record.get(name) in _GAPS]
    if not lacking:
        return lacking
    given = {fold(name) for name, value in record.items() if value not in _GAPS}
    return [name for name in lacking if fold(name) not in given]


class Quantities:
    """The fields in which true is a mistake, though in a table it would count as 1."""

    def __init__(
        self, of_engines: Iterable[str], schema: Schema | None, mapping: BankMapping
    ) -> None:
        self._names, self._mapping = set(map(fold, of_engines)), mapping
        if schema is not None:
            declared = Declarations(schema.roles)
            columns = [feature for feature in schema.features if feature.source == "column"]
            self._names -= {fold(feature.name) for feature in columns}  # the model knows better
            self._names |= {fold(f.name) for f in columns if _is_quantity(f, declared)}

    def check(self, record: Mapping[str, Any]) -> None:
        if bool not in set(map(type, record.values())):
            return
        for name, value in record.items():
            if type(value) is bool and fold(name) in self._names:
                own = self._mapping.own_name(name)
                raise RingfenceError(f"Field '{own}' must be a number, or null.")


def _is_quantity(feature: Feature, declared: Declarations) -> bool:
    """A column that was declared a number was never looked at, so the schema has to show it."""
    name = feature.name
    if fold(name) not in declared.kinds:
        return feature.kind != "category" and not feature.truths
    measured = any(declared.get(table, name) for table in ("units", "intervals", "special"))
    ranged = declared.get("ranges", name) is not None and declared.range(name) != (0, 1)
    return measured or ranged or declared.role_of(name) == "amount"
