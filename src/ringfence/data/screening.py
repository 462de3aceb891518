"""Pointing out features that would flatter a model: ids, and columns that give the label away."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from ringfence.data.columns import column
from ringfence.data.hashing import identities
from ringfence.data.numerals import plain_numbers
from ringfence.data.rows import Rows
from ringfence.data.schema import Feature, Schema

_SAMPLE_ROWS = 2000  # for ids, and of each label for leaks
_FEWEST_ROWS = 20  # below this, all values differ by chance
_FEWEST_OF_A_LABEL = 15
_ENOUGH_OF_A_LABEL = 60  # with fewer, a merely strong feature may come close by luck
_LEAK_SEPARATION = 0.98  # the true positive rate less the false positive rate
_id_name = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|iban|index|key|ref|reference)$|^id[\W_]|^unnamed)"
    r"|[a-z](Id|ID)$"
)


def suspect_columns(
    frames: Mapping[str, pl.DataFrame], schema: Schema, rows: Mapping[str, Rows]
) -> list[str]:
    """One sentence for each suspect feature, with its remedy."""
    largest = max(frames.values(), key=len)
    positives, negatives = (_sample(rows, label) for label in (1, 0))
    warnings = []
    for index, feature in enumerate(schema.features):
        if feature.source != "column":
            continue
        if _gives_label_away(positives[index], negatives[index], feature):
            warnings.append(
                f"Column '{feature.name}' alone tells the labels apart almost perfectly. If it is "
                "filled in only once the outcome is known, leave it out with --ignore."
            )
        elif feature.name != schema.roles.amount and _is_id(column(largest, feature.name), feature):
            warnings.append(
                f"Column '{feature.name}' looks like an id, from which a model learns nothing "
                "that lasts. Name it with --id (or --account), or leave it out with --ignore."
            )
    return warnings


def _sample(rows: Mapping[str, Rows], label: int) -> np.ndarray:
    """The features of evenly spaced rows that have this label, from all banks."""
    positions = {bank: np.flatnonzero(held.labels == label) for bank, held in rows.items()}
    step = sum(map(len, positions.values())) // _SAMPLE_ROWS + 1
    return np.hstack([rows[bank].features[:, at[::step]] for bank, at in positions.items()])


def _gives_label_away(positives: np.ndarray, negatives: np.ndarray, feature: Feature) -> bool:
    n_rarer = min(len(positives), len(negatives))
    if n_rarer < _FEWEST_OF_A_LABEL:
        return False
    # Being empty may be the very thing that tells, so a gap is a value below all others.
    positives, negatives = (np.where(np.isnan(v), -np.inf, v) for v in (positives, negatives))
    separation = _set_separation if feature.kind == "category" else _threshold_separation
    needed = _LEAK_SEPARATION if n_rarer >= _ENOUGH_OF_A_LABEL else 1.0
    return separation(positives, negatives) >= needed


def _threshold_separation(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance: how well the best single threshold parts the two."""
    groups = np.sort(positives), np.sort(negatives)
    cuts = np.concatenate(groups)
    below = [np.searchsorted(group, cuts, side="right") / len(group) for group in groups]
    return float(np.abs(below[0] - below[1]).max())


def _set_separation(positives: np.ndarray, negatives: np.ndarray) -> float:
    """How well the values seen in half of the positives pick out the other half."""
    telling = positives[::2]
    return float(np.isin(positives[1::2], telling).mean() - np.isin(negatives, telling).mean())


def _is_id(cells: pl.Series, feature: Feature) -> bool:
    if feature.kind == "date" or len(cells) < _FEWEST_ROWS:
        return False
    sample = cells.gather_every(len(cells) // _SAMPLE_ROWS + 1).drop_nulls()
    if len(sample) < _FEWEST_ROWS:
        return False
    named_so = _id_name.search(feature.name) is not None
    if feature.kind == "category":
        return len(np.unique(identities(sample))) >= (0.5 if named_so else 0.95) * len(sample)
    numbers = plain_numbers(sample).to_numpy()
    if not np.array_equal(numbers, np.round(numbers)):
        return False
    share_distinct = len(np.unique(numbers)) / len(numbers)
    if named_so:
        return share_distinct >= 0.5
    return share_distinct == 1 and _counts_rows(cells)


def _counts_rows(cells: pl.Series) -> bool:
    """Whether the numbers rise in small steps, as a row number's do, even in a share of a file."""
    steps = np.diff(plain_numbers(cells.head(_SAMPLE_ROWS)).to_numpy())
    return bool((steps > 0).all() and np.median(steps) <= 30)
