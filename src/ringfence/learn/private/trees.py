"""Private boosting: the coordinator proposes whole trees, and asks only for their leaves' sums.

Searching for a split would cost the budget of many leaves (Maddock et al., "Federated Boosted
Decision Trees with Differential Privacy"). Proposals cost nothing. They favour the places where
the curves rise, and the splits of recent trees whose leaves stood out from the noise.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, PrivateQuery, Shares, Step
from ringfence.federation.vote import Vote
from ringfence.learn.bins import BINS, Binned, Column, add_by_bin, typical_bin
from ringfence.learn.splits import Trees, find_leaves, require_splits, to_forest
from ringfence.learn.training import Training
from ringfence.models.blend import Blend, probabilities

ROUNDS = 40
_TREES_A_ROUND = 4
_DEPTH = 4
_CLIP = 0.5
_HESSIAN_SCALE = 1.7
_RATE = 0.5
_PENALTY = 9.0  # on a leaf's square, in units of the noise
_EXPLORE = 0.5  # the share of proposals that ignore the curves
_INHERIT = 0.45  # the share of trees that keep an earlier tree's two best splits
_MEMORY = 0.7


class LeafSums(PrivateQuery, frozen=True, kw_only=True):
    """The sums of the rows' clipped gradients and Hessians in each leaf of a few trees."""

    splits: np.ndarray  # (n_trees, depth, 3)

    @property
    def size(self) -> int:
        return len(self.splits) * 2 * 2 ** self.splits.shape[1]

    @property
    def bound(self) -> float:
        return _CLIP * math.sqrt(len(self.splits))

    @property
    def never_negative(self) -> slice:
        return slice(self.size // 2, None)

    def robust_total(self, vote: Vote) -> np.ndarray:
        return vote.by_rule(vote.per_row) * vote.n_rows

    def shares(self, part: Partition) -> Shares:
        bins = part.kept(Binned).bins
        require_splits(self.splits, len(bins))

        def add_up(weights: np.ndarray) -> np.ndarray:
            answer = np.zeros(self.size, np.int64)
            for splits, sums in zip(self.splits, self.sums(answer).swapaxes(0, 1), strict=True):
                leaves = find_leaves(bins, splits)
                for channel, out in zip(weights, sums, strict=True):
                    add_by_bin(leaves, channel, out)
            return answer

        p = probabilities(part.margins)
        weights = np.array([part.labels - p, _HESSIAN_SCALE * p * (1 - p)]) * ONE
        return Shares(weights, math.sqrt(len(self.splits)), add_up)

    def sums(self, answer: np.ndarray) -> np.ndarray:
        """(2, n_trees, n_leaves): the gradients, then the Hessians."""
        return answer.reshape(2, len(self.splits), -1)


class AddTrees(Step, frozen=True, kw_only=True):
    trees: Trees

    def apply(self, part: Partition) -> None:
        bins = part.kept(Binned).bins
        self.trees.check(len(bins))
        for splits, leaves in zip(self.trees.splits, self.trees.leaves, strict=True):
            part.margins += leaves.take(find_leaves(bins, splits))


class _Proposer:
    def __init__(
        self, shares: np.ndarray, heights: np.ndarray, random: np.random.Generator
    ) -> None:
        self._random = random
        self._typical = np.array([typical_bin(column) for column in shares])
        below = np.cumsum(shares, axis=1)[:, :-1]
        balance = np.maximum(below * (1 - below), 0)
        anywhere = np.sqrt(shares[:, :-1]) * balance**0.22 * (balance > 0.002)
        anywhere /= anywhere.sum(axis=1, keepdims=True) + 1e-12
        rises = np.abs(np.diff(heights)) * np.sqrt(balance)
        self._chances = _EXPLORE * _normalised(anywhere) + (1 - _EXPLORE) * _normalised(rises)
        self._earlier = np.empty((0, _DEPTH, 3), np.int32)  # their best splits first
        self._merits = np.empty(0)

    def propose(self) -> np.ndarray:
        shape = (_TREES_A_ROUND, _DEPTH)
        places = self._random.choice(len(self._chances), shape, p=self._chances)
        columns, cuts = np.divmod(places, BINS - 1)
        either_way = (cuts > 0) & (self._random.random(shape) < 0.5)
        # Where the counts show no gaps, one goes the typical row's way.
        typical = self._typical[columns]
        gaps_go_right = np.where(typical > 0, typical > cuts, either_way)
        trees = np.stack((columns, cuts, gaps_go_right), axis=-1).astype(np.int32)
        for tree in trees:
            if self._merits.any() and self._random.random() < _INHERIT:
                tree[:2] = self._random.choice(self._earlier, p=_normalised(self._merits**2))[:2]
        return trees

    def learn(
        self, splits: np.ndarray, gradients: np.ndarray, hessians: np.ndarray, noise: float
    ) -> None:
        g, h = (sums.reshape(-1, *(2,) * _DEPTH) for sums in (gradients, hessians))
        without_level = [
            (g.sum(axis) ** 2 / (h.sum(axis) + _PENALTY * noise)).reshape(len(g), -1).sum(axis=1)
            for axis in range(1, _DEPTH + 1)
        ]
        order = np.argsort(np.transpose(without_level))
        ranked = np.take_along_axis(splits, order[..., None], axis=1)
        beyond_chance = (gradients**2 / (noise**2 + hessians)).mean(axis=1) - 1
        self._earlier = np.concatenate((self._earlier, ranked))
        self._merits = np.r_[self._merits * _MEMORY, beyond_chance.clip(0)]


def boost(
    training: Training,
    start: Blend,
    columns: Sequence[Column],
    shares: np.ndarray,
    heights: np.ndarray,
    *,
    spend: float,
    of_rounds: int,
) -> Blend:
    """Add trees to `start`, whose margins the rows hold and whose curves have these `heights`."""
    proposer = _Proposer(shares, heights, training.random())
    grown: list[Trees] = []
    covers: list[np.ndarray] = []

    def model(n_rounds: int) -> Blend:
        forest = to_forest(columns, grown[:n_rounds], np.concatenate(covers[:n_rounds]))
        return start + Blend(0.0, (forest,))

    for _ in range(ROUNDS):
        query = LeafSums(splits=proposer.propose(), spend=spend / ROUNDS)
        total, noise = training.ask(query)
        gradients, hessians = query.sums(total)
        hessians = hessians.clip(0) / _HESSIAN_SCALE
        # A gradient no larger than the noise is mostly noise.
        belief = np.clip(1 - 0.2 * noise**2 / (gradients**2 + 1e-12), 0, 1)
        steps = belief * gradients / (hessians + _PENALTY * noise + 1)
        grown.append(Trees(query.splits, _RATE * steps.clip(-2, 2)))
        covers.append(hessians + noise / 4)
        proposer.learn(query.splits, gradients, hessians, noise)
        training.federation.tell(AddTrees(trees=grown[-1]))
        training.report("trees", partial(model, len(grown)), of=of_rounds)
    return model(ROUNDS)


def _normalised(weights: np.ndarray) -> np.ndarray:
    weights = weights.ravel() + 1e-300
    return weights / weights.sum()
