"""Which rows are frauds."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from ringfence.data.cells import NULL_WORDS, as_text, canonical_text, canonical_texts
from ringfence.data.columns import column, first_row
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

UNLABELLED = -1

_MEANINGS = dict.fromkeys(("1", "+1", "yes", "y", "true", "t"), 1) | dict.fromkeys(
    ("0", "-1", "no", "n", "false", "f"), 0
)


def encode_labels(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """int8: 1 for fraud or default, 0 for the other rows, and -1 where the label is empty."""
    cells = _label_column(frame, roles)
    values = cells.unique()
    words = canonical_texts(values).to_list()
    meanings = [_meaning(word, roles) for word in words]
    labels = cells.replace_strict(values, pl.Series(meanings, dtype=pl.Int8), default=None)
    if labels.has_nulls():
        raise RingfenceError(
            f"The label in {first_row(labels.is_null())} is none of 0/1, yes/no or true/false. "
            "Name the values that mean fraud or default with --positive."
        )
    if not roles.positive and {"-1", "0"} <= set(words):
        raise RingfenceError(
            f"Column '{cells.name}' has both -1 and 0 as labels. If -1 means unknown, empty those "
            "cells. Otherwise name the values that mean fraud or default with --positive."
        )
    return labels.to_numpy(writable=True)


def require_positives_occur(frames: Iterable[pl.DataFrame], roles: Roles) -> None:
    """Refuse a --positive value that no bank has, which is most likely a slip."""
    if not roles.positive:
        return
    seen = {
        word for frame in frames for word in canonical_texts(_label_column(frame, roles).unique())
    }
    for value in roles.positive:
        if canonical_text(value) not in seen:
            raise RingfenceError(
                f"No row has '{value}' in column '{roles.label}'. Check the spelling of --positive."
            )


def _label_column(frame: pl.DataFrame, roles: Roles) -> pl.Series:
    if roles.label is None:
        raise RingfenceError("No label is given. Name the column that marks fraud with --label.")
    cells = column(frame, roles.label, " for --label")
    return cells if cells.dtype.is_numeric() or cells.dtype == pl.String else as_text(cells)


def _meaning(word: str | None, roles: Roles) -> int | None:
    if word is not None and word in map(canonical_text, roles.positive):
        return 1
    if word is None or word in NULL_WORDS:
        return UNLABELLED
    return 0 if roles.positive else _MEANINGS.get(word)
