"""History features: what they add to detection, and how quickly they are computed.

RINGFENCE_DATA=folder python benchmarks/history.py [handbook] [amlsim] [speed]
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import ringfence
from ringfence.data.history import NAMES, History, history_values
from ringfence.data.history.kernels import DEPTH
from ringfence.data.roles import resolve_roles

TIME, AMOUNT, CARD, TERMINAL = "TX_DATETIME", "TX_AMOUNT", "CUSTOMER_ID", "TERMINAL_ID"
HANDBOOK = {"label": "TX_FRAUD", "time": TIME, "amount": AMOUNT, "account": CARD}
HANDBOOK |= {"counterparty": TERMINAL, "label_delay": "7d"}
ENDS = ("sourceNodeId", "targetNodeId")


def read(name: str) -> pl.DataFrame:
    return pl.read_parquet(Path(os.environ["RINGFENCE_DATA"]) / name)


def read_handbook() -> pl.DataFrame:
    return read("handbook.parquet").select(TIME, AMOUNT, CARD, TERMINAL, "TX_FRAUD")


def tuned_xgboost() -> XGBClassifier:
    return XGBClassifier(
        n_estimators=200, max_depth=4, learning_rate=0.07, colsample_bytree=0.5, base_score=0.5
    )


def scores_of_both(
    table: pl.DataFrame, training: pl.DataFrame, trained: np.ndarray, **options: str
) -> dict[str, np.ndarray]:
    """Score `table` by Ringfence, and by XGBoost fitted to the same features of `trained` rows."""
    model = ringfence.train({"bank": training}, **options, compare=False).models["bank"]
    x = model.encode(table)
    peer = tuned_xgboost().fit(x[trained], table[options["label"]].to_numpy()[trained])
    return {"Ringfence": model.predict_proba(table)[:, 1], "XGBoost": peer.predict_proba(x)[:, 1]}


def handbook() -> Iterator[tuple[str, str]]:
    """Train for a week, wait a week, and test for a week on the cards not yet known as stolen."""
    day = (pl.col(TIME).dt.date() - date(2018, 7, 25)).dt.total_days()
    stream = read_handbook().filter(day < 21)
    known_from = day.filter((pl.col("TX_FRAUD") == 1) & (day >= 0)).min().over(CARD) + 8
    trained, tested = (
        stream.select(
            trained=day.is_between(0, 6), tested=(day >= 14) & (day < known_from.fill_null(21))
        )
        .to_numpy()
        .T
    )
    labels = stream["TX_FRAUD"].to_numpy()
    for name, rows in {"training": trained, "test": tested}.items():
        yield f"Handbook: {name} rows; frauds", f"{rows.sum():,}; {labels[rows].sum()}"
    options = HANDBOOK | {"period": "2018-07-25..2018-08-01"}
    for learner, scores in scores_of_both(
        stream, stream.filter(day < 7), trained, **options
    ).items():
        figure = average_precision_score(labels[tested], scores[tested])
        yield f"Handbook AUC-PR: {learner}", f"{figure:.3f}"


def amlsim() -> Iterator[tuple[str, str]]:
    """An account's score is the highest of its payments', as payer or as payee.

    A payment bears the label of the end that is being scored. A third of the accounts is held
    out, and the delay keeps every label out of the features.
    """
    labels = read("amlsim/nodes.parquet").sort("nodeid")["isFraud"].to_numpy()
    payments = read("amlsim/transactions.parquet").with_row_index("id")
    payments = payments.with_columns(pl.col("time") * 86400)
    known, tested = train_test_split(
        np.arange(len(labels)), test_size=1 / 3, stratify=labels, random_state=0
    )
    highest = {"Ringfence": np.zeros(len(labels)), "XGBoost": np.zeros(len(labels))}
    totals = pl.DataFrame({"node": np.arange(len(labels))})
    for scored, (end, other) in {"payer": ENDS, "either end": ENDS[::-1]}.items():
        accounts = payments[end].to_numpy()
        options = {"label": "flagged", "time": "time", "amount": "value", "id": "id"}
        options |= {"account": end, "counterparty": other, "label_delay": "365d"}
        table = payments.with_columns(flagged=labels[accounts])
        trained = np.isin(accounts, known)
        training = table.with_columns(pl.when(pl.Series(trained)).then("flagged"))
        for learner, scores in scores_of_both(table, training, trained, **options).items():
            np.maximum.at(highest[learner], accounts, scores)
            figure = average_precision_score(labels[tested], highest[learner][tested])
            yield f"AMLSim AUC-PR, as {scored}: {learner}", f"{figure:.3f}"
        statistics = ("len", "sum", "mean", "min", "max", "std")
        sums = {f"{end} {name}": getattr(pl.col("value"), name)() for name in statistics}
        totals = totals.join(payments.group_by(node=end).agg(**sums), "node", "left")
    x = totals.sort("node").drop("node").to_numpy()
    scores = tuned_xgboost().fit(x[known], labels[known]).predict_proba(x[tested])[:, 1]
    figure = average_precision_score(labels[tested], scores)
    yield "AMLSim AUC-PR, XGBoost on each account's final totals", f"{figure:.3f}"


def polars_windows(stream: pl.DataFrame) -> pl.DataFrame:
    """The features that Polars has a rolling expression for."""
    amount, one = pl.col(AMOUNT), pl.col(AMOUNT).is_not_null().cast(pl.Int32)
    earlier, latest = (
        pl.when(amount > 0).then(amount).shift(),
        {"window_size": DEPTH, "min_samples": 1},
    )

    def total(values: pl.Expr, days: float) -> pl.Expr:
        return values.rolling_sum_by(TIME, timedelta(days), closed="right") - values

    def known(values: pl.Expr, days: int) -> pl.Expr:
        return total(values, days + 7) - total(values, 7)

    usual = earlier.log().rolling_mean(**latest).exp()
    of_card = {
        "payments in the last hour": total(one, 1 / 24),
        "payments in the last day": total(one, 1),
        "payments in the last 7 days": total(one, 7),
        "payments in the last 30 days": total(one, 30),
        "earlier payments": (one.cum_sum() - 1).clip(0, DEPTH),
        "hours since the last payment": pl.col(TIME).diff().dt.total_seconds() / 3600,
        "amount paid in the last day": total(amount, 1),
        "amount paid in the last 7 days": total(amount, 7),
        "smallest earlier amount": earlier.rolling_min(**latest),
        "amount against the usual": amount / usual,
        "amount against the largest earlier": amount / earlier.rolling_max(**latest),
        "largest amount in 7 days against the usual": amount.rolling_max_by(
            TIME, "7d", closed="none"
        )
        / usual,
    }
    of_terminal = {
        "counterparty's payments in the last day": total(one, 1),
        "counterparty's payments in the last 30 days": total(one, 30),
    } | {
        f"counterparty's known fraud rate over {n} days": known(pl.col("TX_FRAUD"), n)
        / known(one, n)
        for n in (7, 30)
    }
    return stream.select(
        **{name: values.over(CARD) for name, values in of_card.items()},
        **{name: values.over(TERMINAL) for name, values in of_terminal.items()},
    )


def polars_groups(stream: pl.DataFrame) -> list[pl.DataFrame]:
    """Fan-out, similar amounts and fan-in, left in Polars' own order to spare it a join."""
    similar = (pl.col(AMOUNT) - pl.last(AMOUNT)).abs() <= 0.15 * pl.last(AMOUNT)
    week = partial(stream.rolling, TIME, period="7d")
    return [
        week(group_by=CARD).agg(pl.n_unique(TERMINAL), similar.sum()),
        week(group_by=TERMINAL).agg(pl.n_unique(CARD)),
    ]


