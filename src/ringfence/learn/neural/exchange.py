"""The coordinator's part in FedAMP, FedFomo and APPLE, which send each bank models of its own."""

import numpy as np
from scipy.spatial.distance import cdist

from ringfence.federation.protocol import Federation
from ringfence.federation.rules import capped, distances_apart, krum_scores
from ringfence.federation.terms import Roster
from ringfence.learn.neural.queries import AnyNetwork, ModelUpdate, TrainLocally
from ringfence.learn.neural.settings import NeuralSettings

EXCHANGING = ("fedamp", "fedfomo", "apple")


class Exchange:
    """Holds each bank's latest model, which takes its single answers."""

    def __init__(self, federation: Federation, settings: NeuralSettings, start: AnyNetwork) -> None:
        self._federation, self._strategy = federation, settings.strategy
        self._numbers = {bank: number for number, bank in enumerate(federation.banks)}
        self._models = np.repeat(start.weights[None], len(self._numbers), axis=0)
        self._rows = np.ones(len(self._numbers))

    def train(self, banks: Roster, shared: np.ndarray, progress: float) -> Roster:
        """Have these banks train, and return those that did."""
        models = screened(self._models, shared, self._federation.terms.faulty)
        if self._strategy == "fedamp":
            models = cloud_models(models)
        queries = {
            bank: ModelUpdate(n_weights=shared.size, training=self._step(bank, models, progress))
            for bank in banks
        }
        answers = self._federation.each(queries)
        for bank, answer in answers.items():
            if queries[bank].is_possible(answer, 0.0) and answer[0] > 0:
                change = (answer[1:] / answer[0]).clip(-1e3, 1e3).reshape(shared.shape)
                self._models[self._numbers[bank]] = shared + change
                self._rows[self._numbers[bank]] = answer[0]
        return tuple(answers)

    def _step(self, bank: str, models: np.ndarray, progress: float) -> TrainLocally:
        own = self._numbers[bank]
        others = np.flatnonzero(np.arange(len(models)) != own)
        shares = np.ones(2) if self._strategy == "fedamp" else np.ones(len(models))
        if self._strategy == "apple":  # the only one that shows the banks' sizes
            rows = np.where(self._rows > 1, self._rows, self._rows.max())
            shares = capped(rows, self._federation.terms.faulty)[[*others, own]]
        return TrainLocally(
            models=models[[own] if self._strategy == "fedamp" else others],
            shares=(shares / shares.sum()).astype(np.float32),
            progress=progress,
        )


def screened(models: np.ndarray, shared: np.ndarray, faulty: int) -> np.ndarray:
    """The `faulty` least typical models by Krum's score give way to the rule's shared one."""
    if not faulty:
        return models
    flat = models.reshape(len(models), -1).astype(np.float64)
    scores = krum_scores(distances_apart(flat, np.ones(len(flat))), faulty)
    kept = models.copy()
    kept[np.argsort(scores, kind="stable")[-faulty:]] = shared
    return kept


def cloud_models(models: np.ndarray) -> np.ndarray:
    """FedAMP's mix for each bank: ξᵢⱼ = α · exp(−‖wᵢ − wⱼ‖² / σ) / σ, and the rest its own.

    σ is the mean squared distance and α is σ / (n − 1), so no share is ever negative.
    """
    flat, n_others = models.reshape(len(models), -1), max(len(models) - 1, 1)
    distances = cdist(flat, flat, "sqeuclidean")
    sigma = distances.sum() / (len(models) * n_others) or 1.0
    shares = np.exp(-distances / sigma) / n_others
    shares[np.diag_indices(len(models))] += 1 - shares.sum(axis=1)
    return np.tensordot(shares, models, 1).astype(np.float32)
