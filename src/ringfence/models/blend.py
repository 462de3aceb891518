"""The blend: a bias plus parts whose log-odds add up.

Calibration and the mixing of two models are both linear in log-odds, so they are folded into the
parts' own numbers and cost nothing when scoring.
"""

import math
from typing import Self

import msgspec
import numpy as np

from ringfence.data.graph.nodes import Neighbourhood
from ringfence.kernels import threaded
from ringfence.models.additive import Additive
from ringfence.models.forest import Forest
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.network import Network
from ringfence.models.neural.relational import InGraph, Relational
from ringfence.models.perceptron import Perceptron
from ringfence.models.trees import Trees

Form = Additive | Forest | Trees | Network | Perceptron | Attention | Relational

_ROWS_A_TASK = 8192


class Blend(msgspec.Struct, frozen=True, eq=False):
    bias: float
    parts: tuple[Form, ...] = ()

    def check(self, n_features: int) -> None:
        if not math.isfinite(self.bias):
            raise ValueError("expected a finite bias")
        for part in self.parts:
            part.check(n_features)

    def __add__(self, other: "Blend") -> "Blend":
        return Blend(self.bias + other.bias, self.parts + other.parts)

    def scaled(self, factor: float, shift: float = 0.0) -> Self:
        parts = tuple(part.scaled(factor) for part in self.parts) if factor else ()
        return type(self)(float(self.bias * factor + shift), parts)

    def margins(self, x: np.ndarray, around: Neighbourhood | None = None) -> np.ndarray:
        """(n_rows,) log-odds of (n_features, n_rows) float32 features in C order."""
        n_rows = x.shape[1]
        out = np.full(n_rows, self.bias)

        def add_parts(first: int) -> None:
            for part in self._among(around):
                part.add_margins(x, first, min(first + _ROWS_A_TASK, n_rows), out)

        threaded(add_parts, range(0, n_rows, _ROWS_A_TASK))
        return out

    def margin(self, row: np.ndarray, around: Neighbourhood | None = None) -> float:
        """`margins` for one (n_features,) row, with less overhead."""
        x, out = row[:, None], np.array([self.bias])
        for part in self._among(around):
            part.add_margins(x, 0, 1, out)
        return out.item()

    def effects(self, x: np.ndarray, around: Neighbourhood | None = None) -> np.ndarray:
        """(n_rows, n_features) log-odds that each feature adds to those of a typical row."""
        out = np.zeros(x.shape[::-1])
        for part in self._among(around):
            part.add_effects(x, out)
        return out

    def _among(self, around: Neighbourhood | None) -> tuple[Form | InGraph, ...]:
        if around is None:
            return self.parts
        return tuple(InGraph(p, around) if isinstance(p, Relational) else p for p in self.parts)


def probabilities(margins: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(margins, -700.0)))


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))
