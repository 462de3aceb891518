"""From the edges and links that a user names to the relations of a run."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import msgspec
import polars as pl

from ringfence.data.columns import blaming, column
from ringfence.data.graph import matlab
from ringfence.data.graph.edges import read_edges, relations_in
from ringfence.data.roles import Roles, fold
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.models.file import LARGEST_FILE
from ringfence.workflows.plan import Plan


def with_graph_roles(roles: Roles, links: Collection[str], sources: Collection[Any]) -> Roles:
    """A column that links rows is no feature, and a `.mat` file's columns have fixed names."""
    if sources and all(map(matlab.is_matlab, sources)):
        label, id_ = roles.label or matlab.LABEL, roles.id or matlab.ID
        roles = msgspec.structs.replace(roles, label=label, id=id_)
    if fold(roles.label or "") in map(fold, links):
        raise RingfenceError("--link names the label, which would give it away. Leave it out.")
    busy = {fold(name) for name in (*roles.columns().values(), *roles.ignore)}
    unused = (name for name in links if fold(name) not in busy)
    return msgspec.structs.replace(roles, ignore=(*roles.ignore, *unused))


def require_links(frames: Mapping[str, pl.DataFrame], links: Collection[str]) -> None:
    """Before the schema is inferred, which would blame --ignore."""
    for (bank, frame), name in product(frames.items(), links):
        with blaming(bank):
            column(frame, name, " for --link")


def edges_by_bank(edges: Any, sources: Mapping[str, Any]) -> dict[str, pl.DataFrame | None]:
    """`edges` maps banks to their tables, or holds tables from which each picks its own."""
    if isinstance(edges, Mapping) and (strangers := edges.keys() - sources.keys()):
        raise RingfenceError(
            f"--edges names {min(strangers)}, which is none of the banks: {', '.join(sources)}."
        )
    if isinstance(edges, Mapping):
        return {bank: read_edges(edges.get(bank), source) for bank, source in sources.items()}
    common = read_edges(edges)
    return {
        bank: read_edges(common, source) if matlab.is_matlab(source) else common
        for bank, source in sources.items()
    }


def require_room(banks: Mapping[str, Rows]) -> None:
    """A graph that no model file can hold is refused before training, and not after it."""
    for bank, rows in banks.items():
        if rows.graph is not None and (size := rows.graph.size_in_a_file) > LARGEST_FILE:
            raise RingfenceError(
                f"{bank}: its graph takes {size >> 20:,} MB, and its model file must hold it "
                f"within {LARGEST_FILE >> 20} MB. Train on fewer rows, columns or edges."
            )


def stray_edges(edges: Mapping[str, pl.DataFrame | None], banks: Mapping[str, Rows]) -> list[str]:
    """A note for each bank that had edges to rows which it does not have."""
    notes = []
    for bank, rows in banks.items():
        if (table := edges[bank]) is not None and rows.around is not None:
            ids = pl.Series(rows.around.graph.names).implode()
            inside = table["source"].is_in(ids) & table["target"].is_in(ids)
            if n_left_out := int((~inside).sum()):
                notes.append(
                    f"{bank}: {n_left_out:,} of {table.height:,} edges were left out, as an end "
                    "is not among its ids."
                )
    return notes


def with_edges(plan: Plan, edges: Collection[pl.DataFrame | None]) -> Plan:
    tables = [table for table in edges if table is not None]
    if tables and not any(table.height for table in tables):
        raise RingfenceError("There are no edges in --edges. Export them again, or leave it out.")
    return replace(plan, relations=relations_in(tables))
