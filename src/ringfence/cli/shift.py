"""The commands that tell banks, or periods, apart: `shift` and `consortium shift`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import ringfence
from ringfence.cli import options as o
from ringfence.cli.consortium import KitFolder, flare_kit, operator

if TYPE_CHECKING:
    from ringfence.workflows.shift.report import ShiftReport

commands = typer.Typer()

_FEATURES_SHOWN = 10


@commands.command(epilog="Example: ringfence shift north.csv south.csv --label default --out shift")
def shift(
    banks: Annotated[
        list[Path], Argument(help="One file for each bank, or one with --time.", metavar="FILE...")
    ],
    out: o.OutFolder,
    label: o.Label = None,
    epsilon: o.Epsilon = None,
    delta: o.Delta = None,
    exact: o.Exact = False,
    colluders: o.Colluders = 1,
    since: Annotated[
        o.Text,
        Option(help="Compare one file's rows from then on with those before.", metavar="TIME"),
    ] = None,
    period: Annotated[
        o.Text, Option(help="Only these times; END is left out.", metavar="START..END")
    ] = None,
    against: Annotated[
        o.Text, Option(help="Compare one file's --period with this one.", metavar="START..END")
    ] = None,
    mapping: o.Mappings = None,
    seed: o.Seed = 0,
    config: o.Config = None,
    positive: o.Positive = None,
    ignore: o.Ignore = None,
    id: o.Id = None,
    time: Annotated[o.Text, Option(help="Each row's time.", metavar="COL")] = None,
    amount: o.Amount = None,
    account: o.Account = None,
    counterparty: o.Counterparty = None,
    label_delay: o.LabelDelay = None,
    duplicates: o.Duplicates = None,
) -> None:
    """Test whether banks, or two periods, differ, and in which columns."""
    options: dict[str, Any] = dict(locals())
    options["mapping"] = o.mapping_files(mapping)
    from ringfence.cli import display

    with display.progress_bars() as progress:
        report = ringfence.shift(**options, progress=progress)
    _show(report, out)


@operator.command("shift", epilog="Example: ringfence consortium shift kits/coordinator job.toml")
def shift_between_hosts(
    kit: KitFolder,
    job: Annotated[Path, Argument(help="The job file.", metavar="JOB")],
    out: Annotated[
        Path | None, Option(help="Where a copy of the report goes.", metavar="DIR")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with its unfinished run.")] = False,
) -> None:
    """Test whether the banks differ in a job file's columns."""
    opened = flare_kit(kit, "coordinator")
    from ringfence.cli import display
    from ringfence.consortium.jobs import read_job
    from ringfence.consortium.operating import run_job

    with display.progress_bars() as progress:
        checkpoint = run_job(opened, read_job(job).shift_test(), resume=resume, progress=progress)
    print(f"Run {checkpoint.folder.name} took {checkpoint.status.round_trips} round trips.")
    if out is not None:
        checkpoint.shift_report.save(out)
    _show(checkpoint.shift_report, out or checkpoint.folder)


def _show(report: "ShiftReport", out: Path) -> None:
    from ringfence.cli.display import print_table
    from ringfence.workflows.report_page import interval, score

    print_table(
        ("AUC", "All features", "95% interval", "After the drop", "Against itself"),
        (
            (b.name, score(b.before), interval(b.before), score(b.after), score(b.control))
            for b in report.banks
        ),
    )
    if differing := [feature for feature in report.features if feature.differs]:
        print_table(
            ("Differs", "Cramér's V", "Stability index", "p"),
            (
                (f.name, f"{f.cramers_v:.3f}", f"{f.stability_index:.3f}", _p_value(f.p))
                for f in differing[:_FEATURES_SHOWN]
            ),
        )
    print(f"{report.headline}: AUC {report.auc_before:.3f}.")
    if report.dropped:
        print(f"Without {', '.join(report.dropped)}: AUC {report.auc_after:.3f}.")
    print(report.privacy)
    for note in report.notes:
        print(f"Note: {note}")
    print(f"Report: {out / 'report.html'}")


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
