"""Which rows are frauds."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

import numpy as np
import polars as pl

from ringfence.data.cells import NULL_WORDS, as_text, canonical_text, canonical_texts
from ringfence.data.columns import column, first_row
from ringfence.data.roles import Roles, fold
from ringfence.errors import RingfenceError

UNLABELLED = -1
# Supervisors' five classes. A small bank may well have no loan in the worst of them.
LOAN_CLASSES = ("normal", "special mention", "substandard", "doubtful", "loss")

_MOST_CLASSES = 1000
_MEANINGS = dict.fromkeys(("1", "+1", "yes", "y", "true", "t"), 1) | dict.fromkeys(
    ("0", "-1", "no", "n", "false", "f"), 0
)


def encode_labels(frame: pl.DataFrame, roles: Roles) -> np.ndarray:
    """int8: 1 for fraud or default, 0 for the other rows, and -1 where the label is empty.

    An undeclared class is -1 too. If it raised, a job could learn from a bank's refusal that the
    bank has it.
    """
    cells = _label_column(frame, roles)
    values = cells.unique()
    words = canonical_texts(values).to_list()
    declared = _declared_classes(roles)
    if any(_meaning(word, roles) is None for word in declared):  # whether or not a row has it
        raise RingfenceError(
            "The label's declared values are not 0/1, yes/no or true/false. "
            "Name those that mean fraud or default with --positive."
        )
    meanings = [_meaning(w, roles) if w in declared or not declared else UNLABELLED for w in words]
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
    """Refuse a --positive value that no bank has, unless it is known to be a class."""
    if not roles.positive:
        return
    seen = {word for frame in frames for word in label_words(frame, roles)}
    for value in roles.positive:
        if canonical_text(value) not in {*seen, *_declared_classes(roles), *LOAN_CLASSES}:
            raise RingfenceError(
                f"No row has '{value}' in column '{roles.label}'. Check the spelling of "
                "--positive. If it is right, list the label's values under [values] in a --config."
            )


def require_known_classes(frame: pl.DataFrame, roles: Roles) -> None:
    """Refuse a label that is undeclared or misspelt, as it may well be a default."""
    for word, cause in doubtful_classes(frame, roles).items():
        rows = (canonical_texts(_label_column(frame, roles)) == word).fill_null(False)
        raise RingfenceError(
            f"The label in {first_row(rows)} {cause}. Correct it, give its meaning in a --mapping, "
            "or list it among the label's values under [values] in a --config file."
        )


def doubtful_classes(frame: pl.DataFrame, roles: Roles) -> dict[str, str]:
    """What is wrong with each of them, by canonical text."""
    words = [word for word in label_words(frame, roles) if word not in NULL_WORDS]
    if declared := _declared_classes(roles):
        return {word: "is none of its declared values" for word in words if word not in declared}
    positive = {canonical_text(value) or "": value for value in roles.positive}
    return {
        word: f"is nearly '{value}', but would count as a negative"
        for word in words[:_MOST_CLASSES]
        for meant, value in positive.items()
        if word not in positive and _is_slip(word, meant)
    }


def label_words(frame: pl.DataFrame, roles: Roles) -> list[str]:
    """The label's different values, as canonical text."""
    return (
        canonical_texts(_label_column(frame, roles).unique()).drop_nulls().unique().sort().to_list()
    )


def _is_slip(word: str, meant: str) -> bool:
    """`sub-standard` is a slip. `no default`, `grade b` and `late 60` are classes of their own."""
    letters, meant_letters = (re.sub(r"[\W_]", "", text) for text in (word, meant))
    if re.findall(r"[-+<>=]?\d+|[+-]$", word) != re.findall(r"[-+<>=]?\d+|[+-]$", meant):
        return False
    if len(meant_letters) < 4 or letters[:1] != meant_letters[:1]:
        return False
    likeness = SequenceMatcher(None, letters, meant_letters).ratio()
    if meant in LOAN_CLASSES:
        return likeness >= 0.75
    in_series = re.sub(r"[\W_]\w{1,3}$", "", word) == re.sub(r"[\W_]\w{1,3}$", "", meant)
    is_close = likeness >= 0.85 and abs(len(letters) - len(meant_letters)) <= 1
    return likeness == 1 or (is_close and not in_series and word[:-1] != meant[:-1])


def _declared_classes(roles: Roles) -> set[str | None]:
    lists = (
        values for name, values in roles.values.items() if fold(name) == fold(roles.label or "")
    )
    return set(map(canonical_text, next(lists, ())))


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
