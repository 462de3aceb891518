"""The commands for agreeing on columns: `schema draft`, `schema map` and `schema check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import ringfence
from ringfence.cli import options as o

if TYPE_CHECKING:
    from ringfence.workflows.schema.draft import Draft

commands = typer.Typer(
    help="Agree on columns, and fit a bank's file to them.", no_args_is_help=True
)

Agreed = Annotated[Path, Option(help="The agreed schema.", metavar="FILE")]
OutFile = Annotated[Path, Option(help="The .toml file to write.", metavar="FILE")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace --out if it exists.")]


@commands.command(epilog="Example: ringfence schema draft north.csv --label status --positive loss")
def draft(
    source: o.DataFile,
    out: OutFile = Path("ringfence.toml"),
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
    config: o.Config = None,
    header: Annotated[bool, Option("--header", help="The first row does hold names.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draft the agreed schema from one bank's file, with no value from its rows."""
    _show(ringfence.draft_schema(**locals()), f"Wrote {out}. Review it with the other banks.")


@commands.command("map", epilog="Example: ringfence schema map south.csv --out south.toml")
def map_bank(
    source: o.DataFile,
    out: OutFile,
    config: Agreed = Path("ringfence.toml"),
    overwrite: Overwrite = False,
) -> None:
    """Draft one bank's mapping onto the agreed schema."""
    _show(
        ringfence.draft_mapping(**locals()), f"Wrote {out}. Complete it, and keep it at the bank."
    )


@commands.command(epilog="Example: ringfence schema check south.csv --mapping south.toml")
def check(
    source: o.DataFile,
    config: Agreed = Path("ringfence.toml"),
    mapping: o.Mapping = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List all in a bank's file that does not fit. It quotes cells: keep it at the bank."""
    import msgspec

    found = ringfence.check_schema(source, config=config, mapping=mapping)
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(found)).decode())
    else:
        for finding in sorted(found.findings, key=lambda finding: not finding.fault):
            print(
                f"{'Fault' if finding.fault else 'Note'} in '{finding.column}': {finding.problem}"
            )
            if finding.remedy:
                print(f"    {finding.remedy}")
        if found.unused:
            print(f"Not used: {', '.join(found.unused)}.")
        verdict = f"has {len(found.faults)} fault(s) against" if found.faults else "fits"
        print(f"{source}, with {found.rows:,} rows, {verdict} {config}.")
    raise typer.Exit(1 if found.faults else 0)


def _show(written: "Draft", message: str) -> None:
    print(message)
    for note in written.notes:
        print(f"Note: {note}")
