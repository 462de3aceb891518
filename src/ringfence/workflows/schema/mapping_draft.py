"""`ringfence schema map`: a first mapping for one bank. It quotes cells, so it stays there."""

from collections.abc import Iterator
from contextlib import suppress
from os import PathLike
from typing import Unpack

import polars as pl

from ringfence.data.agreed.coding import number_text
from ringfence.data.agreed.declarations import Declarations
from ringfence.data.agreed.mapping import Rule
from ringfence.data.agreed.strays import undeclared
from ringfence.data.columns import column, header
from ringfence.data.formats.reading import as_frame
from ringfence.data.formats.toml_files import key, quoted
from ringfence.data.roles import RoleOptions, fold, resolve_roles
from ringfence.data.values import unreadable
from ringfence.errors import RingfenceError
from ringfence.models.model import Table
from ringfence.workflows.schema import clues
from ringfence.workflows.schema.check import agreed_columns, commonest
from ringfence.workflows.schema.draft import Draft, require_free, saved

_MOST_VALUES = 60
_TOP = """\
# This bank's mapping onto the agreed schema. Keep it at the bank: it quotes the bank's values.
# Lines that begin with # are guesses. Complete those that apply, and take the # away.
# Then `ringfence schema check` lists what is left."""


def draft_mapping(
    source: Table,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    **columns: Unpack[RoleOptions],
) -> Draft:
    """Draft a bank's mapping onto the schema in `config`. Only what is certain is in force."""
    roles = resolve_roles(**columns)
    require_free(out, source, columns.get("config"), overwrite=overwrite)
    frame, declared, wanted = as_frame(source), Declarations(roles), agreed_columns(roles)
    declared.check()
    spare = [name for name in frame.columns if fold(name) not in map(fold, wanted)]
    lines, unsure = [_TOP], []
    for name in wanted:
        near = [name] if name in header(frame) else clues.near_names(name, spare)
        lines.append(f"\n[{key(name)}]")
        if near and clues.squashed(near[0]) == clues.squashed(name):
            lines += [] if name in header(frame) else [f"column = {quoted(near[0])}"]
        else:
            lines += [f"# column = {quoted(guess)}" for guess in near or ["..."]]
            unsure.append(name)
        if unit := declared.get("units", name):
            lines.append(f'# unit = "..."  # if it is not {quoted(unit)}')
        with suppress(RingfenceError):  # a wrong guess may be unreadable, and the check says why
            lines += _cells(column(frame, near[0]).alias(name), declared) if near else ()
    lines += ["", *(f"# Another column of the file: {quoted(name)}" for name in spare if unsure)]
    notes = [f"Still to be matched with a column: {', '.join(unsure)}."] if unsure else []
    return saved(Draft("\n".join(lines).rstrip() + "\n", notes), out)


def _cells(cells: pl.Series, declared: Declarations) -> Iterator[str]:
    name, kind = cells.name, declared.kinds.get(fold(cells.name))
    if kind == "category" and (values := declared.get("values", name)):
        yield from _values(cells.filter(undeclared(cells, values).marked), quoted(values))
    elif kind == "number":
        yield from _values(cells.filter(unreadable(cells, kind)), "numbers")
        special = declared.get("special", name, ())
        numbers = Rule(agreed=name, own=name).numbers(cells).to_numpy()
        if codes := [number_text(c) for c in clues.likely_codes(numbers) if c not in special]:
            yield f"# gaps = [{', '.join(codes)}]"
            for agreed in special:
                yield f"# values.{key(codes[0])} = {number_text(agreed)}  # or an agreed code"


def _values(strays: pl.Series, choices: str) -> Iterator[str]:
    if counts := commonest(strays)[:_MOST_VALUES]:
        yield f"# Agreed are {choices}."
    for text, count in counts:
        yield f'# values.{key(text)} = "..."  # {count:,} row(s)'
