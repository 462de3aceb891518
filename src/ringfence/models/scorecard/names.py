"""Names for a card's categories, which it knows only by hash. They come from a bank's own rows."""

import msgspec
import polars as pl

from ringfence.data.agreed.declarations import codings
from ringfence.data.columns import column, header
from ringfence.data.hashing import bucket_names
from ringfence.data.schema import Schema
from ringfence.models.scorecard.card import Card, Names


def category_names(frame: pl.DataFrame, schema: Schema) -> dict[int, Names]:
    """By feature, the commonest values in each bucket, each in its commonest spelling."""
    return {
        feature: bucket_names(column(frame, coding.column))
        for feature, coding in enumerate(codings(schema))
        if coding and coding.kind == "category" and not coding.values
        if coding.column in header(frame)
    }


def named(card: Card, names: dict[int, Names]) -> Card:
    """The card with those names that it has points for."""
    characteristics = []
    for each in card.characteristics:
        known = each.names | names.get(each.feature, {})
        listed = {b: known[b] for b in each.points.singles.tolist() if b in known}
        characteristics.append(
            msgspec.structs.replace(each, names={int(b): own for b, own in listed.items()})
        )
    return msgspec.structs.replace(card, characteristics=tuple(characteristics))
