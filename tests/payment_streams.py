"""Small random streams of payments, dense in ties, repeats and cycles."""

import numpy as np
import polars as pl

HOUR, DAY = 3600.0, 86400.0
ROLES = {
    "label": "fraud",
    "time": "time",
    "amount": "amount",
    "account": "from",
    "counterparty": "to",
}


def stream(seed, *, n, n_parties=12, gaps=0.0):
    """Times lie on a coarse grid, so that many fall exactly on a window's edge."""
    rng = np.random.default_rng(seed)

    def with_gaps(values, share=gaps):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(n) < share), None)

    return pl.DataFrame(
        {
            "time": np.cumsum(rng.choice([0, 0.5, 1, 6, 24], n, p=[0.2, 0.2, 0.3, 0.2, 0.1]))
            * HOUR,
            "from": with_gaps([f"p{i}" for i in rng.integers(n_parties, size=n)]),
            "to": with_gaps([f"p{i}" for i in rng.integers(n_parties, size=n)]),
            "amount": with_gaps(np.round(rng.lognormal(4, 1, n), 2)),
            "fraud": with_gaps((rng.random(n) < 0.15).astype(int), 0.2),
        }
    )


def replay(history, frame):
    """Observe and label each row in turn. The values come back as a table's do."""
    values = []
    for record in frame.iter_rows(named=True):
        values.append(history.observe(record))
        if history.roles.label is not None:
            history.label(record, record["fraud"] == 1)
    return np.array(values).T
