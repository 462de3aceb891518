"""Tables of edges: two columns of ids and, if there are several relations, a column of those."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ringfence.data.cells import canonical_text, canonical_texts
from ringfence.data.columns import blaming, column, first_row, header
from ringfence.data.formats.reading import as_frame
from ringfence.data.graph.averages import MOST_RELATIONS
from ringfence.data.graph.matlab import EDGES, is_matlab, read_relations
from ringfence.errors import RingfenceError

_ENDS = (("source", "target"), ("src", "dst"), ("from", "to"))


def read_edges(sources: Any, nodes: Any = None) -> pl.DataFrame | None:
    """The text columns `source`, `target` and `relation` of one table or file, or of several.

    If `nodes` is a `.mat` file, its edges are among them.
    """
    several = isinstance(sources, Sequence) and not isinstance(sources, str)
    listed = [*(sources if several else [sources]), nodes if is_matlab(nodes) else None]
    tables = [_read(source) for source in listed if source is not None]
    return pl.concat(tables) if tables else None


def relations_in(tables: Sequence[pl.DataFrame]) -> tuple[str, ...]:
    names = sorted({name for table in tables for name in table["relation"].unique()})
    if len(names) > MOST_RELATIONS:
        raise RingfenceError(
            f"The edges have {len(names):,} relations, and the most is {MOST_RELATIONS}. "
            "Their `relation` column should hold a few kinds, such as card and device."
        )
    return tuple(names)


def _read(source: Any) -> pl.DataFrame:
    name = source if isinstance(source, str | PathLike) else "edges"
    frame = None if is_matlab(source) else as_frame(source)
    with blaming(name):
        return _tidied(read_relations(Path(source)) if frame is None else frame)


def _tidied(frame: pl.DataFrame) -> pl.DataFrame:
    names = header(frame)
    relation = column(frame, "relation") if "relation" in names else None
    others = [name for name in frame.columns if relation is None or name != relation.name]
    ends = next((pair for pair in _ENDS if all(name in names for name in pair)), others)
    if len(ends) != 2:
        raise RingfenceError(
            "Cannot tell which two columns are the edges' ends. Name them source and target."
        )
    cells = [column(frame, name) for name in ends] + ([] if relation is None else [relation])
    texts = [canonical_texts(series) for series in cells]
    for text in texts:
        if text.has_nulls():
            raise RingfenceError(
                f"There is nothing in {first_row(text.is_null())}. Fill it in, or remove the edge."
            )
    table = pl.DataFrame({"source": texts[0], "target": texts[1]})
    if relation is not None:
        return table.with_columns(relation=texts[2])
    if ends is others:
        table = _with_first_edge(table, ends)
    return table.with_columns(relation=pl.lit(EDGES))


def _with_first_edge(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Lists of edges often have no header. Then a column's name is an id like the others."""
    first = pl.DataFrame([[canonical_text(name)] for name in names], table.schema, orient="col")
    is_edge = table.select(pl.any_horizontal(pl.all().is_in(first.row(0))).any()).item()
    return pl.concat([first, table]) if is_edge else table
