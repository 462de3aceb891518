"""`ringfence schema draft`: a first agreed schema, with names and kinds but no cell of any row."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack

import polars as pl

from ringfence.data.agreed.declarations import Declarations
from ringfence.data.cells import as_text, canonical_text, canonical_texts, is_filled
from ringfence.data.columns import blaming
from ringfence.data.dates import looks_like_date
from ringfence.data.formats.layout import counts_upwards
from ringfence.data.formats.reading import as_frame
from ringfence.data.formats.toml_files import key, quoted
from ringfence.data.inference import infer_schema
from ringfence.data.numerals import count_numbers
from ringfence.data.preparation import prepare
from ringfence.data.roles import Kind, RoleOptions, Roles, fold, resolve_roles
from ringfence.data.schema import Schema
from ringfence.data.screening import suspect_columns
from ringfence.errors import RingfenceError
from ringfence.files import replacing
from ringfence.models.model import Table

_SAMPLE_ROWS = 1000
# The hints name no example value, so that a search of the draft for a bank's values finds none.
_HINTS = {
    "values": (
        "What a category or the label may hold, or the names of intervals.",
        '["...", "..."]',
    ),
    "units": ("The unit of a number. Each bank's mapping converts to it.", '"..."'),
    "ranges": ("The plausible range of a number.", "[LEAST, GREATEST]"),
    "intervals": ("Cut points, which turn a number into a category.", "[CUT, CUT]"),
    "special": ("Codes in a number that are levels of their own.", "[CODE]"),
    "gaps": ("What stands in for a gap. Without it, a gap is a level of its own.", "VALUE"),
}


class Draft(NamedTuple):
    text: str
    notes: list[str]  # for the bank's eyes; they are not in the text


def draft_schema(
    source: Table,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    header: bool = False,
    **columns: Unpack[RoleOptions],
) -> Draft:
    """Draft a `ringfence.toml`. `header` vouches that the file's first row holds names."""
    roles = resolve_roles(**columns)
    if roles.label is None:
        raise RingfenceError("No label is given. Name the column to predict with --label.")
    require_free(out, source, overwrite=overwrite)
    frame, name = as_frame(source), name_of(source)
    if not header:
        with blaming(name):
            _require_names(frame)
    schema = infer_schema({name: frame}, roles)
    with blaming(name):
        rows = prepare(frame, schema)[0]
    text = "\n".join(_lines(schema, frame)) + "\n"
    return saved(Draft(text, suspect_columns({name: frame}, schema, {name: rows})), out)


def name_of(source: object) -> str:
    return str(source) if isinstance(source, str | PathLike) else "The table"


def require_free(out: str | PathLike[str] | None, *inputs: object, overwrite: bool) -> None:
    if out is None or not Path(out).exists():
        return
    paths = (Path(path) for path in inputs if isinstance(path, str | PathLike))
    if Path(out).is_dir() or any(path.exists() and path.samefile(out) for path in paths):
        raise RingfenceError(f"--out names a folder or an input, {out}. Name a new .toml file.")
    if not overwrite:
        raise RingfenceError(f"{out} exists already. Choose another --out, or add --overwrite.")


def saved(draft: Draft, out: str | PathLike[str] | None) -> Draft:
    if out is not None:
        with replacing(Path(out)) as scratch:
            scratch.write_text(draft.text, encoding="utf-8")
    return draft


def _require_names(frame: pl.DataFrame) -> None:
    """The names go into a file that leaves the bank, so they must not be somebody's row."""
    if counts_upwards(frame.columns):
        return
    n_like_cells = n_unlike = 0
    for cells in frame.select(pl.exclude(pl.Object, pl.Binary, pl.List, pl.Struct, pl.Array)):
        recurs = (canonical_texts(cells.unique()) == (canonical_text(cells.name) or "")).any()
        if recurs or _are_figures(pl.Series([cells.name])):
            n_like_cells += 1
        else:
            n_unlike += _are_figures(as_text(cells.drop_nulls().head(_SAMPLE_ROWS)))
    if n_like_cells and n_like_cells >= n_unlike:
        raise RingfenceError(
            "The first row looks like the rows below it, and its cells would go into the draft as "
            "names. Add a row of column names or, if it is one, add --header."
        )


def _are_figures(text: pl.Series) -> bool:
    text = text.filter(is_filled(text))
    return count_numbers(text) + int(looks_like_date(text).sum()) > len(text) / 2


def _lines(schema: Schema, frame: pl.DataFrame) -> Iterator[str]:
    roles, kinds = schema.roles, _kinds(schema)
    yield "# The agreed schema, for --config and as a consortium's job file."
    yield "# It was drafted from one bank's column names and kinds. Review it before you send it.\n"
    yield from _settings(roles)
    yield '\nother_columns = "ignore"  # a bank may have more columns than these\n'
    yield "[types]  # number, category or date. Digits that are codes need category"
    yield from (f"{key(name)} = {quoted(kind)}" for name, kind in kinds.items())
    used = {fold(name) for name in (*kinds, *roles.columns().values())}
    yield from (f"# Left out: {quoted(name)}" for name in frame.columns if fold(name) not in used)
    for table, (meaning, entry) in _HINTS.items():
        yield f"\n[{table}]  # {meaning}"
        declared = {n: value for n, value in getattr(roles, table).items() if fold(n) in used}
        yield from (f"{key(n)} = {_entry(table, value)}" for n, value in declared.items())
        if not declared:
            yield f"# COLUMN = {entry}"


def _kinds(schema: Schema) -> dict[str, Kind]:
    """Those of the cells: a number with intervals is a category only as a feature."""
    declared = Declarations(schema.roles).kinds
    cells = (feature for feature in schema.features if feature.source == "column")
    typed = {f.name: declared.get(fold(f.name), f.kind) for f in cells}
    time = schema.roles.time
    return typed | ({time: declared[fold(time)]} if time and fold(time) in declared else {})


def _settings(roles: Roles) -> Iterator[str]:
    yield from (f"{role} = {quoted(name)}" for role, name in roles.columns().items())
    for setting in ("positive", "label_delay", "time_unit", "clock", "duplicates"):
        if (value := getattr(roles, setting)) != getattr(Roles(), setting):
            yield f"{setting} = {quoted(value)}" + "  # seconds" * isinstance(value, float)


def _entry(table: str, value: tuple[float | None, ...]) -> str:
    if table != "ranges":
        return quoted(value)
    low, high = value
    return f"[{'-inf' if low is None else low}, {'inf' if high is None else high}]"
