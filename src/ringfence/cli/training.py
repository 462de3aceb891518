"""The commands that make models: demo, split and train."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import ringfence
from ringfence.cli import options as o
from ringfence.cli.serving import Port
from ringfence.errors import RingfenceError

commands = typer.Typer()


@commands.command(epilog="Example: ringfence demo --out ringfence-demo")
def demo(
    out: o.OutFolder = Path("ringfence-demo"),
    seed: o.Seed = 0,
    serve: Annotated[bool, Option("--serve", help="Stream payments to the dashboard.")] = False,
    port: Port = 8000,
) -> None:
    """Simulate ten banks, train privately, and show each one's gain."""
    if serve:
        from ringfence.service.demo.live import Address, Script, serve_demo

        serve_demo(out, Script(seed=seed), Address(port=port))
        return
    from ringfence.cli import display
    from ringfence.workflows.demo import demo

    with display.progress_bars() as progress:
        run = demo(out, seed=seed, progress=progress)
    display.show_run(run.report, out)


@commands.command(epilog="Example: ringfence split cards.csv --banks 10 --label Class --out trial")
def split(
    source: o.DataFile,
    banks: Annotated[int, Option(help="How many banks to deal the rows to.", metavar="N")],
    out: o.OutFolder,
    test: Annotated[float, Option(help="The share of rows kept apart for testing.")] = 0.2,
    by: Annotated[o.Text, Option(help="Keep each value at one bank.", metavar="COL")] = None,
    skew: Annotated[
        float | None, Option(help="Make banks unlike: the smaller, the more.", metavar="ALPHA")
    ] = None,
    seed: o.Seed = 0,
    config: o.Config = None,
    label: o.Label = None,
    positive: o.Positive = None,
    ignore: o.Ignore = None,
    id: o.Id = None,
    time: o.Time = None,
    amount: o.Amount = None,
    account: o.Account = None,
    counterparty: o.Counterparty = None,
    label_delay: o.LabelDelay = None,
    duplicates: o.Duplicates = None,
) -> None:
    """Deal one file to several banks, and keep a test file apart."""
    written = ringfence.split(**locals())
    print(f"Read {written.rows_read:,} rows and dropped {written.duplicates:,} duplicates.")
    for path, n_rows in (written.banks | {written.test: written.test_rows}).items():
        if path is not None:
            print(f"{n_rows:>12,} rows  {path}")


@commands.command(epilog="Example: ringfence train north.csv south.csv --label is_fraud --out run")
def train(
    banks: Annotated[list[str], Argument(help="One file for each bank.", metavar="FILE...")],
    out: o.OutFolder,
    label: o.Label = None,
    model: Annotated[
        str, Option(help="trees, logistic, scorecard, mlp, fedgat-dcnn or er-gnn.", metavar="NAME")
    ] = "trees",
    settings: Annotated[
        list[str] | None, Option("--set", help="One of the model's settings.", metavar="NAME=VALUE")
    ] = None,
    device: Annotated[str, Option(help="cpu or cuda, for neural models.", metavar="NAME")] = "cpu",
    edges: Annotated[
        list[str] | None, Option(help="Edges between rows' ids.", metavar="[BANK=]FILE")
    ] = None,
    link: Annotated[
        str, Option(help="Columns in which equal values link rows.", metavar="A,B")
    ] = "",
    start: Annotated[
        Path | None, Option(help="A neural model to go on training from.", metavar="MODEL")
    ] = None,
    epsilon: o.Epsilon = None,
    delta: o.Delta = None,
    exact: o.Exact = False,
    colluders: o.Colluders = 1,
    aggregate: Annotated[
        str,
        Option(
            help="sum, or against liars: multi-krum, krum, median, trimmed-mean.", metavar="RULE"
        ),
    ] = "sum",
    faulty: Annotated[
        int | None, Option(help="The liars to allow for.  [default: 30% of the banks]", metavar="F")
    ] = None,
    liars: Annotated[o.Text, Option(help="Rehearse with these banks lying.", metavar="A,B")] = None,
    lie: Annotated[
        o.Text, Option(help="How: flip-signs, flip-labels, scale, noise or shift.", metavar="KIND")
    ] = None,
    period: Annotated[
        o.Text, Option(help="Train on these times only; END is left out.", metavar="START..END")
    ] = None,
    test_from: Annotated[
        o.Text, Option(help="Train on earlier rows, and test on these.", metavar="TIME")
    ] = None,
    imbalance: Annotated[
        str, Option(help="none, undersample, weights, smote or hybrid.", metavar="STRATEGY")
    ] = "none",
    drop_shifted: Annotated[
        bool, Option("--drop-shifted", help="Share no column that tells the banks apart.")
    ] = False,
    tune: Annotated[
        str, Option(help="What the threshold is for: f1, alerts or money.", metavar="GOAL")
    ] = "f1",
    alert_budget: o.AlertBudget = 0.01,
    review_cost: Annotated[float, Option(help="The cost of one alert, for --tune money.")] = 5.0,
    compare: Annotated[bool, Option(help="Train again on fewer rows to measure the gain.")] = True,
    simulate_banks: Annotated[
        int | None, Option(help="Deal one file to N banks first.", metavar="N")
    ] = None,
    spark: o.Spark = None,
    seed: o.Seed = 0,
    config: o.Config = None,
    mapping: o.Mappings = None,
    positive: o.Positive = None,
    ignore: o.Ignore = None,
    id: o.Id = None,
    time: o.Time = None,
    amount: o.Amount = None,
    account: o.Account = None,
    counterparty: o.Counterparty = None,
    label_delay: o.LabelDelay = None,
    duplicates: o.Duplicates = None,
) -> None:
    """Train a shared model and each bank's own, and report the gain."""
    options: dict[str, Any] = dict(locals())
    options |= {"settings": _assignments(settings or []), "edges": o.edge_files(edges or [])}
    options["mapping"] = o.mapping_files(mapping)
    from ringfence.cli import display

    with display.progress_bars() as progress:
        run = ringfence.train(**options, progress=progress)
    display.show_run(run.report, out)


def _assignments(texts: list[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise RingfenceError("--set takes a name and a value, as in --set rounds=20.")
    return {name.strip(): value.strip() for name, value in (t.split("=", 1) for t in texts)}
