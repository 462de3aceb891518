"""Every feature through Python, the command line and HTTP, on tables of awkward shapes.

    python -m benchmarks.paths [small usual tenfold wide categories accounts busy]

Each figure is one run, after all paths have run once on the small table. Python calls are given
frames, and commands CSV files.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import polars as pl

import ringfence
from benchmarks import paths_peer as peer
from benchmarks.common import COMMAND
from benchmarks.paths_inputs import SHAPES, Shape
from benchmarks.service import HEADERS, serving
from ringfence.service.limits import BATCH_ROWS

_EXPLAINED = 10  # one row in so many, as XGBoost's explanations are slow
_CELLS_A_BATCH = 15_000
_SINGLES = 200

Call = Callable[[], object]


class Feature(NamedTuple):
    name: str
    python: Call
    command: str
    peer: Call | None = None
    peer_command: str | None = None


def paths(frame: pl.DataFrame, shape: Shape) -> Iterator[Feature]:
    roles = {"label": "fraud", **dict(shape.roles)}
    named = " ".join(f"--{role.replace('_', '-')} {name}" for role, name in roles.items())
    banks, few = {"a": frame[::2], "b": frame[1::2]}, frame[::_EXPLAINED]
    for name, rows in {"all": frame, "few": few, **banks}.items():
        rows.write_csv(f"{name}.csv")
    train = partial(ringfence.train, **roles, compare=False)
    trains = f"train {named} --no-compare"

    def model() -> ringfence.Model:
        return ringfence.load("one/all.model")

    yield Feature(
        "train, one bank",
        lambda: train(frame),
        f"{trains} all.csv --out one",
        lambda: peer.train(frame, "peer.json"),
        "train all.csv peer.json",
    )
    yield Feature("train, two, private", lambda: train(banks), f"{trains} a.csv b.csv --out two")
    for kind in ("logistic", "scorecard"):
        command = f"{trains} all.csv --model {kind} --out {kind}"
        yield Feature(f"train, {kind}", partial(train, frame, model=kind), command)
    yield Feature(
        "score",
        lambda: model().score_table(frame),
        "score one/all.model all.csv --out scores.csv",
        lambda: peer.score("peer.json", frame),
        "score peer.json all.csv scores.csv",
    )
    yield Feature(
        "score with reasons",
        lambda: model().score_table(few, with_reasons=True),
        "score one/all.model few.csv --out scores.csv --reasons",
        lambda: peer.explain("peer.json", few),
        "explain peer.json few.csv scores.csv",
    )
    yield Feature(
        "evaluate",
        lambda: ringfence.evaluate(model(), frame),
        "evaluate one/all.model all.csv",
        lambda: peer.evaluate("peer.json", frame),
        "evaluate peer.json all.csv",
    )
    yield Feature(
        "split",
        lambda: ringfence.split("all.csv", "dealt", banks=4, **roles),
        f"split all.csv --banks 4 --out dealt {named}",
        lambda: peer.split("all.csv", "peer"),
        "split all.csv peer",
    )
    yield Feature(
        "shift, exact",
        lambda: ringfence.shift(banks, **roles, exact=True),
        f"shift a.csv b.csv --exact --out shift {named}",
        lambda: peer.shift(*banks.values()),
        "shift a.csv b.csv",
    )


def timed(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def command_time(program: list[str], line: str) -> float:
    return timed(lambda: subprocess.run([*program, *line.split()], check=True, capture_output=True))


def beside(ours: float, theirs: float | None) -> str:
    return f"{ours:.3g} s" + (f" ({theirs / ours:.1f}×)" if theirs else "")


def over_http(frame: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """The service's peer is in `service.py`. Here the time is that of one payment."""
    rows = (
        frame.drop("fraud")
        .tail(_SINGLES + min(_CELLS_A_BATCH // frame.width, BATCH_ROWS))
        .to_dicts()
    )
    singles, batch = rows[:_SINGLES], rows[_SINGLES:]
    with (
        serving(Path.cwd(), ["ringfence", "serve", "one/all.model"]) as (port, _),
        httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/", headers=HEADERS) as client,
    ):

        def post(route: str, bodies: list[object]) -> None:
            for body in bodies:
                client.post(route, json=body).raise_for_status()

        for name, route, bodies, n_rows in (
            ("decide, one by one", "decisions", singles, len(singles)),
            ("decide, in a batch", "decisions/batch", [batch], len(batch)),
        ):
            yield name, f"{timed(partial(post, route, bodies)) / n_rows * 1e3:.2f} ms"


def measure(shape: Shape) -> Iterator[tuple[str, str]]:
    frame, has_peer = shape.make(), not shape.roles
    with TemporaryDirectory() as scratch, chdir(scratch):
        for path in paths(frame, shape):
            theirs = their_command = None
            if has_peer and path.peer and path.peer_command:
                their_command = command_time([sys.executable, peer.__file__], path.peer_command)
                theirs = timed(path.peer)
            ours = beside(command_time(COMMAND, path.command), their_command)
            yield f"{path.name}: command", ours
            yield f"{path.name}: Python", beside(timed(path.python), theirs)
        for name, figure in over_http(frame):
            yield f"{name}: HTTP", figure


def main() -> None:
    dict(measure(SHAPES["small"]))
    for name in sys.argv[1:] or SHAPES:
        for path, figure in measure(SHAPES[name]):
            print(f"{name:<10} {path:<32} {figure}", flush=True)


if __name__ == "__main__":
    main()