def timed(work: Callable[[], Any]) -> tuple[Any, np.ndarray]:
    """The result, and the seconds by the clock and of CPU."""
    start = np.array([time.perf_counter(), time.process_time()])
    return work(), np.array([time.perf_counter(), time.process_time()]) - start


def speed() -> Iterator[tuple[str, str]]:
    stream, roles = read_handbook(), resolve_roles(**HANDBOOK)
    history_values(stream[:100], roles)  # compiles
    ours, our_time = timed(lambda: history_values(stream, roles))
    theirs, window_time = timed(lambda: polars_windows(stream))
    _, group_time = timed(lambda: polars_groups(stream))
    agreement = min(
        np.isclose(ours[NAMES.index(c.name)], c.to_numpy(), 1e-4, 1e-4, equal_nan=True).mean()
        for c in theirs
    )
    for name, seconds in {
        f"Ringfence, all {len(NAMES)} features": our_time,
        f"Polars, {theirs.width}, by rolling expressions": window_time,
        f"Polars, {theirs.width + 3}, with rolling groups": window_time + group_time,
    }.items():
        yield f"Seconds (CPU) for {len(stream):,} rows: {name}", "{:.2f} ({:.2f})".format(*seconds)
    yield f"Rows on which Polars agrees, at worst (our counts stop at {DEPTH})", f"{agreement:.2%}"

    records, history = stream[-50_000:].to_dicts(), History(roles, stream[:-50_000])
    History(roles).observe(records[0])  # compiles
    _, seconds = timed(lambda: [history.observe(record) for record in records])
    yield "Live, µs of CPU a payment", f"{1e6 * seconds[1] / len(records):.0f}"


if __name__ == "__main__":
    if "RINGFENCE_DATA" not in os.environ:
        sys.exit("Set RINGFENCE_DATA to the folder of public data sets.")
    parts = {part.__name__: part for part in (speed, handbook, amlsim)}
    for name in sys.argv[1:] or parts:
        for what, figure in parts[name]():
            print(f"{what:<70}{figure:>15}", flush=True)
