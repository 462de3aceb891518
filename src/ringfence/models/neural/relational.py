"""ER-GNN's form: a node is scored with those of its neighbours that look like it.

"Dynamic Fraud Detection: Integrating Reinforcement Learning into Graph Neural Networks". The
formulas that it leaves out are from Dou et al., "Enhancing Graph Neural Network-based Fraud
Detectors against Camouflaged Fraudsters".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from ringfence.arrays import require_array
from ringfence.data.graph.nodes import Neighbourhood
from ringfence.data.schema import Schema
from ringfence.kernels import kernel
from ringfence.models.neural.base import WIDEST, Neural, Shape, chain, dense, perceptron

_IN_A_BLEND = 2  # the bank's own network, and the shared one


class Relational(Neural, frozen=True, kw_only=True, eq=False, tag="relational"):
    """The matrices are two of the similarity MLP, one for each layer, and two of the last MLP."""

    thresholds: np.ndarray  # (n_layers, n_relations) float64: the share of neighbours that is kept
    enhance: bool

    def shapes(self) -> list[Shape]:
        widths, n_parts = (len(self.inputs), *self.widths), 1 + self.thresholds.shape[1]
        layers = [(a * n_parts + 1, b) for a, b in zip(widths, self.widths, strict=False)]
        return [*chain(*widths[:2], 1), *layers, *chain(widths[-1], widths[-1], 1)]

    def check(self, n_features: int) -> None:
        self.require_within(WIDEST)  # a state of every node is held at once
        require_array(self.thresholds, np.float64, len(self.widths), None)
        if not (self.thresholds.size and ((self.thresholds > 0) & (self.thresholds <= 1)).all()):
            raise ValueError("expected thresholds above 0, up to 1")
        super().check(n_features)

    def check_relations(self, schema: Schema) -> None:
        relations = schema.relations
        if not relations or relations.averages or len(relations.names) != self.thresholds.shape[1]:
            raise ValueError("expected a threshold for each of the schema's relations")

    def forward(
        self, matrices: list[np.ndarray], gathered: np.ndarray, means: Sequence[np.ndarray] = ()
    ) -> np.ndarray:
        """`means` are each layer's (n_relations, n_rows, width), and zero without neighbours."""
        h = gathered
        for layer, thresholds in enumerate(self.thresholds):
            around = means[layer] if means else np.zeros((len(thresholds), 1, 1))
            h = self.aggregate(matrices, layer, h, around)
        return perceptron(matrices[-2:], h)

    def aggregate(
        self, matrices: list[np.ndarray], layer: int, h: np.ndarray, means: np.ndarray
    ) -> np.ndarray:
        """The centre enhancer in each relation, and then the relation aggregator."""
        own = self.thresholds[layer][:, None, None] * self.enhance
        enhanced = own * h + (1 - own) * means
        return np.maximum(dense(np.hstack((h, *enhanced)), matrices[2 + layer]), 0)


class Influence(NamedTuple):
    """What one relation's neighbours did to one row."""

    effect: float  # on the log-odds, against having no neighbours in this relation
    nodes: np.ndarray  # those that passed the filter
    suspicion: np.ndarray  # their own fraud scores


class _Member(NamedTuple):
    """One member's view of the whole graph."""

    matrices: list[np.ndarray]
    scores: np.ndarray  # (n_nodes,)
    states: list[np.ndarray]  # what each layer reads: (n_nodes, width)


