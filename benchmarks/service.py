"""The service beside plain FastAPI with XGBoost's explanations, and search in a large store.

    python -m benchmarks.service [--seconds 6] [--stored 1000000] [--db POSTGRESQL_URL]

Both servers are single processes on loopback, driven by the same load generator with the same
simulated payments. Ringfence also keeps history, runs four engines and stores every decision. The
peer has 100 trees of depth 6, XGBoost's defaults, and stores nothing.

`--db` names an empty PostgreSQL database, which keeps the decisions afterwards.
"""

import argparse
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import msgspec
import numpy as np
import polars as pl
import psutil
import sqlalchemy as sa
import uvloop
import xgboost
from websockets.asyncio.client import connect

import ringfence
from benchmarks.common import free_port
from benchmarks.service_load import Load, Timings
from ringfence.data.simulator import ROLES, simulate
from ringfence.service.store.database import Database
from ringfence.service.store.log import last_seq
from ringfence.service.store.tables import decisions

KEY = secrets.token_hex(16)
HEADERS = {"Authorization": f"Bearer {KEY}"}
EARLIER, LATER = 60_000, 200_000
OURS = ["ringfence", "serve", "bank.model", "--history", "earlier.parquet"]
PEER = ["uvicorn", "service_peer:app", "--app-dir", str(Path(__file__).resolve().parent)]
PEER += ["--no-access-log", "--log-level", "warning"]
QUICK_PRAGMAS = "journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"


def prepare(folder: Path) -> list[bytes]:
    """Train both models, and give the later payments as JSON."""
    payments = simulate(n_payments=EARLIER + LATER, days=30, seed=5)
    earlier = payments.head(EARLIER)
    earlier.write_parquet(folder / "earlier.parquet")
    run = ringfence.train({"bank": earlier}, compare=False, **msgspec.structs.asdict(ROLES))
    run.models["bank"].save(folder / "bank.model")
    numbers = earlier.select(pl.selectors.float())
    table = xgboost.DMatrix(numbers.to_numpy(), earlier["is_fraud"], feature_names=numbers.columns)
    xgboost.train({"objective": "binary:logistic"}, table, 100).save_model(folder / "peer.json")
    return payments.tail(LATER).drop("is_fraud", "scenario").write_ndjson().encode().splitlines()


@contextmanager
def serving(folder: Path, module: list[str]) -> Iterator[tuple[int, psutil.Process]]:
    port = free_port()
    command = [sys.executable, "-m", *module, "--port", str(port)]
    environment = os.environ | {"RINGFENCE_API_KEY": KEY}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as child:
        try:
            deadline = time.monotonic() + 120
            while not answers(port):
                if child.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{module[0]} did not start.")
                time.sleep(0.1)
            yield port, psutil.Process(child.pid)
        finally:
            child.terminate()


def answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


async def measure(name: str, load: Load, server: psutil.Process, seconds: float) -> float:
    await load.run(32, 1)
    cpu = sum(server.cpu_times()[:2])
    busy = await load.run(32, seconds)
    cpu = (sum(server.cpu_times()[:2]) - cpu) / len(busy.latencies)
    single = await load.run(1, seconds / 2)
    figures = f"{busy.ms(50):>9.1f}{busy.ms(99):>9.1f}{single.ms(50):>15.2f}{1e6 * cpu:>12.0f}"
    print(f"{name:<20}{busy.rate:>9,.0f}{figures}", flush=True)
    return busy.rate


async def measure_stream(load: Load, seconds: float) -> None:
    """From sending a payment over HTTP until a reader of the WebSocket has its decision."""
    url, delays = f"ws://127.0.0.1:{load.port}/v1/stream?topics=decision", []
    async with connect(url, additional_headers=HEADERS, proxy=None) as stream:

        async def await_message(sent: float) -> None:
            await stream.recv()
            delays.append(time.perf_counter() - sent)

        await load.run(1, seconds, await_message)
    timings = Timings(delays, seconds)
    print(f"On the WebSocket after {timings.ms(50):.2f} ms (median), {timings.ms(99):.2f} ms (p99)")


