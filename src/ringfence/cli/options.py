"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ringfence.errors import RingfenceError


def _column(help: str, metavar: str = "COL") -> Any:
    return Option(help=help, metavar=metavar)


Text = str | None

Config = Annotated[Path | None, Option(help="A ringfence.toml with column roles.", metavar="FILE")]
Label = Annotated[Text, _column("The column to predict.")]
Positive = Annotated[Text, _column("The label's values that mean fraud or default.", "A,B")]
Ignore = Annotated[Text, _column("Columns to leave out.", "A,B")]
Id = Annotated[Text, _column("Each row's id. It is copied to scores, and never learned from.")]
Time = Annotated[Text, _column("Each row's time. Tests then use the latest rows.")]
Amount = Annotated[Text, _column("Each row's amount of money.")]
Account = Annotated[Text, _column("Each row's account, which ε then protects as a whole.")]
Counterparty = Annotated[Text, _column("Who was paid.")]
LabelDelay = Annotated[Text, _column("How long until a label is known, such as 7d.", "TIME")]

Epsilon = Annotated[float | None, Option(help="The privacy budget of the whole run.  [default: 1]")]
Delta = Annotated[float | None, Option(help="Its δ.  [default: 1e-6]")]
Exact = Annotated[bool, Option("--exact", help="No noise, and so no ε.")]
Colluders = Annotated[int, Option(help="Banks that may side with the coordinator.")]

Seed = Annotated[int, Option(help="Fixes folds and samples. Noise never follows it.")]
Spark = Annotated[
    Text,
    Option(
        help="Work on this Spark master. A table may then be a folder, a pattern or a URL.",
        metavar="MASTER",
    ),
]
OutFolder = Annotated[Path, Option(help="The folder to write to.", metavar="DIR")]
AlertBudget = Annotated[float, Option(help="The share of rows that can be looked at.")]
ModelFile = Annotated[Path, Argument(help="A .model file.", metavar="MODEL")]
DataFile = Annotated[Path, Argument(help="CSV, TSV, Parquet, JSON Lines or xlsx.", metavar="FILE")]
Edges = Annotated[
    list[Path] | None, Option(help="New edges, for a model trained on a graph.", metavar="FILE")
]
History = Annotated[Path | None, Option(help="Earlier rows, for history features.", metavar="FILE")]
Mapping = Annotated[Path | None, Option(help="The bank's mapping onto the schema.", metavar="FILE")]
Mappings = Annotated[
    list[str] | None, Option(help="A bank's mapping onto the schema.", metavar="[BANK=]FILE")
]
Duplicates = Annotated[Text, _column("Rows that repeat another: auto, keep or drop.", "WHAT")]


def mapping_files(texts: list[str] | None) -> str | dict[str, str] | None:
    """One file for all banks, or each bank's by its name."""
    named = dict(_with_banks(texts or [], "--mapping"))
    if len(named) < len(texts or ()) > 1:
        raise RingfenceError("Name another bank in each --mapping, as in north=north.toml.")
    return named or (texts[0] if texts else None)


def edge_files(texts: list[str]) -> list[str] | dict[str, list[str]]:
    """Files from which each bank picks its edges, or each bank's by its name."""
    named = _with_banks(texts, "--edges")
    return {bank: [file for owner, file in named if owner == bank] for bank, _ in named} or texts


def _with_banks(texts: list[str], option: str) -> list[tuple[str, str]]:
    """The (bank, file) of each BANK=FILE. A file's own name may hold = too."""
    named = [text.partition("=")[::2] for text in texts if "=" in text and not Path(text).exists()]
    if 0 < len(named) < len(texts):
        raise RingfenceError(f"Name the bank in every {option}, as in north=FILE, or in none.")
    return named
