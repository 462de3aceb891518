"""What people have declared about each column in the agreed schema, checked and looked up."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from ringfence.data.agreed.coding import Coding, distinct_buckets
from ringfence.data.agreed.units import is_percent
from ringfence.data.cells import canonical_text
from ringfence.data.columns import blaming
from ringfence.data.roles import DECLARATIONS, Kind, Roles, fold
from ringfence.data.schema import Feature, Schema
from ringfence.data.values import WrongTypeError
from ringfence.errors import RingfenceError

SPECIAL_SUFFIX = " (special code)"

_FOR_NUMBERS = ("units", "ranges", "intervals", "special")
_FOR_ROLES: dict[str | None, tuple[str, ...]] = {
    "label": ("types", "values"),
    "amount": ("types", "values", "units", "ranges", "intervals", "gaps"),
}
_LARGEST = 1e38  # features are float32


class Declarations:
    """The tables of `Roles`, by column and in any letter case."""

    def __init__(self, roles: Roles) -> None:
        self._roles = roles
        self._tables = {
            table: {fold(name): entry for name, entry in getattr(roles, table).items()}
            for table in DECLARATIONS
        }
        self.kinds: dict[str, Kind] = {fold(name): self._kind(name) for name in roles.declared()}
        if roles.amount and self.kinds.setdefault(fold(roles.amount), "number") != "number":
            raise RingfenceError(
                f"The amount '{roles.amount}' is a number. Remove it from [types]."
            )

    def get(self, table: str, column: str, default: Any = None) -> Any:
        return self._tables[table].get(fold(column), default)

    def role_of(self, column: str) -> str | None:
        jobs = self._roles.columns().items()
        return next((role for role, name in jobs if fold(name) == fold(column)), None)

    def may_use(self, column: str) -> bool:
        """Whether the column has a role or a type, or may yet turn out to be a feature."""
        named = fold(column) in self.kinds or self.role_of(column) is not None
        return named or self._roles.other_columns == "use"

    def range(self, column: str) -> tuple[float, float]:
        low, high = self.get("ranges", column, (None, None))
        return -math.inf if low is None else low, math.inf if high is None else high

    def coding(self, feature: Feature) -> Coding | None:
        """None for a feature that does not come from one cell."""
        if feature.source == "special":
            return self.column_coding(feature.name.removesuffix(SPECIAL_SUFFIX), codes_only=True)
        if feature.source != "column":
            return None
        if fold(feature.name) in self.kinds:
            return self.column_coding(feature.name)
        return Coding(column=feature.name, kind=feature.kind)

    def coded(self, columns: Iterable[Feature]) -> list[Feature]:
        """The features that these columns give."""
        self.check()
        features = []
        for feature in columns:
            if self.get("intervals", feature.name):
                features.append(Feature(name=feature.name, kind="category"))
                continue
            features.append(feature)
            if self.get("special", feature.name):
                name = feature.name + SPECIAL_SUFFIX
                features.append(Feature(name=name, kind="category", source="special"))
        return features

    def check(self) -> None:
        """Refuse declarations that contradict each other."""
        typed = {fold(name) for name in (*self._roles.types, *self._roles.columns().values())}
        for name in self._roles.declared():
            with blaming(f"Column '{name}' in the schema"):
                if self._roles.other_columns == "ignore" and fold(name) not in typed:
                    raise RingfenceError("It is not under [types]. Add it, or check its spelling.")
                self._check_role(name)
                self._check_numbers(name)
                self._check_levels(self.column_coding(name))
        self._check_classes()

    def _kind(self, name: str) -> Kind:
        """Without a type, what else is declared tells it."""
        if kind := self.get("types", name):
            return kind
        numeric = any(self.get(table, name) is not None for table in _FOR_NUMBERS)
        if not numeric and (self.get("values", name) or isinstance(self.get("gaps", name), str)):
            return "category"
        return "number"

    def column_coding(self, name: str, *, codes_only: bool = False) -> Coding:
        return Coding(
            column=name,
            kind=self.kinds.get(fold(name), "number"),
            values=self.get("values", name, ()),
            cuts=self.get("intervals", name, ()),
            special=self.get("special", name, ()),
            gap=self.get("gaps", name),
            percent=is_percent(self.get("units", name)),
            codes_only=codes_only,
        )

    def _check_role(self, name: str) -> None:
        role = self.role_of(name)
        for table in DECLARATIONS if role else ():
            if self.get(table, name) is not None and table not in _FOR_ROLES.get(role, ("types",)):
                raise RingfenceError(f"[{table}] does not apply to the {role}. Remove the line.")

    def _check_numbers(self, name: str) -> None:
        for table in _FOR_NUMBERS:
            if self.get(table, name) is not None and self.kinds[fold(name)] != "number":
                raise RingfenceError(
                    f"[{table}] is for numbers. Remove the line, or change its type."
                )
        (low, high), cuts = self.range(name), self.get("intervals", name, ())
        if not low < high:
            raise RingfenceError("Write its range with the least value first, as in [0, 100].")
        if not all(abs(number) < _LARGEST for number in (*cuts, *self.get("special", name, ()))):
            raise RingfenceError("Its cut points and special codes must be finite numbers.")
        if not all(below < above for below, above in pairwise(cuts)):
            raise RingfenceError("Write its cut points in rising order, each once.")

    def _check_levels(self, coding: Coding) -> None:
        n_names = len(coding.cuts) + 1 if coding.cuts else 0
        if coding.values and coding.kind != "category" and len(coding.values) != n_names:
            raise RingfenceError(
                "[values] lists a category's values, or names a number's intervals, of which "
                "there is one more than cut points. Correct the list or the type."
            )
        distinct_buckets(map(str, coding.special))
        coding.levels  # noqa: B018 (it refuses levels that cannot be told apart)
        try:
            fits = coding.gap is None or not math.isnan(coding.stand_in)
        except WrongTypeError:
            fits = False
        if not fits:
            raise RingfenceError("What [gaps] gives it is not one of its values. Correct it.")

    def _check_classes(self) -> None:
        classes = self.get("values", self._roles.label or "", ())
        for value in self._roles.positive if classes else ():
            if canonical_text(value) not in map(canonical_text, classes):
                raise RingfenceError(
                    f"--positive names '{value}', which is none of the label's declared values: "
                    f"{', '.join(classes)}. Check its spelling."
                )


def codings(schema: Schema) -> list[Coding | None]:
    """One for each feature. None for those that do not come from one cell."""
    return list(map(Declarations(schema.roles).coding, schema.features))


def level_names(schema: Schema) -> list[dict[int, str]]:
    """For each feature, the name of each bucket that the agreed schema names."""
    return [{at: name for name, at in c.levels.items()} if c else {} for c in codings(schema)]
