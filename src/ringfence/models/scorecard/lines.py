"""The lines of a printed card: a bin, in words and in figures, and its points."""

from datetime import date, timedelta
from typing import Literal, NamedTuple

import numpy as np

from ringfence.models.scorecard.sections import Section


class Line(NamedTuple):
    kind: Literal["base", "missing", "special", "range", "category", "other"]
    bin: str
    points: int
    low: np.float32 | None = None  # a range's first value, a special code or a hash bucket
    high: np.float32 | None = None  # the first value past a range
    names: tuple[str, ...] = ()


def lines(section: Section) -> list[Line]:
    """The first line that fits a cell gives its points."""
    steps = section.steps()
    singles = list(zip(steps.singles, map(int, steps.of_singles), strict=True))
    found = [Line("missing", "missing", int(steps.levels[0]))]
    if section.coding.kind == "category":
        return [
            *found,
            *_categories(section, singles),
            Line("other", "any other", int(steps.levels[1])),
        ]
    found += [Line("special", f"code {shown(c, section)}", points, c) for c, points in singles]
    ranges = zip(
        [None, *steps.edges], [*steps.edges, None], steps.levels[steps.ranges], strict=True
    )
    return found + [Line("range", _span(a, b, section), int(p), a, b) for a, b, p in ranges]


def shown(value: np.float32 | None, section: Section) -> str | None:
    """The shortest text that reads back as this float32."""
    if value is None:
        return None
    if section.coding.kind == "date" and abs(value) < 700_000:
        return str(date(1970, 1, 1) + timedelta(days=float(value)))
    return np.format_float_positional(value, trim="-")


def _categories(section: Section, singles: list[tuple[np.float32, int]]) -> list[Line]:
    groups, names = sorted({points for _, points in singles}), section.names
    return [
        Line("category", f"group {number}", points, bucket, names=names.get(int(bucket), ()))
        for number, of_group in enumerate(groups, 1)
        for bucket, points in singles
        if points == of_group
    ]


def _span(low: np.float32 | None, high: np.float32 | None, section: Section) -> str:
    start, end = shown(low, section), shown(high, section)
    if start is None:
        return "any value" if end is None else f"below {end}"
    return f"from {start}" if end is None else f"from {start} to below {end}"
