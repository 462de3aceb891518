"""The commands for real hosts: `consortium ...` for the operator and `bank ...` for a member."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ringfence.cli import options as o

if TYPE_CHECKING:
    from ringfence.consortium.checkpoints import Status
    from ringfence.consortium.kits import Kit, Role

operator = typer.Typer(help="Set up and run a consortium of real hosts.", no_args_is_help=True)
member = typer.Typer(help="Take part in a consortium as one bank.", no_args_is_help=True)

KitFolder = Annotated[Path, Argument(help="A folder from `consortium init`.", metavar="KIT")]


def flare_kit(folder: Path, role: "Role") -> "Kit":
    from ringfence.consortium.kits import Kit, require_flare

    require_flare()
    return Kit.open(folder, role)


@operator.command(epilog="Example: ringfence consortium init north south west --out kits")
def init(
    banks: Annotated[
        list[str], Argument(help="Each bank's name, or its public-keys.json.", metavar="BANK...")
    ],
    out: o.OutFolder,
    host: Annotated[
        str, Option(help="The name by which banks reach the coordinator.")
    ] = "localhost",
    port: Annotated[int, Option(help="The coordinator's port.", min=1, max=65535)] = 8002,
    job: Annotated[
        Path | None, Option(help="Draft the policies to offer this job's columns.", metavar="FILE")
    ] = None,
) -> None:
    """Make a kit for the coordinator and for each bank."""
    from ringfence.consortium.kits import require_flare

    require_flare()
    from ringfence.consortium.jobs import read_job
    from ringfence.consortium.provisioning import make_kits

    roles = read_job(job).plan.roles if job else None
    for kit in make_kits(banks, out, host=host, port=port, roles=roles):
        print(kit.folder)
    print("Send each bank its own folder only. It should read policy.toml before it starts.")


@operator.command("start", epilog="Example: ringfence consortium start kits/coordinator")
def start_coordinator(kit: KitFolder) -> None:
    """Run the coordinator until it is stopped."""
    opened = flare_kit(kit, "coordinator")
    from ringfence.consortium import hosts

    hosts.start_coordinator(opened)


@operator.command(epilog="Example: ringfence consortium train kits/coordinator job.toml")
def train(
    kit: KitFolder,
    job: Annotated[Path, Argument(help="The job file.", metavar="JOB")],
    resume: Annotated[bool, Option("--resume", help="Go on with its unfinished run.")] = False,
) -> None:
    """Run a job file across the banks."""
    opened = flare_kit(kit, "coordinator")
    from ringfence.cli import display
    from ringfence.consortium.jobs import read_job
    from ringfence.consortium.operating import run_job
    from ringfence.models.model import load

    with display.progress_bars() as progress:
        checkpoint = run_job(opened, read_job(job), resume=resume, progress=progress)
    status, record = checkpoint.status, load(checkpoint.model_file).record
    print(f"Run {checkpoint.folder.name} took {status.round_trips} round trips. {status.message}")
    protection = record.protection
    print(protection.describe())
    if protection.set_aside:
        print(f"Set aside for unlike answers: {', '.join(protection.set_aside)}.")
    if record.shifted is not None:
        dropped = ", ".join(record.shifted) or "nothing"
        print(f"The shift test dropped {dropped}: {checkpoint.folder / 'report.html'}")
    print(f"Shared model: {checkpoint.model_file}")
    print("Each bank has its own model and report, at its own host.")


@operator.command(epilog="Example: ringfence consortium status kits/coordinator")
def status(kit: KitFolder) -> None:
    """Show the members and the runs."""
    opened = flare_kit(kit, "coordinator")
    from ringfence.cli.display import print_table, privacy_of
    from ringfence.consortium.checkpoints import Checkpoint
    from ringfence.consortium.operating import connected_banks

    runs = [(c.order, c.status, c.is_live) for c in Checkpoint.all_in(opened)]
    print_table(
        ("Run", "Created (UTC)", "Model", "Privacy", "State"),
        (
            (
                order.terms.run,
                f"{order.created:%Y-%m-%d %H:%M}",
                order.job.plan.model if order.job.trains else "shift test",
                privacy_of(order.terms.budget),
                _state(status, live=live),
            )
            for order, status, live in runs
        ),
    )
    for order, status, _ in runs:
        for line in status.message.splitlines():
            print(f"{order.terms.run}: {line}")
    connected = connected_banks(opened)
    print_table(
        ("Member", "State"),
        ((bank, "connected" if bank in connected else "away") for bank in opened.about.members),
    )


def _state(status: "Status", *, live: bool) -> str:
    if status.state == "running":
        return f"round {status.round}" if live else "interrupted"
    return status.state


@member.command(epilog="Example: ringfence bank keys north --out north")
def keys(name: Annotated[str, Argument(help="The bank's name.")], out: o.OutFolder) -> None:
    """Make private keys that never leave the bank."""
    from ringfence.consortium.kits import require_flare

    require_flare()
    from ringfence.consortium.provisioning import make_keys

    path, application = make_keys(name, out)
    print(f"Send {path} to the operator, and copy the files of the kit that comes back into {out}.")
    print(f'The other banks should find this in their policies: {name} = "{application.identity}"')


@member.command("start", epilog="Example: ringfence bank start kits/north --data north.csv")
def start_bank(
    kit: KitFolder,
    data: Annotated[str, Option(help="The bank's rows.", metavar="FILE")],
    edges: Annotated[Path | None, Option(help="Edges between them.", metavar="FILE")] = None,
    mapping: o.Mapping = None,
    spark: o.Spark = None,
    out: Annotated[
        Path | None, Option(help="Where models go.  [default: KIT/runs]", metavar="DIR")
    ] = None,
) -> None:
    """Answer the coordinator, within the bank's policy, until stopped."""
    opened = flare_kit(kit, "bank")
    from ringfence.consortium import hosts
    from ringfence.consortium.site import Site

    hosts.start_bank(Site(opened, data, out or opened.runs, edges, mapping, spark))


@member.command(epilog="Example: ringfence bank ledger kits/north")
def ledger(
    folder: Annotated[Path, Argument(help="A bank's kit, or the --out of `train`.", metavar="KIT")],
) -> None:
    """Show every run, what it asked, and the privacy spent."""
    from ringfence.cli.display import show_ledger
    from ringfence.consortium.kits import Kit

    kit = Kit(folder)
    show_ledger(kit.ledger if kit.ledger.path.exists() else Kit.open(folder, "bank").ledger)
