"""The command line: thin commands over the public API.

Commands import what they need when they run, so that `--help` is instant.
"""

import logging
import sys

import typer

from ringfence.cli import compare, consortium, schema, scoring, serving, shift, training
from ringfence.errors import RingfenceError

app = typer.Typer(
    help="Banks train fraud and credit-risk models together, and no row leaves its bank.",
    epilog="Example: ringfence train north.csv south.csv --label is_fraud --out run",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, which may hold rows
)
app.add_typer(training.commands)
app.add_typer(compare.commands)
app.add_typer(scoring.commands)
app.add_typer(shift.commands)
app.add_typer(schema.commands, name="schema")
app.add_typer(consortium.operator, name="consortium")
app.add_typer(consortium.member, name="bank")
app.add_typer(serving.commands)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    try:
        app(prog_name="ringfence")
    except RingfenceError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        sys.exit(
            f"Error: {error.strerror or error}{where}. Check the path, its rights and the disk."
        )
    except MemoryError:
        sys.exit("Error: out of memory. Leave out columns with --ignore, or use fewer rows.")
