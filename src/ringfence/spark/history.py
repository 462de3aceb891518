"""History features for payments that lie in many partitions, with the values of a single table.

A payment goes to the partition of its payer and to that of its payee, which so hold all logs of
their own parties. One feature needs more: a cycle runs through the payer's receipts and the payee's
payments. So the payer's partition forwards the receipts that could close one.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pyspark import RDD

from ringfence.data.history import NAMES, history_values, places
from ringfence.data.history.kernels import DAY, DEPTH
from ringfence.data.history.payments import read_payments
from ringfence.data.roles import Roles
from ringfence.data.schema import Schema
from ringfence.spark.shuffling import count_partitions, dealt, gathered

NO_HOME = -1  # of a payment that is only history for others

_CYCLE = NAMES.index("length of the cycle that this closes")  # from here on, the payee's features
_CYCLE_SECONDS = 7 * DAY
_PAYMENTS_IN_A_PARTITION = 400_000


class Patch(NamedTuple):
    """Some of the history features of some of a home's rows."""

    features: np.ndarray  # places among the schema's
    slots: np.ndarray
    values: np.ndarray  # (n_features, n_slots)


def payments_of(
    frame: pl.DataFrame, roles: Roles, *, order: np.ndarray, home: int, slots: np.ndarray
) -> pl.DataFrame:
    """What history reads of these rows. `order` breaks ties in time.

    A row's features are sent to the partition `home`, for its slot there. Slot -1 wants none.
    """
    payments, frauds = read_payments(frame, roles)
    names = ["time", "amount", "payer", "payee"]
    return (
        pl.from_numpy(payments, names, orient="row")
        .fill_nan(None)
        .cast({"amount": pl.Float32, "payer": pl.Int64, "payee": pl.Int64})
        .with_columns(fraud=frauds.view(np.int8), order=order.astype(np.int64))
        .with_columns(home=np.where(slots < 0, NO_HOME, home).astype(np.int32), slot=slots)
        .cast({"slot": pl.Int32})
        .drop_nulls("time")
    )


def history_patches(
    payments: RDD[pl.DataFrame], n_payments: int, schema: Schema, *, network_only: bool = False
) -> RDD[tuple[int, Patch]]:
    """The payments' history features, addressed to their homes."""
    own, shared = places(schema)
    if network_only:
        mixed = [schema.features[place].source == "network" for place in own]
        own, shared = own[mixed], shared[mixed]
    n_parts = count_partitions(payments, n_payments, _PAYMENTS_IN_A_PARTITION)
    by_party = gathered(payments.flatMap(partial(_to_parties, n_parts=n_parts)), n_parts)
    if _CYCLE in shared:
        forward = partial(_with_forwarded_receipts, n_parts=n_parts)
        by_party = gathered(by_party.mapPartitionsWithIndex(forward), n_parts)
    roles = Roles(
        label="fraud",
        time="time",
        amount="amount",
        account="payer",
        counterparty="payee",
        label_delay=schema.roles.label_delay,
    )
    describe = partial(_describe, n_parts=n_parts, roles=roles, own=own, shared=shared)
    return by_party.mapPartitionsWithIndex(describe)


def apply_patches(features: np.ndarray, patches: Iterable[Patch]) -> None:
    for patch in patches:
        features[np.ix_(patch.features, patch.slots)] = patch.values


def _partition_of(parties: pl.Series, n_parts: int) -> np.ndarray:
    """-1 where there is no party. Parties are hashes already."""
    return (parties % n_parts).fill_null(-1).to_numpy()


def _to_parties(payments: pl.DataFrame, n_parts: int) -> Iterator[tuple[int, pl.DataFrame]]:
    payers, payees = (_partition_of(payments[end], n_parts) for end in ("payer", "payee"))
    first, second = payers >= 0, (payees >= 0) & (payees != payers)
    copies = pl.concat([payments.filter(first), payments.filter(second)])
    return dealt(copies, np.r_[payers[first], payees[second]])


def _in_order(pieces: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(pieces).unique("order").sort("time", "order")


def _with_forwarded_receipts(
    part: int, arrivals: Iterable[list[pl.DataFrame]], n_parts: int
) -> Iterator[tuple[int, pl.DataFrame]]:
    for payments in map(_in_order, filter(None, arrivals)):
        yield part, payments
        receipts, addresses = _receipts_to_forward(payments, part, n_parts)
        yield from dealt(payments[receipts], addresses)


def _receipts_to_forward(
    payments: pl.DataFrame, part: int, n_parts: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each payment out of this partition, its payer's latest receipts, each sent only once."""
    payers, payees = (_partition_of(payments[end], n_parts) for end in ("payer", "payee"))
    n, times = payments.height, payments["time"].to_numpy()
    numbers = pl.concat([payments["payer"], payments["payee"]]).rank("dense").fill_null(0)
    payer_starts, payee_starts = numbers.cast(pl.Int64).to_numpy().reshape(2, n) * n
    received = np.flatnonzero(payees == part)
    logs = np.sort(payee_starts[received] + received)  # by party, and then in order of time
    leaving = np.flatnonzero((payers == part) & (payees >= 0) & (payees != part))
    earliest = np.searchsorted(times, times[leaving] - _CYCLE_SECONDS)
    stops = np.searchsorted(logs, payer_starts[leaving] + leaving)
    starts = np.maximum(np.searchsorted(logs, payer_starts[leaving] + earliest), stops - DEPTH)
    offsets = payees[leaving] * n  # keeps the spans for one partition apart from the others'
    addresses, entries = np.divmod(_covered(offsets + starts, offsets + stops), n)
    return logs[entries] % n, addresses


def _covered(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The numbers that lie in any of these spans, each once."""
    order = np.argsort(starts)
    starts, stops = starts[order], np.maximum.accumulate(stops[order])
    starts[1:] = np.maximum(starts[1:], stops[:-1])
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def _describe(
    part: int,
    arrivals: Iterable[list[pl.DataFrame]],
    n_parts: int,
    roles: Roles,
    own: np.ndarray,
    shared: np.ndarray,
) -> Iterator[tuple[int, Patch]]:
    for payments in map(_in_order, filter(None, arrivals)):
        values = history_values(payments, roles)
        places_at_home = payments.select("home", "slot").with_row_index()
        for end, wanted in (("payer", shared < _CYCLE), ("payee", shared >= _CYCLE)):
            is_ours = (_partition_of(payments[end], n_parts) == part) & wanted.any()
            ours = places_at_home.filter(is_ours, pl.col("home") != NO_HOME)
            for home, rows in dealt(ours, ours["home"].to_numpy()):
                found = values[np.ix_(shared[wanted], rows["index"].to_numpy())]
                yield home, Patch(own[wanted], rows["slot"].to_numpy(), found)