@dataclass(frozen=True)
class InGraph:
    """The form among the neighbours of the rows that it is about to score."""

    form: Relational
    around: Neighbourhood

    def add_margins(self, x: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
        inputs = self.form.gather(x[:, first:last])
        out[first:last] += self._margins(self._means(inputs, np.arange(first, last)), inputs)

    def add_effects(self, x: np.ndarray, out: np.ndarray) -> None:
        """The effects of a row's own features, with its neighbours as they are."""
        for row, inputs in enumerate(self.form.gather(x)):
            margins = partial(self._margins, self._means(inputs[None], np.array([row])))
            self.form.add_path_effects(margins, inputs, out[row])

    def influences(self, x: np.ndarray, row: int) -> list[Influence]:
        """One for each relation."""
        inputs, rows = self.form.gather(x[:, [row]]), np.array([row])
        means, members = self._means(inputs, rows), self._members()
        whole, found = self._margins(means, inputs), []
        for relation, lists in enumerate(self.around.lists):
            others = (np.arange(len(self.around.lists)) != relation)[:, None, None]
            without = self._margins([[m * others for m in layers] for layers in means], inputs)
            share = self.form.thresholds[-1, relation]
            kept = [
                filtered(lists, rows, fraud_scores(m.matrices, inputs), m.scores, share).indices
                for m in members
            ]
            nodes = np.unique(np.concatenate(kept))
            suspicion = np.mean([m.scores[nodes] for m in members], axis=0)
            found.append(Influence((whole - without).item(), nodes, suspicion))
        return found

    def _margins(self, means: list[list[np.ndarray]], inputs: np.ndarray) -> np.ndarray:
        total = np.zeros(len(inputs))
        for member, layers in zip(self._members(), means, strict=True):
            total += self.form.forward(member.matrices, inputs, layers)
        return total * (self.form.scale / len(means))

    def _means(self, inputs: np.ndarray, rows: np.ndarray) -> list[list[np.ndarray]]:
        found = []
        for member in self._members():
            own = fraud_scores(member.matrices, inputs)
            means = partial(self._layer_means, member, self.around.lists, rows, own)
            found.append([means(layer) for layer in range(len(member.states))])
        return found

    def _layer_means(
        self,
        member: _Member,
        relations: Sequence[csr_array],
        rows: np.ndarray,
        own: np.ndarray,
        layer: int,
    ) -> np.ndarray:
        pairs = zip(relations, self.form.thresholds[layer], strict=True)
        kept = (filtered(lists, rows, own, member.scores, share) for lists, share in pairs)
        return np.array([lists @ member.states[layer] for lists in kept])

    def _members(self) -> list[_Member]:
        return self.around.graph.remembered("members", self.form, self._view_graph, _IN_A_BLEND)

    def _view_graph(self) -> list[_Member]:
        graph, members = self.around.graph, []
        inputs = self.form.gather(graph.features).astype(np.float64)
        for matrices in map(self.form.split, self.form.weights):
            member = _Member(matrices, fraud_scores(matrices, inputs), [inputs])
            for layer in range(len(self.form.widths) - 1):
                nodes = np.arange(len(inputs))
                means = self._layer_means(member, graph.lists, nodes, member.scores, layer)
                member.states.append(self.form.aggregate(matrices, layer, member.states[-1], means))
            members.append(member)
        return members


def fraud_scores(matrices: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """The similarity MLP's verdicts. The distance between two nodes is the gap between theirs."""
    return expit(perceptron(matrices[:2], inputs))


def filtered(
    lists: csr_array, rows: np.ndarray, own: np.ndarray, scores: np.ndarray, share: float
) -> csr_array:
    """For each of `rows`, the nearest `share` of its neighbours, with weights that average them."""
    starts, kept = nearest(lists.indptr, lists.indices, rows, own, scores, share)
    counts = np.diff(starts)
    weights = np.repeat(1 / counts.clip(1), counts)
    return csr_array((weights, kept, starts), shape=(len(rows), lists.shape[1]))


@kernel
def nearest(
    starts: np.ndarray,
    nodes: np.ndarray,
    rows: np.ndarray,
    own: np.ndarray,
    scores: np.ndarray,
    share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and nodes of the filtered lists. A share is rounded up, and ties go by order."""
    ends, longest = np.zeros(len(rows) + 1, np.int64), 0
    for at, row in enumerate(rows):
        longest = max(longest, starts[row + 1] - starts[row])
        ends[at + 1] = ends[at] + int(np.ceil(share * (starts[row + 1] - starts[row]) - 1e-9))
    kept, gaps, spare = np.empty(ends[-1] + 1, np.int64), np.empty(longest), np.empty(longest)
    for at, row in enumerate(rows):
        wanted = ends[at + 1] - ends[at]
        if wanted > 0:
            around, score = nodes[starts[row] : starts[row + 1]], own[at]
            for index in range(len(around)):  # an unsigned index is not tested for wrapping
                gaps[index] = abs(scores[np.uint64(around[index])] - score)
            limit = _ranked(gaps[: len(around)], wanted - 1, spare)
            ties, filled = wanted, np.uint64(ends[at])
            for index in range(len(around)):
                ties -= gaps[index] < limit
            for index in range(len(around)):  # without branches, as half would be mispredicted
                tied = (gaps[index] == limit) & (ties > 0)
                kept[filled] = around[index]
                filled += np.uint64((gaps[index] < limit) | tied)
                ties -= tied
    return ends, kept[:-1]


@kernel
def _ranked(values: np.ndarray, rank: int, spare: np.ndarray) -> float:
    """The value of this rank from the smallest, by a quickselect that works in `spare`."""
    n_left, pivot = len(values), 0.0
    while n_left:
        a, b, c = values[0], values[n_left // 2], values[n_left - 1]
        pivot, n_below, n_equal = max(min(a, b), min(max(a, b), c)), 0, 0
        for index in range(n_left):
            n_below += values[index] < pivot
            n_equal += values[index] == pivot
        if n_below <= rank < n_below + n_equal or not n_equal:
            break
        sign, filled = (1.0 if rank < n_below else -1.0), np.uint64(0)
        rank -= 0 if rank < n_below else n_below + n_equal
        for index in range(n_left):
            value = spare[filled] = values[index]
            filled += np.uint64(sign * value < sign * pivot)
        values, n_left = spare, np.intp(filled).item()
    return pivot
