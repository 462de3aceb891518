"""The steps and queries of training a network in rounds. Only exact runs may use them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from ringfence.arrays import require_array
from ringfence.errors import FederationError
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE, Query, Step, to_integers
from ringfence.federation.vote import Vote
from ringfence.learn.neural.design import check_for_training
from ringfence.learn.neural.settings import AnySettings
from ringfence.learn.neural.strategies import STRATEGIES, FedAvg, Received
from ringfence.learn.neural.task import require_device
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.network import Network
from ringfence.models.neural.relational import Relational

if TYPE_CHECKING:
    from ringfence.learn.neural.nets.trainer import Trainer

AnyNetwork = Network | Attention | Relational

_WORST_LOSS = 1e3  # of a row, on average


@dataclass
class _Bench:
    trainer: "Trainer"
    strategy: FedAvg
    personal: np.ndarray  # the weights that the bank would use now
    best: np.ndarray  # and those of the best round so far


class DivergedError(FederationError):
    pass


def require_moderate(change: np.ndarray) -> None:
    if not np.abs(change).max() < 1e3:  # NaN fails too
        raise DivergedError(
            "The weights grew without bound. Lower learning_rate, or the strategy's own settings, "
            "with --set. If a bank may be lying, use --aggregate multi-krum."
        )


def _adopting(form: AnyNetwork, part: Partition) -> _Bench:
    bench = part.kept(_Bench)
    form.check(part.n_features)
    bench.trainer.adopt(form)
    return bench


class StartNetwork(Step, frozen=True, kw_only=True):
    needs_all_rows: ClassVar[bool] = True

    form: AnyNetwork
    settings: AnySettings
    rates: tuple[float, float]  # the share of negatives, and of positives, in an epoch
    seed: int
    device: Literal["cpu", "cuda"]

    @property
    def shows_peers(self) -> bool:
        return self.settings.shows_peers

    def apply(self, part: Partition) -> None:
        require_device(self.device)
        from ringfence.learn.neural.nets.trainer import Trainer

        check_for_training(self.form, part.n_features)
        trainer = Trainer(part, self.form, self.settings, self.rates, self.seed, self.device)
        start = self.form.weights
        strategy = STRATEGIES[self.settings.strategy](trainer, self.settings, start)
        part.keep(_Bench(trainer, strategy, start, start))


class TrainLocally(Step, frozen=True, kw_only=True):
    models: np.ndarray
    shares: np.ndarray
    progress: float

    def apply(self, part: Partition) -> None:
        bench = part.kept(_Bench)
        shared = bench.trainer.form.weights
        require_array(self.models, np.float32, None, *shared.shape)
        require_array(self.shares, np.float32, len(self.models) + 1)
        bench.trainer.begin_round(bench.personal)
        with np.errstate(over="ignore", invalid="ignore"):
            bench.strategy.train(shared, Received(self.models, self.shares, self.progress))
        require_moderate(bench.strategy.local - shared)


class Adopt(Step, frozen=True, kw_only=True):
    """Take the new shared model, and work out the bank's own from it."""

    form: AnyNetwork

    def apply(self, part: Partition) -> None:
        bench = _adopting(self.form, part)
        with np.errstate(over="ignore", invalid="ignore"):
            bench.personal = bench.strategy.personal(self.form.weights)
        require_moderate(bench.personal - self.form.weights)


class KeepBest(Step, frozen=True, kw_only=True):
    def apply(self, part: Partition) -> None:
        bench = part.kept(_Bench)
        bench.best = bench.personal


class FinishNetwork(Step, frozen=True, kw_only=True):
    """Leave each row the margin of the member that never trained on it."""

    form: AnyNetwork  # of the best round
    bias: float

    def apply(self, part: Partition) -> None:
        bench = _adopting(self.form, part)
        part.margins = bench.trainer.held_out_margins(bench.best, np.arange(len(part))) + self.bias
        part.own_fields = {"weights": bench.best, **bench.trainer.net.own_fields()}


class ModelUpdate(Query, frozen=True, kw_only=True):
    """The count of rows, and that count times the change that training made to the weights."""

    n_weights: int
    training: TrainLocally | None  # None asks again for the latest change

    @property
    def own_steps(self) -> tuple[Step, ...]:
        return () if self.training is None else (self.training,)

    @property
    def size(self) -> int:
        return 1 + self.n_weights

    @property
    def row_limit(self) -> float:
        return 1e3 * ONE

    @property
    def never_negative(self) -> slice:
        return slice(1)

    def robust_total(self, vote: Vote) -> np.ndarray:
        return np.r_[ONE, vote.by_rule(vote.per_row[:, 1:])] * vote.n_rows

    def answer(self, part: Partition) -> np.ndarray:
        bench = part.kept(_Bench)
        change = bench.strategy.local - bench.trainer.form.weights
        return to_integers(np.r_[1.0, change.ravel().astype(np.float64)] * len(part) * ONE)


class HeldOutLoss(Query, frozen=True, kw_only=True):
    """The count of rows, and the sum of their losses under members that never trained on them."""

    @property
    def size(self) -> int:
        return 2

    @property
    def row_limit(self) -> float:
        return _WORST_LOSS * ONE

    def answer(self, part: Partition) -> np.ndarray:
        bench = part.kept(_Bench)
        loss = min(_WORST_LOSS * len(part), bench.trainer.held_out_loss(bench.personal))  # or NaN
        return to_integers(np.array([len(part), loss]) * ONE)


class FraudDistances(Query, frozen=True, kw_only=True):
    """For each relation, the sum of the distances from frauds to the neighbours that they keep."""

    n_thresholds: int

    @property
    def size(self) -> int:
        return self.n_thresholds

    def answer(self, part: Partition) -> np.ndarray:
        return to_integers(part.kept(_Bench).trainer.fraud_distances() * ONE)
