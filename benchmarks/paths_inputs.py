"""Simulated tables of awkward shapes, for `paths.py`. No default was tuned on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl


class Shape(NamedTuple):
    make: Callable[[], pl.DataFrame]
    roles: tuple[tuple[str, str], ...] = ()  # with these it has history, which no peer computes


def table(n_rows: int, n_numbers: int = 26, n_values: int = 40) -> pl.DataFrame:
    """About 2% are frauds. One number has gaps, and four more columns are text."""
    random = np.random.default_rng(n_rows + n_numbers)
    x = random.standard_t(5, (n_numbers, n_rows)).round(4)
    codes = random.integers([[n_values], [200], [12], [3]], size=(4, n_rows))
    log_odds = x[0] + np.abs(x[1]) * (x[2] > 0) - x[3] / 2 + (codes[2] == 0) - 6
    x[4, random.random(n_rows) < 0.1] = np.nan
    columns = {f"x{k}": pl.Series(values, nan_to_null=True) for k, values in enumerate(x)}
    columns |= {f"code{k}": "v" + pl.Series(c).cast(pl.String) for k, c in enumerate(codes)}
    return pl.DataFrame(columns).with_columns(
        fraud=(log_odds + random.logistic(size=n_rows) > 0).astype(np.int8)
    )


def payments(n_rows: int, *, busiest: float) -> pl.DataFrame:
    """A month of payments, of which one account makes this share."""
    random = np.random.default_rng(1)
    accounts = random.integers(1, n_rows // 20, n_rows) * (random.random(n_rows) >= busiest)
    return table(n_rows, 6).with_columns(
        time=np.sort(random.integers(30 * 86400, size=n_rows)),
        amount=random.lognormal(4, 1, n_rows).round(2),
        account=accounts,
        payee=random.integers(n_rows // 50, size=n_rows),
    )


_HISTORY = (
    *((role, role) for role in ("time", "amount", "account")),
    ("counterparty", "payee"),
    ("label_delay", "1d"),
)
SHAPES = {
    "small": Shape(lambda: table(2_000)),
    "usual": Shape(lambda: table(50_000)),
    "tenfold": Shape(lambda: table(500_000)),
    "wide": Shape(lambda: table(5_000, 1_000)),
    "categories": Shape(lambda: table(1_000_000, 6, 10**12)),
    "accounts": Shape(lambda: payments(100_000, busiest=0.0), _HISTORY),
    "busy": Shape(lambda: payments(100_000, busiest=0.5), _HISTORY),
}
