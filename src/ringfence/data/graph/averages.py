"""Features of a row's neighbours, for models that know nothing of graphs."""

from functools import partial

import msgspec
import numpy as np
from scipy.sparse import csr_array

from ringfence.data.graph.nodes import Graph, Neighbourhood
from ringfence.data.schema import Feature, Relations, Schema


def with_relations(schema: Schema, relations: Relations | None) -> Schema:
    """The schema with the graph's features after its own."""
    if relations is None or not relations.names:
        return schema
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


def fill_from_graph(features: np.ndarray, schema: Schema, around: Neighbourhood) -> None:
    """Fill the last rows of (n_features, n_rows) `features`."""
    graph, filled = around.graph, [counts(around.lists)]
    if schema.relations is not None and schema.relations.averages:
        for relation, lists in enumerate(around.lists):
            sent = graph.remembered(relation, partial(_messages, graph, schema, relation))
            filled.append(_means(lists, sent).T)
    values = np.vstack(filled)
    features[len(features) - len(values) :] = values


def counts(relations: tuple[csr_array, ...]) -> np.ndarray:
    return np.array([np.diff(lists.indptr) for lists in relations])


def _averaged(schema: Schema) -> list[int]:
    features = enumerate(schema.features)
    return [index for index, f in features if (f.kind, f.source) == ("number", "column")]


def _uses_labels(schema: Schema) -> bool:
    """With times, a neighbour's label may not have been known yet. History features handle that."""
    return schema.roles.time is None


def _messages(graph: Graph, schema: Schema, relation: int) -> tuple[np.ndarray, np.ndarray]:
    """What each node passes on. Labels go one step only, as a second would lead back to the row."""
    own = graph.features[_averaged(schema)].T.astype(np.float64)
    labels = [np.where(graph.labels < 0, np.nan, graph.labels)] * _uses_labels(schema)
    return _known(np.column_stack((*labels, own, _means(graph.lists[relation], _known(own)))))


def _known(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.isfinite(values)
    return np.ascontiguousarray(np.where(known, values, 0)), known.astype(np.float32, order="C")


def _means(lists: csr_array, sent: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    values, known = sent
    with np.errstate(invalid="ignore"):  # no neighbour has a value, which makes a gap
        return (lists @ values) / (lists @ known)
