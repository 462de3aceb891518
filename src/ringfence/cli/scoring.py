"""The commands that use a model: score, evaluate and export."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import ringfence
from ringfence.cli import options as o
from ringfence.errors import RingfenceError

commands = typer.Typer()


@commands.command(epilog="Example: ringfence score run/north.model today.csv --out scores.csv")
def score(
    model: o.ModelFile,
    file: Annotated[str, Argument(help="CSV, TSV, Parquet, JSON Lines or xlsx.", metavar="FILE")],
    out: Annotated[str, Option(help="A .csv or .parquet file.", metavar="FILE")],
    history: Annotated[
        o.Text, Option(help="Earlier rows, for history features.", metavar="FILE")
    ] = None,
    edges: o.Edges = None,
    mapping: o.Mapping = None,
    reasons: Annotated[bool, Option("--reasons", help="Add each row's main reasons.")] = False,
    spark: o.Spark = None,
) -> None:
    """Give each row a probability, a risk and an action."""
    from ringfence.data.formats.writing import check_writable, require_distinct, write_table

    require_distinct(out, model, file, history, mapping, *(edges or ()))
    loaded = ringfence.load(model).with_mapping(mapping)
    if spark is None:
        check_writable(out)
        scores = loaded.score_table(file, history=history, edges=edges, with_reasons=reasons)
        write_table(scores, out, spreadsheet_safe=True)
        counts = dict(scores["action"].value_counts(sort=True).iter_rows())
    elif edges:
        raise RingfenceError("--edges needs the rows in one place. Leave out --spark.")
    else:
        from ringfence.spark.scoring import score

        found = score(loaded, file, out=out, spark=spark, history=history, reasons=reasons)
        counts = dict(found.most_common())
    actions = "".join(f", {n:,} {action}" for action, n in counts.items())
    print(f"Wrote {out}: {sum(counts.values()):,} rows{actions}.")


@commands.command(epilog="Example: ringfence evaluate run/shared.model trial/test.csv --json")
def evaluate(
    model: o.ModelFile,
    file: o.DataFile,
    history: o.History = None,
    edges: o.Edges = None,
    mapping: o.Mapping = None,
    alert_budget: o.AlertBudget = 0.01,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure a model on labelled rows."""
    import msgspec

    from ringfence.cli import display

    loaded = ringfence.load(model).with_mapping(mapping)
    found = ringfence.evaluate(
        loaded, file, history=history, edges=edges, alert_budget=alert_budget
    )
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(found)).decode())
    else:
        display.show_evaluation(found, loaded.record)


@commands.command(epilog="Example: ringfence export run/north.model --out north.json")
def export(
    model: o.ModelFile,
    out: Annotated[Path, Option(help="A .json, .csv or .sql file.", metavar="FILE")],
    names: Annotated[
        Path | None, Option(help="Rows whose values name a card's categories.", metavar="FILE")
    ] = None,
    table: Annotated[
        str, Option(help="The table that the SQL reads.", metavar="NAME")
    ] = "applicants",
) -> None:
    """Write a tree model as XGBoost JSON, or a scorecard as CSV or SQL."""
    from ringfence.data.formats.writing import require_distinct

    require_distinct(out, model, names)
    loaded = ringfence.load(model)
    ringfence.export(loaded, out, names=names, table=table)
    if loaded.card is not None and out.suffix.lower() != ".json":
        print(f"Wrote {out}. It blocks at {loaded.card.cut_off(loaded.threshold)} points or fewer.")
        return
    print(f"Wrote {out}. It blocks from probability {loaded.threshold:.4g}.")
    encoded = any(f.kind != "number" or f.source != "column" for f in loaded.schema.features)
    if encoded or loaded.mapping or loaded.schema.roles.gaps:
        print("Some of its features are encoded. Give XGBoost the matrix from Model.encode(table).")
