"""Rows' points, and the reason codes that a refusal would give."""

import numpy as np
import polars as pl

from ringfence.data.schema import Schema
from ringfence.models.scorecard.card import Card
from ringfence.models.scorecard.sections import Section, sections

MOST_CODES = 4


def points_table(card: Card, schema: Schema, x: np.ndarray, *, itemised: bool) -> pl.DataFrame:
    """`points` and `reason_codes` for (n_features, n_rows) features, and perhaps the items."""
    found = sections(card, schema)
    items = np.array([each.of_features(x) for each in found], np.int64)
    items = items.reshape(len(found), x.shape[1])
    total = card.base_points + items.sum(axis=0)
    columns = {"points": total, "reason_codes": _reason_codes(found, items)}
    if itemised:
        columns["base_points"] = np.full(len(total), card.base_points)
        columns |= zip((f"points_{each.coding.column}" for each in found), items, strict=True)
    return pl.DataFrame(columns)


def _reason_codes(found: list[Section], items: np.ndarray) -> pl.Series:
    """The columns that fell furthest below their best. Ties go in the card's order."""
    codes = pl.Series([*(each.reason_code for each in found), None], dtype=pl.String)
    lost = np.array([each.steps().levels.max() for each in found], np.int64)[:, None] - items
    worst = np.argsort(-lost, axis=0, kind="stable")[:MOST_CODES]
    chosen = np.where(np.take_along_axis(lost, worst, axis=0) > 0, worst, len(found))
    ranked = [codes.gather(row) for row in chosen] or [codes.clear(items.shape[1])]
    return pl.select(pl.concat_str(ranked, separator=" ", ignore_nulls=True)).to_series()
