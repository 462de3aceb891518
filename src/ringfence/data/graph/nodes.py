"""A bank's graph, and the neighbours in it of some rows."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np
from scipy.sparse import block_diag, csr_array

from ringfence.arrays import require_array
from ringfence.data.graph.links import Link
from ringfence.data.schema import Schema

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

    @property
    def size_in_a_file(self) -> int:
        """In bytes, with the arrays in Base64."""
        arrays = (self.features, self.labels, self.links, *self.edges)
        return len(msgspec.json.encode(self.names)) + sum(a.nbytes for a in arrays) * 4 // 3

    @property
    def lists(self) -> tuple[csr_array, ...]:
        """Each relation's (n_nodes, n_nodes) neighbours: the links first, then the edges."""

        def join() -> tuple[csr_array, ...]:
            linked = self.linked(self.links, np.arange(len(self)))
            return (*linked, *(_both_ways(ends, len(self)) for ends in self.edges))

        return self.remembered("lists", None, join)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.names) if name}

    def linked(
        self, values: np.ndarray, before: np.ndarray, *, labelled: bool = False
    ) -> Iterator[csr_array]:
        """Each link's neighbours, of rows with these (n_links, n_rows) values and positions."""

        def index() -> list[Link]:
            nodes = np.flatnonzero(self.labels >= 0) if labelled else np.arange(len(self))
            return [Link(of_nodes, nodes) for of_nodes in self.links]

        links = self.remembered("links", labelled, index)
        return (link.lists(own, before) for link, own in zip(links, values, strict=True))

    def remembered(
        self, kind: str, key: Hashable, work_out: Callable[[], Value], most: float = math.inf
    ) -> Value:
        """Work on the whole graph is done once, so that a single row is scored quickly.

        Only the `most` latest results of one kind are kept.
        """
        lock, kinds = self._memory
        with lock:
            memory = kinds.setdefault(kind, {})
            if key not in memory:
                if len(memory) >= most:
                    del memory[next(iter(memory))]
                memory[key] = work_out()
            return memory[key]

    @cached_property
    def _memory(self) -> "tuple[threading.RLock, dict[str, dict[Hashable, Any]]]":
        return threading.RLock(), {}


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


def _both_ways(ends: np.ndarray, n_nodes: int) -> csr_array:
    one_way = csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (n_nodes, n_nodes))
    return one_way + one_way.T