def enlarge(store: str, size: int) -> None:
    """Copy the stored decisions under new ids and accounts. Deciding so many would take minutes."""
    columns = decisions.c
    with closing(Database(store)) as database, database.engine.connect() as connection:
        for pragma in QUICK_PRAGMAS if database.is_local else ():
            connection.exec_driver_sql(f"PRAGMA {pragma}")
        first, real = connection.scalar(sa.select(sa.func.min(columns.seq))), last_seq(connection)
        span = connection.scalar(sa.select(sa.func.max(columns.at) - sa.func.min(columns.at)))
        for copy, last in enumerate(range(real, size + first - 1, real - first + 1), 1):
            changed = {"seq": columns.seq + (last + 1 - first), "at": columns.at + copy * span}
            changed |= {name: columns[name] + f"-{copy}" for name in ("id", "account")}
            rows = sa.select(*(changed.get(column.name, column) for column in columns))
            rows = rows.where(columns.seq <= real).limit(size + first - 1 - last)
            connection.execute(decisions.insert().from_select(columns.keys(), rows))
        if not database.is_local:  # as autovacuum would have, in a store that grew slowly
            connection.exec_driver_sql("ANALYZE")
        connection.commit()


def measure_queries(port: int, sample: dict[str, str]) -> None:
    queries = [
        *("statistics", "banks", "decisions", "alerts", "reviews", "reviews?bank=bank-10"),
        f"decisions/{sample['payment_id']}",
        f"decisions?account={sample['account']}",
        f"decisions?counterparty={sample['counterparty']}",
        "decisions?bank=bank-10&min_risk=100",
        "decisions?action=approve&bank=none",
        "decisions?since=2020-01-01T00:00:00Z&before=1000",
    ]
    url = f"http://127.0.0.1:{port}/v1/"
    with httpx.Client(base_url=url, headers=HEADERS, trust_env=False) as client:
        for query in queries:
            times = [client.get(query).raise_for_status().elapsed.total_seconds() for _ in range(9)]
            print(f"  {query:<52}{1e3 * np.median(times):>7.1f}{1e3 * max(times):>9.1f}")


def megabytes(server: psutil.Process) -> str:
    return f"{server.memory_info().rss / 2**20:.0f} MB"


def main(folder: Path, seconds: float, stored: int, url: str | None) -> None:
    bodies, store = prepare(folder), url or str(folder / "ringfence.db")
    command = [*OURS, "--db", store]
    print(f"{'32 connections':<20}requests/s  p50 ms   p99 ms  1 conn., p50   CPU µs each")
    with serving(folder, PEER) as (port, server):
        peer = uvloop.run(measure("FastAPI + XGBoost", Load(port, KEY, bodies), server, seconds))
    with serving(folder, command) as (port, server):
        load, at_start = Load(port, KEY, bodies), megabytes(server)
        ours = uvloop.run(measure("Ringfence", load, server, seconds))
        print(f"Ringfence answers {ours / peer:.1f} times as many.")
        uvloop.run(measure_stream(load, seconds / 3))
        print(f"Memory: {at_start} at the start, {megabytes(server)} after {load.sent:,} payments")
    if stored:
        enlarge(store, stored)
        size = "in PostgreSQL" if url else f"{Path(store).stat().st_size / 2**30:.1f} GiB"
        with serving(folder, command) as (port, server):
            print(f"{f'{stored:,} stored decisions, {size}':<52}median ms  most ms")
            measure_queries(port, json.loads(bodies[0]))
            print(f"Memory: {megabytes(server)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=6, help="of load on each server")
    parser.add_argument("--stored", type=int, default=1_000_000, help="0 skips the large store")
    parser.add_argument("--db", help="an empty PostgreSQL database, in place of SQLite")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments.seconds, arguments.stored, arguments.db)
