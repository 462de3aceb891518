"""The one definition of every history feature, for training, for files and for live payments.

A log is an (n, 4) float64 array of one party's payments in order of time. Features are pure
functions of a payment and five logs, and come out in the order of `features.DEFINITIONS`.

These kernels share a file because Numba's cache does not notice a change in another one.
"""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from ringfence.kernels import kernel

TIME, AMOUNT, OTHER, LOG_AMOUNT = range(4)  # a log's columns; OTHER is the party at the far end
PAID, RECEIVED, FRAUDS = range(3)  # a party's logs; FRAUDS are among those received

HOUR, DAY = 3600.0, 86400.0
DEPTH = 128  # a feature reads at most this many of a log's latest payments
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@intrinsic
def _borrowed(typing_context: Any, array: Any) -> Any:
    """A view that holds no reference, for use while the caller keeps the array alive.

    Numba counts references with an atomic operation at every slice, for which threads that share
    an array would have to take turns.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), generate


@kernel
def position(log: np.ndarray, time: float) -> int:
    """How many of the payments were made at or before `time`."""
    start, n = 0, len(log)
    if n == 0 or log[n - 1, TIME] <= time:
        return n
    while n > 1:  # bisects by arithmetic, as a branch here would be mispredicted half the time
        half = n >> 1
        start += half * (log[start + half - 1, TIME] <= time)
        n -= half
    return start


@kernel
def _until(log: np.ndarray, time: float) -> np.ndarray:
    stop = position(log, time)
    return log[max(0, stop - DEPTH) : stop]


@kernel
def _since(log: np.ndarray, time: float) -> np.ndarray:
    return log[position(log, time) :]


@kernel
def _ratio(value: float, base: float) -> float:
    return value / base if base > 0 else math.nan


@kernel
def _amounts(log: np.ndarray) -> tuple[float, float, float, float, float]:
    """The total, smallest, largest, average and usual amount. Gaps and refunds do not count.

    The usual amount is the geometric mean, which a few huge payments barely move.
    """
    n, total, log_total, smallest, largest = 0, 0.0, 0.0, math.inf, 0.0
    for i in range(len(log)):
        amount = log[i, AMOUNT]
        if amount > 0:
            n, total, log_total = n + 1, total + amount, log_total + log[i, LOG_AMOUNT]
            smallest = amount if amount < smallest else smallest
            largest = amount if amount > largest else largest
    if n == 0:
        return 0.0, math.nan, math.nan, math.nan, math.nan
    return total, smallest, largest, total / n, math.exp(log_total / n)


@kernel
def _count_similar(log: np.ndarray, amount: float) -> float:
    n = 0
    for i in range(len(log)):
        n += abs(log[i, AMOUNT] - amount) <= 0.15 * abs(amount)
    return math.nan if math.isnan(amount) else n


@kernel
def _count_with(log: np.ndarray, party: float) -> float:
    n = 0
    for i in range(len(log)):
        n += log[i, OTHER] == party
    return math.nan if math.isnan(party) else n


@kernel
def _includes(log: np.ndarray, party: float) -> bool:
    i = 0
    while i < len(log) and log[i, OTHER] != party:
        i += 1
    return i < len(log)


@kernel
def _bit(party: float) -> int:
    """One of 64 bits. A set of them rules most parties out without a search."""
    return 0 if math.isnan(party) else 1 << (int(party) & 63)


@kernel
def _count_parties(log: np.ndarray) -> float:
    n, seen = 0, 0
    for i in range(len(log)):
        bit = _bit(log[i, OTHER])
        n += bit != 0 and (seen & bit == 0 or not _includes(log[:i], log[i, OTHER]))
        seen |= bit
    return float(n)


@kernel
def _cycle_length(received: np.ndarray, onward: np.ndarray, payer: float, payee: float) -> float:
    """2 if the payee has paid the payer, 3 if it has by way of a third party, else 0."""
    if payer == payee:
        return 0.0
    seen = 0
    for i in range(len(onward)):
        if onward[i, OTHER] == payer:
            return 2.0
        seen |= _bit(onward[i, OTHER])
    for i in range(len(received)):
        middle, time = received[i, OTHER], received[i, TIME]
        if seen & _bit(middle) and _includes(_until(onward, time), middle):
            return 3.0
    return 0.0


@kernel
def _count_between(log: np.ndarray, start: float, stop: float, now: float) -> float:
    """A busy party's log may not reach back to `start`. Its present pace fills in the rest."""
    n = float(position(log, stop) - position(log, start))
    if len(log) == DEPTH and log[0, TIME] > start:
        n += (min(stop, log[0, TIME]) - start) * DEPTH / max(now - log[0, TIME], 1.0)
    return n


