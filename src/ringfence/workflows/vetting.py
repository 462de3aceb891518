"""What in a bank's table would spoil a run, and what its reader should be told."""

from collections.abc import Iterable

import polars as pl

from ringfence.data.agreed.strays import find_strays, require_few_strays
from ringfence.data.columns import blaming
from ringfence.data.duplicates import require_single_export
from ringfence.data.labels import require_known_classes, require_positives_occur
from ringfence.data.preparation import FileSummary
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

MOST_STRAYS = 0.05  # of a column's cells
_MANY_DUPLICATES = 0.05


def vetted(bank: str, frame: pl.DataFrame, roles: Roles) -> list[str]:
    """Refuse what would spoil the run, and return notes on the rest."""
    with blaming(bank):
        require_single_export(frame, roles)
        return [f"{bank}: {s.describe()}" for s in require_few_strays(frame, roles, MOST_STRAYS)]


def misfit_notes(frame: pl.DataFrame, roles: Roles) -> list[str]:
    """What `take_in` might refuse, for a bank at its own host.

    A refusal there would tell the coordinator whether the bank has the values that a job names.
    """
    notes = [strays.describe() for strays in find_strays(frame, roles)]
    for check in (require_known_classes, _require_own_positives, require_single_export):
        try:
            check(frame, roles)
        except RingfenceError as error:
            notes.append(str(error))
    return notes


def _require_own_positives(frame: pl.DataFrame, roles: Roles) -> None:
    require_positives_occur([frame], roles)


def many_duplicates(summaries: Iterable[FileSummary], n_read: int) -> list[str]:
    n_distinct = sum(summary.rows + summary.unlabelled for summary in summaries)
    if n_distinct >= (1 - _MANY_DUPLICATES) * n_read:
        return []
    return [
        f"{1 - n_distinct / n_read:.0%} of the rows repeat another and were dropped. If they "
        "are separate cases that look alike, the probabilities are now wrong: "
        "use --duplicates keep."
    ]


def require_rows(n_labelled: int, n_within_period: int) -> None:
    if not n_labelled:
        raise RingfenceError("No row has a label. Fill in the labels, or leave the file out.")
    if not n_within_period:
        raise RingfenceError("No labelled row is within --period. Widen it.")
