"""History features for whole tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ringfence.data.history.features import NAMES, available
from ringfence.data.history.kernels import FRAUDS, PAID, RECEIVED, describe_rows
from ringfence.data.history.logs import assign_logs, fill_logs
from ringfence.data.history.payments import read_payments
from ringfence.data.roles import Roles
from ringfence.kernels import threaded

_BLOCK_ROWS = 2**17


def history_values(
    frame: pl.DataFrame, roles: Roles, history: pl.DataFrame | None = None
) -> np.ndarray:
    """The (len(NAMES), n_rows) float32 features of `frame`, in its own order.

    Each row sees the rows of both tables with an earlier time. Ties go by position, with all of
    `history` first. Features that the roles do not allow are NaN.
    """
    logs = Logs([frame] if history is None else [history, frame], roles)
    targets = logs.rows - (0 if history is None else history.height)
    values = np.full((len(NAMES), frame.height), np.nan, np.float32)

    def describe_end(job: tuple[np.ndarray, bool]) -> None:
        block, of_payer = job
        # Memory sets the pace, so each party's payments are taken together.
        block = block[np.argsort(logs.logs_of[block, 0 if of_payer else 3])]
        logs.describe(block, of_payer, targets[block], values)

    wanted = np.flatnonzero(targets >= 0)
    blocks = np.split(wanted, range(_BLOCK_ROWS, len(wanted), _BLOCK_ROWS))
    threaded(describe_end, [(block, end) for end in (True, False) for block in blocks])
    values[np.logical_not(available(roles))] = np.nan
    return values


class Logs:
    """Every party's three logs, end to end. Party `p` owns logs `3p`, `3p + 1` and `3p + 2`."""

    def __init__(self, frames: Sequence[pl.DataFrame], roles: Roles) -> None:
        read = [read_payments(frame, roles) for frame in frames if not frame.is_empty()]
        payments = np.concatenate([np.empty((0, 4)), *(part for part, _ in read)])
        frauds = np.concatenate([np.empty(0, bool), *(part for _, part in read)])
        times, self.label_delay = payments[:, 0], float(roles.label_delay)
        self.rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        self.payments = payments.take(self.rows, axis=0)
        self.parties, numbers = _numbered(self.payments[:, 2:].ravel())
        self.logs_of, sizes = assign_logs(numbers, frauds[self.rows], len(self.parties))
        self.starts = np.cumsum(sizes) - sizes
        self.stops = self.starts.copy()
        self.entries = np.empty((sizes.sum(), 4))
        self.stops_before = fill_logs(self.payments, self.logs_of, self.stops, self.entries)

    def describe(
        self, block: np.ndarray, of_payer: bool, targets: np.ndarray, out: np.ndarray
    ) -> None:
        """Write the features of one end of the payments at `block` to `out[:, targets]`."""
        payments, stops = self.payments.take(block, 0), self.stops_before.take(block, 0)
        starts = self.starts.take(self.logs_of.take(block, 0))
        describe_rows(
            payments, self.label_delay, self.entries, starts, stops, of_payer, targets, out
        )

    def by_party(self) -> Iterator[tuple[float, list[np.ndarray]]]:
        """Each party with its logs. The most recently active comes last."""
        latest = np.zeros(len(self.parties) + 1, np.intp)
        for which in (0, 3):
            np.maximum.at(latest, self.logs_of[:, which] // 3, np.arange(len(self.rows)))
        for party in np.argsort(latest[:-1], kind="stable").tolist():
            logs = (3 * party + kind for kind in (PAID, RECEIVED, FRAUDS))
            yield self.parties[party], [self.entries[self.starts[i] : self.stops[i]] for i in logs]


def _numbered(parties: np.ndarray) -> tuple[list[float], np.ndarray]:
    """The distinct parties, and each one's place among them. A gap is -1."""
    cells = pl.Series(parties, nan_to_null=True).cast(pl.Int64)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    numbers = cells.replace_strict(distinct, np.arange(len(distinct)), default=-1)
    return distinct.cast(pl.Float64).to_list(), numbers.cast(pl.Int64).to_numpy(writable=True)