@kernel
def _fraud_share(
    received: np.ndarray, frauds: np.ndarray, start: float, stop: float, now: float
) -> float:
    n_frauds = _count_between(frauds, start, stop, stop)
    return _ratio(n_frauds, max(n_frauds, _count_between(received, start, stop, now)))


@kernel
def _store(out: np.ndarray, known: bool, values: tuple[float, ...]) -> None:
    for i in range(len(values)):
        out[i] = values[i] if known and abs(values[i]) <= _FLOAT32_MAX else math.nan


@kernel
def _of_account(paid: np.ndarray, time: float, amount: float, payee: float) -> tuple[float, ...]:
    """Privacy rests on these seeing no log but the account's own."""
    month = _since(paid, time - 30 * DAY)
    week = _since(month, time - 7 * DAY)
    day = _since(week, time - DAY)
    _, smallest, largest, _, usual = _amounts(paid)
    older_average = _amounts(_until(paid, time - 14 * DAY))[3]  # which a spree cannot raise
    week_total, _, week_largest, _, _ = _amounts(week)
    return (
        float(len(_since(day, time - HOUR))),
        float(len(day)),
        float(len(week)),
        float(len(month)),
        float(len(paid)),
        (time - paid[-1, TIME]) / HOUR if len(paid) else math.nan,
        _amounts(day)[0],
        week_total,
        smallest,
        amount / usual,
        amount / older_average,
        amount / largest,
        week_largest / usual,
        _count_similar(week, amount),
        _count_with(paid, payee),
        _count_parties(week),
    )


@kernel
def _of_flow(
    received: np.ndarray, onward: np.ndarray, time: float, amount: float, payer: float, payee: float
) -> tuple[float, ...]:
    month = _since(received, time - 30 * DAY)
    week = _since(month, time - 7 * DAY)
    return (
        float(len(month)),
        _count_parties(week),
        _amounts(received)[1],
        _ratio(amount, _amounts(_since(week, time - 3 * DAY))[0]),
        _cycle_length(week, _since(_until(onward, time), time - 7 * DAY), payer, payee)
        if len(week)
        else 0.0,
    )


@kernel
def _of_counterparty(
    received: np.ndarray, frauds: np.ndarray, time: float, known_until: float
) -> tuple[float, ...]:
    month = _since(received, time - 30 * DAY)
    week = _since(month, time - 7 * DAY)
    recent = _since(frauds, known_until - 30 * DAY)
    return (
        float(len(_since(week, time - DAY))),
        float(len(month)),
        _count_parties(week),
        _fraud_share(received, recent, known_until - 7 * DAY, known_until, time),
        _fraud_share(received, recent, known_until - 30 * DAY, known_until, time),
        (time - recent[0, TIME]) / DAY if len(recent) else math.nan,
        _count_between(received, recent[-1, TIME], known_until, time) if len(recent) else math.nan,
    )


@kernel
def describe_payer(
    payment: tuple[float, float, float, float],
    paid: np.ndarray,
    received: np.ndarray,
    payee_paid: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the first features of (time, amount, payer, payee). NaN marks what is unknown."""
    time, amount, payer, payee = payment
    account = _of_account(_until(paid, time), time, amount, payee)
    flow = _of_flow(_until(received, time), payee_paid, time, amount, payer, payee)
    _store(out, not math.isnan(time + payer), account)
    _store(out[len(account) :], not math.isnan(time + payer + payee), flow)


@kernel
def describe_payee(
    time: float,
    payee: float,
    label_delay: float,
    received: np.ndarray,
    frauds: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the last features, which are about the counterparty."""
    known_until = time - label_delay
    values = _of_counterparty(
        _until(received, time), _until(frauds, known_until), time, known_until
    )
    _store(out[len(out) - len(values) :], not math.isnan(time + payee), values)


@kernel
def describe_rows(
    payments: np.ndarray,
    label_delay: float,
    entries: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    of_payer: bool,
    targets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Describe one end of each payment, whose five logs lie between `starts` and `stops`."""
    entries, out = _borrowed(entries), _borrowed(out)
    for row in range(len(payments)):
        time, payee = payments[row, 0], payments[row, 3]
        if of_payer:
            describe_payer(
                (time, payments[row, 1], payments[row, 2], payee),
                entries[starts[row, 0] : stops[row, 0]],
                entries[starts[row, 1] : stops[row, 1]],
                entries[starts[row, 2] : stops[row, 2]],
                out[:, targets[row]],
            )
        else:
            received = entries[starts[row, 3] : stops[row, 3]]
            frauds = entries[starts[row, 4] : stops[row, 4]]
            describe_payee(time, payee, label_delay, received, frauds, out[:, targets[row]])
