"""What each federated strategy does at a bank in one round, and which model the bank then uses."""

import math
from typing import NamedTuple

import numpy as np

from ringfence.learn.neural.settings import NeuralSettings, Strategy
from ringfence.learn.neural.task import Task, optimiser


class Received(NamedTuple):
    """What one bank alone is sent."""

    models: np.ndarray  # (n_models, n_members, n_weights)
    shares: np.ndarray  # (n_models + 1,) of all rows: each model's bank's, then this bank's
    progress: float  # the share of the rounds that is over


class FedAvg:
    """McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data".

    The other strategies change its round, or its choice of model.
    """

    def __init__(self, task: Task, settings: NeuralSettings, start: np.ndarray) -> None:
        self.task, self.settings, self.step = task, settings, optimiser(settings)
        self.local = start  # what the coordinator is told of

    def train(self, shared: np.ndarray, received: Received) -> None:
        self.descend(shared)

    def personal(self, shared: np.ndarray) -> np.ndarray:
        return shared

    def descend(self, start: np.ndarray, pull: float = 0.0) -> None:
        """Minimise the loss plus pull / 2 · ‖w − start‖²."""
        w = start
        for batch in self.task.batches():
            w = self.step(w, self.task.gradient(w, batch) + pull * (w - start))
        self.local = w


class FedProx(FedAvg):
    """Li et al., "Federated Optimization in Heterogeneous Networks"."""

    def train(self, shared: np.ndarray, received: Received) -> None:
        self.descend(shared, self.settings.mu)


class PerFedAvg(FedAvg):
    """Fallah et al., "Personalized Federated Learning: A Meta-Learning Approach", first order."""

    def train(self, shared: np.ndarray, received: Received) -> None:
        w = shared
        for batch, other in zip(self.task.batches(), self.task.batches(), strict=False):
            w = self.step(w, self.task.gradient(self._adapted(w, batch), other))
        self.local = w

    def personal(self, shared: np.ndarray) -> np.ndarray:
        return self._adapted(shared, next(self.task.batches()))

    def _adapted(self, w: np.ndarray, batch: np.ndarray) -> np.ndarray:
        return w - self.settings.inner_rate * self.task.gradient(w, batch)


class PFedMe(FedAvg):
    """Dinh et al., "Personalized Federated Learning with Moreau Envelopes"."""

    def train(self, shared: np.ndarray, received: Received) -> None:
        w = shared
        for batch in self.task.batches():
            w = self.step(w, self.settings.envelope * (w - self._proximal(w, batch)))
        self.local = w

    def personal(self, shared: np.ndarray) -> np.ndarray:
        return self._proximal(shared, next(self.task.batches()))

    def _proximal(self, w: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """Nearly the θ that minimises the loss plus λ / 2 · ‖θ − w‖²."""
        theta = w
        for _ in range(self.settings.inner_steps):
            gradient = self.task.gradient(theta, batch) + self.settings.envelope * (theta - w)
            theta = theta - self.settings.inner_rate * gradient
        return theta


class Apfl(FedAvg):
    """Deng et al., "Adaptive Personalized Federated Learning"."""

    def __init__(self, task: Task, settings: NeuralSettings, start: np.ndarray) -> None:
        super().__init__(task, settings, start)
        self.own, self.alpha, self.own_step = start, settings.personal_share, optimiser(settings)

    def train(self, shared: np.ndarray, received: Received) -> None:
        w = shared
        for batch in self.task.batches():
            of_mix = self.task.gradient(self.personal(w), batch)
            of_alpha = float(np.vdot(self.own - w, of_mix))
            w = self.step(w, self.task.gradient(w, batch))
            self.own = self.own_step(self.own, self.alpha * of_mix)
            self.alpha = min(max(self.alpha - self.settings.mixing_rate * of_alpha, 0.0), 1.0)
        self.local = w

    def personal(self, shared: np.ndarray) -> np.ndarray:
        return self.alpha * self.own + (1 - self.alpha) * shared


class FedAmp(FedAvg):
    """Huang et al., "Personalized Cross-Silo Federated Learning on Non-IID Data".

    The bank receives one model: its own cloud model, which the coordinator has mixed.
    """

    def train(self, shared: np.ndarray, received: Received) -> None:
        (cloud,) = received.models
        self.descend(cloud, self.settings.mu)

    def personal(self, shared: np.ndarray) -> np.ndarray:
        return self.local


class FedFomo(FedAmp):
    """Zhang et al., "Personalized Federated Learning with First Order Model Optimization"."""

    def train(self, shared: np.ndarray, received: Received) -> None:
        own_loss, moves = self.task.held_out_loss(self.local), received.models - self.local
        gains = [
            max(own_loss - self.task.held_out_loss(peer), 0) / (np.linalg.norm(move) or 1)
            for peer, move in zip(received.models, moves, strict=True)
        ]
        shares = np.array(gains, np.float32) / (sum(gains) or 1)
        self.descend(self.local + np.tensordot(shares, moves, 1))


class Apple(FedAvg):
    """Luo and Wu, "Adapt to Adaptation: Learning Personalization for Cross-Silo Federated
    Learning".

    `local` is the bank's core model. It uses a weighted sum of all cores, and learns the weights.
    """

    _SCHEDULED = 0.3  # the share of the rounds over which the weights are held to the banks' sizes

    def __init__(self, task: Task, settings: NeuralSettings, start: np.ndarray) -> None:
        super().__init__(task, settings, start)
        self.relationships, self._mix = np.zeros(0, np.float32), start

    def train(self, shared: np.ndarray, received: Received) -> None:
        cores = np.concatenate((received.models, self.local[None]))
        p = self.relationships if len(self.relationships) == len(cores) else received.shares
        schedule = (math.cos(math.pi * min(received.progress / self._SCHEDULED, 1)) + 1) / 2
        for batch in self.task.batches():
            gradient = self.task.gradient(np.tensordot(p, cores, 1), batch)
            of_p = np.tensordot(cores, gradient, 2)
            of_p += schedule * self.settings.mu * (p - received.shares)
            cores[-1] = self.step(cores[-1], p[-1] * gradient)
            p = p - self.settings.mixing_rate * of_p
        self.local, self.relationships, self._mix = cores[-1], p, np.tensordot(p, cores, 1)

    def personal(self, shared: np.ndarray) -> np.ndarray:
        return self._mix


STRATEGIES: dict[Strategy, type[FedAvg]] = {
    "fedavg": FedAvg,
    "fedprox": FedProx,
    "per-fedavg": PerFedAvg,
    "pfedme": PFedMe,
    "apfl": Apfl,
    "fedamp": FedAmp,
    "fedfomo": FedFomo,
    "apple": Apple,
}
