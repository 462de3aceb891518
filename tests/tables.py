"""Small made-up tables with a known signal, and short ways to run a federation on them."""

import numpy as np
import polars as pl

from ringfence.bank.in_process import InProcess
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import prepare
from ringfence.data.roles import Roles
from ringfence.learn.catalog import ALGORITHMS
from ringfence.workflows.plan import Plan

CHANNELS = ["web", "shop", "phone", "branch"]
PRIVATE_MODELS = sorted(name for name, algorithm in ALGORITHMS.items() if algorithm.private)


def true_log_odds(frame):
    x, z = frame["x"].to_numpy(), frame["z"].fill_null(0).to_numpy()
    by_web = (frame["channel"] == "web").fill_null(False).to_numpy()
    return -3 + 1.2 * x + 1.5 * by_web + 1.5 * ((x > 0) & (z > 0.5))


def payments(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "z": pl.Series(
                np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
                nan_to_null=True,
            ),
            "amount": rng.lognormal(4, 1, n_rows).round(2),
            "visits": rng.poisson(2, n_rows),
            "channel": pl.Series([*CHANNELS, None]).gather(rng.integers(5, size=n_rows)),
        }
    )
    chance = 1 / (1 + np.exp(-true_log_odds(frame)))
    return frame.with_columns(fraud=(rng.random(n_rows) < chance).astype(int))


def dealt(frame, n_banks):
    return {f"bank-{k + 1:02d}": frame.gather_every(n_banks, k) for k in range(n_banks)}


def brief(model):
    """Options that keep a neural model's training short."""
    return {"settings": {"rounds": 4}} if ALGORITHMS[model].neural else {}


def rows_and_terms(frames, plan):
    schema = infer_schema(frames, plan.roles)
    rows = {bank: prepare(frame, schema)[0] for bank, frame in frames.items()}
    return rows, plan.terms(frames, schema)


def runner_for(frames, **settings):
    return InProcess(*rows_and_terms(frames, Plan(roles=Roles(label="fraud"), **settings)))
