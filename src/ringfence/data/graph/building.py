"""Placing a table's rows, or one record, in a graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from ringfence.data.cells import canonical_text, canonical_texts
from ringfence.data.columns import column, header
from ringfence.data.encoding import encode_times
from ringfence.data.graph.averages import counts, fill_from_graph
from ringfence.data.graph.links import link_values
from ringfence.data.graph.nodes import Graph, Neighbourhood
from ringfence.data.hashing import identities, identity
from ringfence.data.history.features import DEFINITIONS, places
from ringfence.data.labels import UNLABELLED
from ringfence.data.roles import fold
from ringfence.data.schema import Relations, Schema
from ringfence.errors import RingfenceError


def connect(
    frame: pl.DataFrame,
    features: np.ndarray,
    schema: Schema,
    edges: pl.DataFrame | None,
    *,
    known: Graph | None = None,
    labels: np.ndarray | None = None,
    counted: np.ndarray | None = None,
) -> Neighbourhood | None:
    """Add the rows and `edges` to the `known` graph, and fill in the rows' graph features.

    A row whose id is known is that node. `labels` are given in training only. Rows that are
    not `counted` make no node, and their features mean nothing.
    """
    if (relations := schema.relations) is None:
        if edges is not None:
            raise RingfenceError("This model was trained without a graph. Leave out --edges.")
        return None
    known = known or _empty(schema, relations)
    names = _names(frame, schema)
    order = _order(frame, schema, labels if relations.links else None)
    nodes, new = _place(order if counted is None else order[counted[order]], names, known)
    all_names = (*known.names, *names.gather(new).fill_null(""))
    cells = [identities(column(frame, name, " for --link"))[new] for name in relations.links]
    links = link_values(np.array(cells, np.uint64).reshape(len(cells), len(new)))
    added = _numbered(edges, relations, pl.Series(all_names, dtype=pl.String))
    new_labels = np.full(len(new), UNLABELLED) if labels is None else labels[new]
    graph = Graph(
        names=all_names,
        features=np.hstack((known.features, features[: schema.n_node_features, new])),
        labels=np.hstack((known.labels, new_labels), dtype=np.int32),
        links=np.hstack((known.links, links)),
        edges=tuple(map(_distinct, known.edges, added)),
    )
    graph.features[-len(relations.names) :] = counts(graph.lists)
    if relations.edges:  # they have no time, and a later neighbour's history has the row's label
        graph.features[_from_labels(schema)] = np.nan
    around = Neighbourhood.of(graph, nodes)
    fill_from_graph(features, schema, around, nodes, graph.links[:, nodes])
    return around


def connect_record(
    record: Mapping[str, Any], features: np.ndarray, schema: Schema, known: Graph | None
) -> Neighbourhood | None:
    """`connect` for one record and its (n_features,) features. The graph does not keep it."""
    if (relations := schema.relations) is None:
        return None
    graph = known or _empty(schema, relations)
    cells = {fold(name): value for name, value in record.items()}
    node = graph.numbers.get(canonical_text(cells.get(fold(schema.roles.id or ""))) or "")
    nodes = np.array([len(graph) if node is None else node])
    if node is not None:
        links, around = graph.links[:, nodes], Neighbourhood.of(graph, nodes)
    else:
        hashes = [identity(cells.get(fold(name))) for name in relations.links]
        links = link_values(np.array(hashes, np.uint64))[:, None]
        unlinked = [csr_array((1, len(graph)), dtype=np.float32)] * len(relations.edges)
        around = Neighbourhood(graph, (*graph.linked(links, nodes), *unlinked))
    fill_from_graph(features[:, None], schema, around, nodes, links)
    return around


def _empty(schema: Schema, relations: Relations) -> Graph:
    return Graph(
        names=(),
        features=np.zeros((schema.n_node_features, 0), np.float32),
        labels=np.zeros(0, np.int32),
        links=np.zeros((len(relations.links), 0), np.int64),
        edges=(np.zeros((2, 0), np.int32),) * len(relations.edges),
    )


def _names(frame: pl.DataFrame, schema: Schema) -> pl.Series:
    name = schema.roles.id
    if name is None or not (name in header(frame) or (schema.relations and schema.relations.edges)):
        return pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return canonical_texts(column(frame, name, " for --id, by which edges find their rows"))


def _from_labels(schema: Schema) -> list[int]:
    """The history features that are made of earlier rows' labels."""
    pairs = zip(*places(schema), strict=True)
    return [feature for feature, number in pairs if "label" in DEFINITIONS[number].needs]


def _order(frame: pl.DataFrame, schema: Schema, labels: np.ndarray | None) -> np.ndarray:
    """The rows, earliest first."""
    if schema.roles.time is not None:
        return np.argsort(encode_times(frame, schema.roles), kind="stable")
    if labels is not None and _are_sorted(labels[labels != UNLABELLED]):
        # Or else the rows before a row would give its label away.
        return np.random.default_rng(0).permutation(frame.height)
    return np.arange(frame.height)


def _are_sorted(labels: np.ndarray) -> bool:
    """Whether they change from row to row a quarter as often as in a random order, or less."""
    by_chance = 2 * np.count_nonzero(labels) * np.count_nonzero(labels == 0) / max(len(labels), 1)
    return bool(4 * np.count_nonzero(np.diff(labels)) < by_chance)


def _place(order: np.ndarray, names: pl.Series, known: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Each row's node, and the rows of `order` that make new nodes."""
    numbers: dict[str | int, int] = {**known.numbers}  # type: ignore[dict-item]
    nodes, new = np.zeros(len(names), np.int64), list[int]()
    for row, name in zip(order.tolist(), names.gather(order), strict=True):
        nodes[row] = node = numbers.setdefault(name or row, len(known) + len(new))
        if node == len(known) + len(new):
            new.append(row)
    return nodes, np.array(new, np.int64)


def _numbered(
    edges: pl.DataFrame | None, relations: Relations, names: pl.Series
) -> list[np.ndarray]:
    """Each relation's (2, n_edges) nodes. An edge to a row that is not here is left out."""
    if edges is None:
        return [np.zeros((2, 0), np.int64)] * len(relations.edges)
    if not set(edges["relation"].unique()) <= set(relations.edges):
        raise RingfenceError(
            "The edges have a relation that the model does not know. It knows "
            f"{', '.join(relations.edges) or 'none'}. Check their `relation` column."
        )
    named = (names != "").arg_true()
    ends = pl.col("source", "target").replace_strict(names.gather(named), named, default=None)
    found = edges.select("relation", ends).drop_nulls()
    if edges.height and not found.height:
        raise RingfenceError(
            "No edge joins two rows. Check that the edges' ends are values of the --id column."
        )
    return [
        found.filter(relation=name).drop("relation").cast(pl.Int64).to_numpy().T
        for name in relations.edges
    ]


def _distinct(known: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Each edge once, whichever way round it was given, and none from a node to itself."""
    if not added.size:
        return known
    ends = np.hstack((known, added))
    low, high = ends.min(axis=0), ends.max(axis=0)
    keys = pl.Series(((low << 32) + high)[low != high]).sort().unique(maintain_order=True)
    return np.array([keys.to_numpy() >> 32, keys.to_numpy() & 0xFFFFFFFF], np.int32)
