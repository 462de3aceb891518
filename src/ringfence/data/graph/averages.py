"""Features of a row's neighbours, for models that know nothing of graphs."""

from functools import partial

import msgspec
import numpy as np
import polars as pl
from scipy.sparse import csr_array

from ringfence.data.graph.nodes import Graph, Neighbourhood
from ringfence.data.hashing import identities
from ringfence.data.roles import fold
from ringfence.data.schema import Feature, Relations, Schema
from ringfence.errors import RingfenceError
from ringfence.kernels import kernel

MOST_RELATIONS = 16  # of links, and as many of edges

_LAST = np.uint64(2**64 - 1)


def with_relations(schema: Schema, relations: Relations | None) -> Schema:
    """The schema with the graph's features after its own."""
    if relations is None or not relations.names:
        return schema
    _require_few_and_distinct(relations)
    names = [f"neighbours by {relation}" for relation in relations.names]
    averaged = [schema.features[index].name for index in _averaged(schema)]
    for relation in relations.names if relations.averages else ():
        names += [f"fraud rate of neighbours by {relation}"] * _uses_labels(schema)
        names += [f"mean {name} of neighbours by {relation}" for name in averaged]
        names += [f"mean {name} two steps away by {relation}" for name in averaged]
    added = (Feature(name=name, kind="number", source="graph") for name in names)
    return msgspec.structs.replace(schema, features=(*schema.features, *added), relations=relations)


def check_relations(schema: Schema) -> None:
    """A schema from outside must have just the graph features that its relations give."""
    own = tuple(feature for feature in schema.features if feature.source != "graph")
    plain = Schema(roles=schema.roles, features=own)
    if schema != with_relations(plain, schema.relations):
        raise ValueError("expected the features of the schema's relations")


def fill_from_graph(
    features: np.ndarray,
    schema: Schema,
    around: Neighbourhood,
    nodes: np.ndarray,
    links: np.ndarray,
) -> None:
    """Fill the last rows of (n_features, n_rows) `features`.

    `nodes` are the rows' own, or the graph's length for one outside it, and `links` their values.
    """
    graph, end, n_relations = around.graph, schema.n_node_features, len(around.lists)
    features[end - n_relations : end] = counts(around.lists)
    if schema.relations is None or not schema.relations.averages:
        return
    blocks = np.split(features[end:], n_relations)
    if _uses_labels(schema):
        for block, rates in zip(blocks, _fraud_rates(around, nodes, links), strict=True):
            block[0] = rates
    for relation, (block, lists) in enumerate(zip(blocks, around.lists, strict=True)):
        sent = graph.remembered("messages", relation, partial(_messages, graph, schema, relation))
        block[_uses_labels(schema) :] = _means(lists, sent).T


def counts(relations: tuple[csr_array, ...]) -> np.ndarray:
    return np.array([np.diff(lists.indptr) for lists in relations])


def _require_few_and_distinct(relations: Relations) -> None:
    if max(len(relations.links), len(relations.edges)) > MOST_RELATIONS:
        raise RingfenceError(
            f"A graph can have {MOST_RELATIONS} links and as many kinds of edge. Use fewer."
        )
    if len({fold(name) for name in relations.names}) < len(relations.names):
        raise RingfenceError(
            f"Two of the relations {', '.join(relations.names)} have one name. Give each --link "
            "once, and rename a kind of edge that is named as a link is."
        )


def _averaged(schema: Schema) -> list[int]:
    features = enumerate(schema.features)
    return [index for index, f in features if (f.kind, f.source) == ("number", "column")]


def _uses_labels(schema: Schema) -> bool:
    """With times, a neighbour's label may not have been known yet. History features handle that."""
    return schema.roles.time is None


def _fraud_rates(around: Neighbourhood, nodes: np.ndarray, links: np.ndarray) -> list[np.ndarray]:
    """Of two labelled neighbours, only one sees the other's label.

    If each saw the other's, the frauds of a tight group would all have a lower rate than the
    rest, and a model would read a row's own label from that. Links look only back, and edges
    follow a random order, as in Prokhorenkova et al., "CatBoost: Unbiased Boosting with
    Categorical Features". Rows with no label come last, and take up no place among a link's few.
    """
    graph, last = around.graph, np.full(len(nodes), _LAST)
    turns = graph.remembered("turns", None, partial(_turns, graph))

    def rates(lists: csr_array, own: np.ndarray) -> np.ndarray:
        return _rates(lists.indptr, lists.indices, own, turns, graph.labels)

    by_link = [rates(lists, last) for lists in graph.linked(links, nodes, labelled=True)]
    return by_link + [rates(lists, turns[nodes]) for lists in around.lists[len(links) :]]


def _turns(graph: Graph) -> np.ndarray:
    """Each node's place in the random order, and then that of a row outside the graph."""
    hashes = identities(pl.Series(graph.names, dtype=pl.String))
    return np.append(np.where(graph.labels < 0, _LAST, hashes), _LAST)


@kernel
def _rates(
    starts: np.ndarray, nodes: np.ndarray, own: np.ndarray, turns: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    rates = np.empty(len(own))
    for row in range(len(own)):
        frauds = seen = 0.0
        for node in nodes[starts[row] : starts[row + 1]]:
            seen += turns[node] < own[row]
            frauds += (turns[node] < own[row]) * labels[node]
        rates[row] = frauds / seen  # a gap, if there is none
    return rates


def _messages(graph: Graph, schema: Schema, relation: int) -> tuple[np.ndarray, np.ndarray]:
    """What each node passes on: its own numbers, and its neighbours' means."""
    own = graph.features[_averaged(schema)].T.astype(np.float64)
    return _known(np.hstack((own, _means(graph.lists[relation], _known(own)))))


def _known(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(values)
    return np.ascontiguousarray(np.where(known, values, 0)), known.astype(np.float32, order="C")


def _means(lists: csr_array, sent: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    values, known = sent
    with np.errstate(invalid="ignore"):  # no neighbour has a value, which makes a gap
        return (lists @ values) / (lists @ known)
