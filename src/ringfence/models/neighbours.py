"""Reasons that name the neighbours who moved a score."""

import math

import numpy as np

from ringfence.data.graph.nodes import Graph, Neighbourhood
from ringfence.data.schema import Relations
from ringfence.models.blend import Blend
from ringfence.models.neural.relational import Influence, InGraph, Relational
from ringfence.models.reasons import Reason, odds_phrase

_NAMED = 3
_SMALLEST_EFFECT = math.log(1.02)


def neighbour_reasons(
    blend: Blend, relations: Relations, x: np.ndarray, around: Neighbourhood, row: int
) -> list[Reason]:
    """One for each relation whose neighbours matter, the strongest first."""
    networks = [InGraph(part, around) for part in blend.parts if isinstance(part, Relational)]
    by_relation = zip(*(network.influences(x, row) for network in networks), strict=True)
    found = []
    for name, influences in zip(relations.names, by_relation, strict=False):
        if abs(effect := sum(influence.effect for influence in influences)) >= _SMALLEST_EFFECT:
            strongest = max(influences, key=lambda influence: influence.effect * effect)
            who = _named(strongest, around.graph, raising=effect > 0)
            text = f"the link by {name} to {who} {odds_phrase(effect)}"
            found.append(Reason(f"neighbours by {name}", effect, text))
    return sorted(found, key=lambda reason: -abs(reason.effect))


def _named(influence: Influence, graph: Graph, *, raising: bool) -> str:
    """The most suspect of the kept neighbours or, where they lowered the odds, the least."""
    order = np.argsort(-influence.suspicion if raising else influence.suspicion, kind="stable")
    names = [graph.names[n] or f"node {n + 1}" for n in influence.nodes[order[:_NAMED]].tolist()]
    return ", ".join(names) + (f" and {len(order) - _NAMED:,} more" if len(order) > _NAMED else "")
