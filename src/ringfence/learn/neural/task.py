"""A bank's side of training, as a strategy sees it: batches, gradients and an optimiser."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from ringfence.errors import RingfenceError
from ringfence.learn.neural.settings import NeuralSettings

# From weights and their gradient to the next weights.
Optimiser = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Task(Protocol):
    """Weights are (n_members, n_weights) float32 arrays."""

    def batches(self) -> Iterator[np.ndarray]:
        """The rows of each mini-batch of one round."""

    def gradient(self, weights: np.ndarray, batch: np.ndarray) -> np.ndarray: ...

    def held_out_loss(self, weights: np.ndarray) -> float:
        """The sum over rows of the loss of the member that never trains on the row."""


class Adam:
    """Kingma and Ba, "Adam: A Method for Stochastic Optimization"."""

    def __init__(self, rate: float) -> None:
        self._rate, self._steps = rate, 0
        self._mean = self._square = np.zeros(1, np.float32)

    def __call__(self, weights: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        self._steps += 1
        self._mean = 0.9 * self._mean + 0.1 * gradient
        self._square = 0.999 * self._square + 0.001 * gradient**2
        size = np.sqrt(self._square / (1 - 0.999**self._steps)) + 1e-8
        return weights - self._rate / (1 - 0.9**self._steps) * self._mean / size


def optimiser(settings: NeuralSettings) -> Optimiser:
    if settings.optimiser == "adam":
        return Adam(settings.learning_rate)
    return lambda weights, gradient: weights - settings.learning_rate * gradient


def require_extra() -> None:
    if not all(importlib.util.find_spec(module) for module in ("torch", "faiss")):
        raise RingfenceError(
            "Training this model needs PyTorch and FAISS. Install them with "
            "`pip install '.[neural]'` in the Ringfence checkout."
        )


def require_device(device: str) -> None:
    require_extra()
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise RingfenceError(
                "--device cuda needs an NVIDIA GPU and a CUDA build of PyTorch, and PyTorch finds "
                "none here. Install such a build, or use --device cpu."
            )
