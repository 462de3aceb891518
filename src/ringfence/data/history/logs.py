"""Writing payments to logs: one at a time, or a whole table's at once."""

import math

import numpy as np

from ringfence.data.history.kernels import (
    AMOUNT,
    FRAUDS,
    LOG_AMOUNT,
    OTHER,
    PAID,
    RECEIVED,
    TIME,
    position,
)
from ringfence.kernels import kernel


@kernel
def _write(entry: np.ndarray, time: float, amount: float, other: float) -> None:
    entry[TIME], entry[AMOUNT], entry[OTHER] = time, amount, other
    entry[LOG_AMOUNT] = math.log(amount) if amount > 0 else 0.0


@kernel
def inserted(log: np.ndarray, time: float, amount: float, other: float, most: int) -> np.ndarray:
    """A copy of the log with one more payment, less its oldest if it would outgrow `most`."""
    at, dropped = position(log, time), int(len(log) >= most)
    if at < dropped:
        return log
    longer = np.empty((len(log) + 1 - dropped, 4))
    for i in range(dropped, len(log)):
        for column in range(4):
            longer[i - dropped + (i >= at), column] = log[i, column]
    _write(longer[at - dropped], time, amount, other)
    return longer


@kernel
def assign_logs(
    parties: np.ndarray, frauds: np.ndarray, n_parties: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `logs_of` for `fill_logs`, and each log's size. `parties` alternates payer and payee.

    Party -1, the unknown one, gets the last three logs, which stay empty.
    """
    logs_of, sizes = np.empty((len(frauds), 6), np.int32), np.zeros(3 * n_parties + 3, np.int64)
    for row in range(len(frauds)):
        a, b = 3 * parties[2 * row], 3 * parties[2 * row + 1]
        fraud_log = b + FRAUDS if frauds[row] else -1
        logs = (a + PAID, a + RECEIVED, b + PAID, b + RECEIVED, b + FRAUDS, fraud_log)
        for which in range(6):
            logs_of[row, which] = logs[which]
        for which in (0, 3, 5):
            sizes[logs[which]] += logs[which] >= 0
    return logs_of, sizes


@kernel
def fill_logs(
    payments: np.ndarray, logs_of: np.ndarray, stops: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    """Add payments to the logs that lie end to end in `entries`, and so move their `stops`.

    `logs_of` names each payment's five logs (the payer's PAID and RECEIVED, and the payee's three),
    and the fifth again if it is a fraud. Returns where those five stopped before it.
    """
    before = np.empty((len(payments), 5), np.uint32)
    for row in range(len(payments)):
        for which in range(5):
            before[row, which] = stops[logs_of[row, which]]
        for which, other in ((0, payments[row, 3]), (3, payments[row, 2]), (5, payments[row, 2])):
            log = logs_of[row, which]
            if log >= 0:
                _write(entries[stops[log]], payments[row, 0], payments[row, 1], other)
                stops[log] += 1
    return before
