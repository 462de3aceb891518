"""Which of each bank's rows are set aside to measure the models on."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.federation.terms import Terms
from ringfence.learn.catalog import ALGORITHMS
from ringfence.learn.sampling import FOLDS, folds
from ringfence.workflows.plan import Plan

LATEST_SHARE = 0.2
_POSITIVES_WANTED = 150  # at each bank; more folds are run until it has them
_ROWS_WANTED = 500_000  # or until the folds hold this many rows in all
_NEURAL_COST = 4  # so many times does a row count towards that, for a network

Masks = dict[str, tuple[np.ndarray, np.ndarray]]  # by bank, the rows to train on and to test on


class Trial(NamedTuple):
    taught: dict[str, Rows]
    held: dict[str, Rows]

    @classmethod
    def of(cls, banks: Mapping[str, Rows], masks: Masks) -> "Trial":
        taught, held = (
            {bank: rows.take(np.flatnonzero(masks[bank][side])) for bank, rows in banks.items()}
            for side in (0, 1)
        )
        return cls(taught, held)

    def require_rows(self) -> None:
        if not any(map(len, self.held.values())):
            raise RingfenceError("No labelled row is as late as --test-from. Give an earlier time.")
        if empty := [bank for bank, rows in self.taught.items() if not len(rows)]:
            raise RingfenceError(
                f"{', '.join(empty)}: no row's label was known before --test-from. Give a later "
                "time, or leave the file out."
            )


def from_date(banks: Mapping[str, Rows], terms: Terms) -> Trial | None:
    """The trial of --test-from. Rows whose labels would not have come by then are in no part."""
    if (start := terms.test_from) is None:
        return None
    label_delay = terms.schema.roles.label_delay
    times = {bank: np.asarray(rows.times) for bank, rows in banks.items()}
    return Trial.of(banks, {b: (t + label_delay < start, t >= start) for b, t in times.items()})


def latest(banks: Mapping[str, Rows], label_delay: float) -> Masks:
    masks = {}
    for bank, rows in banks.items():
        times = np.asarray(rows.times)
        later = times > np.quantile(times, 1 - LATEST_SHARE)
        # Labels that would not have arrived yet are left out, unless that is most of them.
        known = times <= times[~later].max() - label_delay
        masks[bank] = (known if 2 * known.sum() > (~later).sum() else ~later, later)
    return masks


def enough_folds(banks: Mapping[str, Rows], plan: Plan) -> Iterator[Masks]:
    of_rows = {bank: folds(rows.units, plan.seed, "comparison") for bank, rows in banks.items()}
    fewest = min(np.count_nonzero(rows.labels) for rows in banks.values())
    n_rows = sum(map(len, banks.values())) * (_NEURAL_COST if ALGORITHMS[plan.model].neural else 1)
    for fold in range(FOLDS):
        if fold * fewest >= FOLDS * _POSITIVES_WANTED or fold * n_rows >= FOLDS * _ROWS_WANTED:
            return
        # A bank whose few rows all fall in the fold keeps them to train on.
        held = {bank: (f == fold) & (f != fold).any() for bank, f in of_rows.items()}
        yield {bank: (~out, out) for bank, out in held.items()}
