"""History features: what they add to detection, and how quickly they are computed.

python -m benchmarks.history [handbook] [amlsim] [speed]
"""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

import ringfence
from benchmarks.common import Lines, main, read, tuned_xgboost
from ringfence.data.history import NAMES, History, history_values
from ringfence.data.history.kernels import DEPTH
from ringfence.data.roles import resolve_roles

TIME, AMOUNT, CARD, TERMINAL = "TX_DATETIME", "TX_AMOUNT", "CUSTOMER_ID", "TERMINAL_ID"
HANDBOOK = {"label": "TX_FRAUD", "time": TIME, "amount": AMOUNT, "account": CARD}
HANDBOOK |= {"counterparty": TERMINAL, "label_delay": "7d"}
ENDS = ("sourceNodeId", "targetNodeId")


def read_handbook() -> pl.DataFrame:
    return read("handbook.parquet").select(TIME, AMOUNT, CARD, TERMINAL, "TX_FRAUD")


def scores_of_both(
    table: pl.DataFrame, training: pl.DataFrame, trained: np.ndarray, **options: str
) -> dict[str, np.ndarray]:
    """Score `table` by Ringfence, and by XGBoost fitted to the same features of `trained` rows."""
    model = ringfence.train({"bank": training}, **options, compare=False).models["bank"]
    x = model.encode(table)
    peer = tuned_xgboost().fit(x[trained], table[options["label"]].to_numpy()[trained])
    return {"Ringfence": model.predict_proba(table)[:, 1], "XGBoost": peer.predict_proba(x)[:, 1]}


def handbook() -> Lines:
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


def account_scores(
    payments: pl.DataFrame, labels: np.ndarray, known: np.ndarray
) -> dict[str, np.ndarray]:
    """An account's score is the highest of its payments', as payer or as payee.

    A payment bears the label of the end that is being scored, if that account is `known`. The
    delay keeps every label out of the features.
    """
    highest: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(labels)))
    for end, other in (ENDS, ENDS[::-1]):
        accounts = payments[end].to_numpy()
        options = {"label": "flagged", "time": "time", "amount": "value", "id": "id"}
        options |= {"account": end, "counterparty": other, "label_delay": "365d"}
        table, trained = payments.with_columns(flagged=labels[accounts]), np.isin(accounts, known)
        training = table.with_columns(pl.when(pl.Series(trained)).then("flagged"))
        for learner, scores in scores_of_both(table, training, trained, **options).items():
            np.maximum.at(highest[learner], accounts, scores)
    return highest


def final_totals(payments: pl.DataFrame, n_accounts: int) -> np.ndarray:
    totals = pl.DataFrame({"node": np.arange(n_accounts)})
    for end in ENDS:
        statistics = ("len", "sum", "mean", "min", "max", "std")
        sums = {f"{end} {name}": getattr(pl.col("value"), name)() for name in statistics}
        totals = totals.join(payments.group_by(node=end).agg(**sums), "node", "left")
    return totals.sort("node").drop("node").to_numpy()


def amlsim() -> Lines:
    """The mean over three folds of accounts."""
    labels = read("amlsim/nodes.parquet").sort("nodeid")["isFraud"].to_numpy()
    payments = read("amlsim/transactions.parquet").with_row_index("id")
    payments = payments.with_columns(pl.col("time") * 86400)
    x, figures = final_totals(payments, len(labels)), defaultdict(list)
    for known, tested in StratifiedKFold(3, shuffle=True, random_state=0).split(x, labels):
        scores = account_scores(payments, labels, known)
        peer = tuned_xgboost().fit(x[known], labels[known])
        scores["XGBoost on each account's final totals"] = peer.predict_proba(x)[:, 1]
        for learner, score in scores.items():
            figures[learner].append(average_precision_score(labels[tested], score[tested]))
    for learner, values in figures.items():
        yield f"AUC-PR: {learner}", f"{np.mean(values):.3f}"
    # Ordinary payments are all of 100 or more, and those of the laundering patterns are below.
    laundering = payments.filter(pl.col("value") < 100).select(ENDS).to_numpy()
    idle = ~np.isin(np.flatnonzero(labels), laundering)
    yield "flagged accounts with no laundering payment", f"{idle.mean():.0%}"
    yield "unflagged accounts with one", str(np.count_nonzero(labels[laundering] == 0))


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


def speed() -> Lines:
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
    main(speed, handbook, amlsim)
