"""Dealing one table to several banks, to rehearse a consortium."""

import heapq
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from ringfence.data.columns import column
from ringfence.data.duplicates import require_single_export, without_duplicates
from ringfence.data.formats.outputs import replace_tables
from ringfence.data.formats.reading import as_frame
from ringfence.data.hashing import identities
from ringfence.data.labels import encode_labels, require_positives_occur
from ringfence.data.preparation import complete_times
from ringfence.data.roles import RoleOptions, Roles, resolve_roles
from ringfence.errors import RingfenceError

MOST_BANKS = 500


@dataclass(frozen=True, kw_only=True)
class Split:
    """The files that `split` wrote."""

    banks: dict[Path, int]  # each bank's file and its number of rows
    test: Path | None
    test_rows: int
    rows_read: int
    duplicates: int


def split(
    source: Any,
    out: Path | str,
    *,
    banks: int,
    test: float = 0.2,
    by: str | None = None,
    skew: float | None = None,
    seed: int = 0,
    **columns: Unpack[RoleOptions],
) -> Split:
    """Write `out/banks/bank-01...` and `out/test` from a file or a frame, without duplicates."""
    roles = resolve_roles(**columns)
    _require_sensible(banks, roles=roles, by=by, skew=skew, seed=seed)
    if not 0 <= test < 1:
        raise RingfenceError(f"--test must be at least 0 and below 1, such as 0.2, got {test}.")
    table = as_frame(source)
    if table.is_empty():
        raise RingfenceError("The table has no rows to split. Export it again.")
    require_positives_occur([table], roles)
    require_single_export(table, roles)
    distinct = without_duplicates(table, roles).rechunk()  # many small chunks are slow to write
    held_out = _held_out(distinct, test, roles, np.random.default_rng([seed, 1]))
    shares = deal(distinct.filter(~held_out), banks, roles=roles, by=by, skew=skew, seed=seed)

    path = Path(source) if isinstance(source, str | Path) else None
    ending = ".parquet" if path and path.suffix.lower() in (".parquet", ".pq") else ".csv"
    bank_files = {Path(out, "banks", name + ending): share for name, share in shares.items()}
    test_file = {Path(out, "test" + ending): distinct.filter(held_out)} if test else {}
    replace_tables(Path(out), bank_files | test_file, source=path)
    return Split(
        banks={file: share.height for file, share in bank_files.items()},
        test=next(iter(test_file), None),
        test_rows=int(held_out.sum()),
        rows_read=table.height,
        duplicates=table.height - distinct.height,
    )


def deal(
    frame: pl.DataFrame,
    n_banks: int,
    *,
    roles: Roles,
    by: str | None = None,
    skew: float | None = None,
    seed: int = 0,
) -> dict[str, pl.DataFrame]:
    """Share the rows among `bank-01`, `bank-02`..., each keeping their order and none left empty.

    Rows go at random and evenly. Those with one value of `by`, or else of one account, stay
    together. With `skew`, the banks' shares of each label are drawn from a Dirichlet distribution
    with that alpha: the smaller, the less alike the banks.
    """
    _require_sensible(n_banks, roles=roles, by=by, skew=skew, seed=seed)
    rng = np.random.default_rng(seed)
    groups = _groups(frame, roles, by)
    sizes = np.bincount(groups)
    if len(sizes) < n_banks:
        what = f"values of '{by}'" if by else "accounts" if roles.account else "rows"
        raise RingfenceError(
            f"Cannot deal {len(sizes):,} {what} to {n_banks} banks and leave none empty. "
            "Ask for fewer banks."
        )
    if skew is None:
        bank_of_group = _balanced(sizes, n_banks, rng)
    else:
        has_positive = np.bincount(groups, encode_labels(frame, roles) == 1) > 0
        bank_of_group = _skewed(has_positive, n_banks, skew, rng)
    bank_of_row, digits = bank_of_group[groups], max(2, len(str(n_banks)))
    return {f"bank-{k + 1:0{digits}}": frame.filter(bank_of_row == k) for k in range(n_banks)}


def _require_sensible(
    n_banks: int, *, roles: Roles, by: str | None, skew: float | None, seed: int
) -> None:
    if not 1 <= n_banks <= MOST_BANKS:
        raise RingfenceError(f"The number of banks must be 1 to {MOST_BANKS}, got {n_banks}.")
    if seed < 0:
        raise RingfenceError(f"--seed must not be negative, got {seed}.")
    if skew is None:
        return
    if not 0 < skew < math.inf:
        raise RingfenceError(f"--skew must be positive and finite, such as 0.5, got {skew}.")
    if by is not None:
        raise RingfenceError("--by and --skew each decide where a row goes. Give only one.")
    if roles.label is None:
        raise RingfenceError("--skew shares out each label's rows. Name the label with --label.")


def _groups(frame: pl.DataFrame, roles: Roles, by: str | None) -> np.ndarray:
    """Number the rows from 0 so that those which must stay together share a number."""
    if by is not None:
        return np.unique(identities(column(frame, by, " for --by")), return_inverse=True)[1]
    if roles.account is None:
        return np.arange(frame.height)
    accounts = identities(column(frame, roles.account, " for --account"))
    loose = np.flatnonzero(accounts == 0)
    accounts[loose] = loose
    return np.unique(accounts, return_inverse=True)[1]


def _balanced(sizes: np.ndarray, n_banks: int, rng: np.random.Generator) -> np.ndarray:
    """Give each group, the largest first, to the bank with the fewest rows."""
    order = rng.permutation(len(sizes))
    if sizes.max() == 1:
        return order % n_banks
    order = order[np.argsort(-sizes[order], kind="stable")]
    banks = np.empty(len(sizes), np.int64)
    loads = [(0, bank) for bank in range(n_banks)]
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, banks[group] = loads[0]
        heapq.heapreplace(loads, (load + size, loads[0][1]))
    return banks


def _skewed(labels: np.ndarray, n_banks: int, alpha: float, rng: np.random.Generator) -> np.ndarray:
    banks = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        banks[members] = rng.choice(n_banks, len(members), p=rng.dirichlet([alpha] * n_banks))
    for empty in np.setdiff1d(np.arange(n_banks), banks):
        banks[rng.choice(np.flatnonzero(banks == np.bincount(banks).argmax()))] = empty
    return banks


def _held_out(
    frame: pl.DataFrame, share: float, roles: Roles, rng: np.random.Generator
) -> np.ndarray:
    """Mark the test rows: the latest if there is a time, or else that share of each label."""
    labels = encode_labels(frame, roles) if roles.label else np.zeros(frame.height, np.int8)
    held_out = np.zeros(frame.height, bool)
    if share and roles.time is not None:
        held_out = _latest(complete_times(frame, roles), share)
    else:
        for label in (0, 1):
            members = rng.permutation(np.flatnonzero(labels == label))
            held_out[members[: round(share * len(members))]] = True
    if share and not 0 < held_out.sum() < frame.height:
        raise RingfenceError(
            f"--test {share} leaves no rows to test on or none to train on: there are too few "
            "rows, or too few different times. Change the share, or use --test 0."
        )
    return held_out


def _latest(times: np.ndarray, share: float) -> np.ndarray:
    """Cut between two different times, as near to the share as ties allow."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        return np.zeros(len(times), bool)
    n_later = len(times) - np.cumsum(counts)[:-1]
    return times > moments[np.abs(n_later - share * len(times)).argmin()]
