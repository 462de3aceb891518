"""A bank's graph, and the neighbours in it of some rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np
from scipy.sparse import block_diag, csr_array

from ringfence.arrays import require_array
from ringfence.data.schema import Schema

MOST_LINKED = 32  # earlier rows with the same value, so a popular merchant costs no more

Value = TypeVar("Value")


class Graph(msgspec.Struct, frozen=True, kw_only=True, eq=False, dict=True):
    """The nodes, earliest first. It holds a bank's rows, so only its own model has one."""

    names: tuple[str, ...]  # the ids as canonical text; empty where there is none
    features: np.ndarray  # (n_features, n_nodes) float32
    labels: np.ndarray  # (n_nodes,) int32; -1 where none was given in training
    links: np.ndarray  # (n_links, n_nodes) int64 hashes of the linking cells; 0 for a gap
    edges: tuple[np.ndarray, ...]  # for each relation (2, n_edges) int32, each edge once

    def __len__(self) -> int:
        return len(self.names)

    def check(self, schema: Schema) -> None:
        relations = schema.relations
        if relations is None or len(self.edges) != len(relations.edges):
            raise ValueError("expected the schema's relations")
        require_array(np.nan_to_num(self.features), np.float32, schema.n_node_features, len(self))
        require_array(self.labels, np.int32, len(self))
        require_array(self.links, np.int64, len(relations.links), len(self))
        for ends in self.edges:
            require_array(ends, np.int32, 2, None, below=len(self))

    @cached_property
    def lists(self) -> tuple[csr_array, ...]:
        """Each relation's (n_nodes, n_nodes) neighbours: the links first, then the edges."""
        everyone = np.arange(len(self))
        linked = [self.linked(index, values, everyone) for index, values in enumerate(self.links)]
        return (*linked, *(_both_ways(ends, len(self)) for ends in self.edges))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.names) if name}

    def linked(self, link: int, values: np.ndarray, before: np.ndarray) -> csr_array:
        """For each value, the latest nodes that have it among those `before` a position."""
        distinct, keys = self.remembered(("link", link), lambda: _by_value(self.links[link]))
        group = np.searchsorted(distinct, values)
        known = (values != 0) & (np.searchsorted(distinct, values, "right") > group)
        first, last = np.searchsorted(keys, [group << 32, (group << 32) + before])
        counts = np.minimum(last - first, MOST_LINKED) * known
        starts = np.r_[0, np.cumsum(counts)]
        nodes = keys[np.repeat(last - starts[1:], counts) + np.arange(starts[-1])] & 0xFFFFFFFF
        return csr_array((np.ones(len(nodes), np.float32), nodes, starts), (len(values), len(self)))

    def remembered(self, key: Hashable, work_out: Callable[[], Value]) -> Value:
        """Work on the whole graph is done once, so that a single row is scored quickly."""
        if key not in self._memory:
            self._memory[key] = work_out()
        return self._memory[key]

    @cached_property
    def _memory(self) -> dict[Hashable, Any]:
        return {}


@dataclass(frozen=True)
class Neighbourhood:
    graph: Graph
    lists: tuple[csr_array, ...]  # each relation's (n_rows, n_nodes) neighbours

    @classmethod
    def of(cls, graph: Graph, nodes: np.ndarray) -> "Neighbourhood":
        return cls(graph, graph.lists).take(nodes)

    def take(self, rows: np.ndarray | slice) -> "Neighbourhood":
        return Neighbourhood(self.graph, tuple(lists[rows] for lists in self.lists))

    @classmethod
    def join(cls, parts: Sequence["Neighbourhood"]) -> "Neighbourhood":
        """The graphs side by side, with nothing between them."""
        graphs = [part.graph for part in parts]
        firsts = np.cumsum([0, *map(len, graphs[:-1])], dtype=np.int32)
        moved = [[ends + at for ends in g.edges] for g, at in zip(graphs, firsts, strict=True)]
        graph = Graph(
            names=tuple(name for g in graphs for name in g.names),
            features=np.hstack([g.features for g in graphs]),
            labels=np.hstack([g.labels for g in graphs]),
            links=np.hstack([g.links * (2 * index + 1) for index, g in enumerate(graphs)]),
            edges=tuple(map(np.hstack, zip(*moved, strict=True))),
        )
        by_relation = zip(*(part.lists for part in parts), strict=True)
        return cls(graph, tuple(block_diag(lists, "csr") for lists in by_relation))


def _by_value(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and sorted keys that hold a value's rank above a node's number."""
    distinct, groups = np.unique(values, return_inverse=True)
    return distinct, np.sort((groups << 32) + np.arange(len(values)))


def _both_ways(ends: np.ndarray, n_nodes: int) -> csr_array:
    one_way = csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (n_nodes, n_nodes))
    return one_way + one_way.T
