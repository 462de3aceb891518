"""Made-up tables for the tests on Spark."""

import numpy as np
import polars as pl
from tables import payments

HISTORY = {"time": "time", "amount": "amount", "account": "payer", "counterparty": "payee"}


def transfers(n_rows):
    """Few parties and coarse times, so that ties and cycles abound. Party 0 is very busy."""
    rng = np.random.default_rng(0)
    ends = np.where(rng.random((2, n_rows)) < 0.15, 0, rng.integers(300, size=(2, n_rows)))
    frame = payments(n_rows).with_columns(
        time=rng.integers(500, size=n_rows) * 3600, payer=ends[0], payee=ends[1]
    )
    return frame.with_columns(pl.col("payer", "payee").replace(7, None))


def write_parts(frame, folder, n_parts):
    folder.mkdir()
    for number, part in enumerate(frame.iter_slices(-(-frame.height // n_parts))):
        part.write_parquet(folder / f"part-{number}.parquet")
    return folder
