"""Logistic regression by FedAvg: banks descend on their own rows, and their weights are averaged.

McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data". Beside
the model itself, one member for each fold learns without that fold.
"""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from ringfence.arrays import require_array
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, Query, Step, to_integers
from ringfence.federation.vote import Vote
from ringfence.kernels import kernel
from ringfence.learn.logistic.design import Design
from ringfence.learn.logistic.settings import LogisticSettings
from ringfence.learn.neural.queries import require_moderate
from ringfence.learn.neural.rounds import sampled
from ringfence.learn.neural.settings import Count
from ringfence.learn.sampling import FOLDS, folds, uniform
from ringfence.learn.training import Training

_MEMBERS = FOLDS + 1  # the last learns from all rows


class _Table(NamedTuple):
    terms: np.ndarray  # (n_rows, n_terms) float32, standardised
    labels: np.ndarray
    folds: np.ndarray


class PrepareDescent(Step, frozen=True, kw_only=True):
    needs_all_rows: ClassVar[bool] = True

    design: Design
    centres: np.ndarray  # (n_terms,)
    spreads: np.ndarray  # (n_terms,)
    seed: int

    def apply(self, part: Partition) -> None:
        table = np.empty((len(part), len(self.design)), np.float32)
        for block in self.design.blocks(part):
            table[block.rows] = (block.table(len(self.design)) - self.centres) / self.spreads
        part.keep(_Table(table, part.labels, folds(part.units, self.seed)))


class LocalDescent(Query, frozen=True, kw_only=True):
    """The count of rows, their loss, and that count times the change that descent on them made."""

    weights: np.ndarray  # (_MEMBERS, n_terms)
    epochs: Count
    batch_size: int
    rate: float
    penalties: np.ndarray  # (n_terms,) on half the weights' squares, for each row
    seed: int
    round: int

    @property
    def size(self) -> int:
        return 2 + self.weights.size

    @property
    def row_limit(self) -> float:
        return 1e3 * ONE

    @property
    def never_negative(self) -> slice:
        return slice(2)

    def robust_total(self, vote: Vote) -> np.ndarray:
        return np.r_[vote.total()[:2], vote.by_rule(vote.per_row[:, 2:]) * vote.n_rows]

    def answer(self, part: Partition) -> np.ndarray:
        table, loss = part.kept(_Table), 0.0
        require_array(self.weights, np.float64, _MEMBERS, table.terms.shape[1])
        require_array(self.penalties, np.float64, table.terms.shape[1])
        weights, batch_size = self.weights.astype(np.float32), max(self.batch_size, 1)
        kept = (1 - self.rate * self.penalties).clip(0).astype(np.float32)
        for epoch in range(self.epochs):
            order = batch_order(part.keys, self.seed, self.round, epoch)
            loss = _descend(*table, order, batch_size, self.rate, kept, weights)
        change = weights - self.weights
        require_moderate(change)
        return to_integers(np.r_[len(part), loss, len(part) * change.ravel()] * ONE)


def batch_order(keys: np.ndarray, seed: int, round_: int, epoch: int) -> np.ndarray:
    """A shuffle by the rows' own hashes, so that their order in the file does not matter."""
    return np.argsort(uniform(keys, seed, f"batches {round_} {epoch}"))


def fedavg(
    training: Training,
    settings: LogisticSettings,
    prepare: PrepareDescent,
    start: np.ndarray,
    penalties: np.ndarray,
) -> Iterator[tuple[np.ndarray, float]]:
    """After each round, the members' weights of the design's own terms, and the mean loss."""
    federation, random = training.federation, training.random()
    federation.tell(prepare)
    weights = np.tile(start, (_MEMBERS, 1))
    for number in range(settings.rounds):
        query = LocalDescent(
            weights=weights,
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            rate=settings.learning_rate * settings.decay**number,
            penalties=penalties / prepare.spreads**2,
            seed=training.seed,
            round=number,
        )
        total = federation.sum(query, sampled(federation.banks, settings.bank_share, random))
        means = total / max(total[0], 1)
        require_moderate(means[2:])
        weights = weights + means[2:].reshape(weights.shape)
        plain = weights / prepare.spreads
        plain[:, 0] -= plain @ prepare.centres
        yield plain, float(means[1])


@kernel
def _descend(
    terms: np.ndarray,
    labels: np.ndarray,
    row_folds: np.ndarray,
    order: np.ndarray,
    batch_size: int,
    rate: float,
    kept: np.ndarray,
    weights: np.ndarray,
) -> float:
    """One epoch, in place. Returns the last member's loss, each batch's before its step."""
    loss = 0.0
    for first in range(0, len(order), batch_size):
        rows = order[first : first + batch_size]
        batch = terms[rows]
        errors = weights @ batch.T
        for at, row in enumerate(rows):
            against = errors[-1, at] * (1.0 - 2.0 * labels[row])
            loss += max(against, 0) + np.log1p(np.exp(-abs(against)))
            for member in range(len(weights)):
                error = labels[row] - 1 / (1 + np.exp(-errors[member, at]))
                errors[member, at] = error * (member != row_folds[row]) * rate / len(rows)
        weights *= kept
        weights += errors @ batch
    return loss
