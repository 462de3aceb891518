"""A card as people read it: one section for each column, in terms of its cells, not its features.

The two differ where the agreed schema declares values, intervals, special codes or a stand-in.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfence.data.agreed.coding import Coding
from ringfence.data.agreed.declarations import codings
from ringfence.data.roles import fold
from ringfence.data.schema import Schema
from ringfence.models.scorecard.card import Card, Characteristic, Names
from ringfence.models.scorecard.steps import NO_VALUES, Steps, after

_CODES = 100_000


@dataclass(frozen=True)
class Section:
    reason_code: str
    parts: tuple[tuple[Characteristic, Coding], ...]  # a number may have one more, for its codes

    @property
    def coding(self) -> Coding:
        return self.parts[0][1]

    @property
    def is_hashed(self) -> bool:
        """Whether a category's points go by its hash bucket, and not by a declared list."""
        return self.coding.kind == "category" and not self.coding.values

    @property
    def names(self) -> Names:
        if self.is_hashed:
            return self.parts[0][0].names
        return {bucket: (name,) for name, bucket in self.coding.levels.items()}

    def of_cell(self, value: Any) -> int:
        read = (
            each.points.at(np.array([coding.read(value)], np.float32))
            for each, coding in self.parts
        )
        return int(sum(points[0] for points in read))

    def of_features(self, x: np.ndarray) -> np.ndarray:
        items = np.array([each.points.at(x[each.feature]) for each, _ in self.parts], np.int64)
        return items.sum(axis=0)

    def steps(self) -> Steps:
        """The points for a number or a date itself, or for a category's bucket."""
        coding, own, gap = self.coding, self.parts[0][0].points, self.of_cell(None)
        if coding.cuts or coding.special:
            return self._coded_number()
        if not coding.values:
            return Steps(own.edges, own.singles, np.r_[gap, own.levels[1:]])
        declared = np.sort(np.array([*coding.levels.values()], np.float32))
        return Steps(NO_VALUES, declared, np.r_[gap, gap, own.at(declared)])

    def _coded_number(self) -> Steps:
        coding, own = self.coding, self.parts[0][0].points
        edges, singles = (np.array(values, np.float32) for values in (coding.cuts, coding.special))
        if not (coding.cuts or coding.codes_only):
            edges, singles = own.edges, np.union1d(singles, own.singles)
        starts = np.concatenate(([np.finfo(np.float32).min], edges))
        while (taken := np.isin(starts, singles)).any():
            starts = np.where(taken, after(starts), starts)
        cells = [None, *starts.tolist(), *singles.tolist()]
        return Steps(edges, singles, np.array([self.of_cell(cell) for cell in cells], float))


def sections(card: Card, schema: Schema) -> list[Section]:
    by_feature = codings(schema)
    codes = reason_codes({coding.column for coding in by_feature if coding})
    parts: dict[str, list[tuple[Characteristic, Coding]]] = {}
    for each in card.characteristics:
        if coding := by_feature[each.feature]:
            parts.setdefault(coding.column, []).append((each, coding))
    return [Section(codes[column], tuple(own)) for column, own in parts.items()]


def reason_codes(columns: Iterable[str]) -> dict[str, str]:
    """A column's code follows from its name, so it is the same on every card, at every bank."""
    taken: dict[int, str] = {}
    for name in sorted(columns, key=fold):
        number = zlib.crc32(fold(name).encode()) % _CODES
        while number in taken:
            number = (number + 1) % _CODES
        taken[number] = name
    return {name: f"R{number:05d}" for number, name in taken.items()}
