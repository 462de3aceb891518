"""Asking every bank by itself, and setting the answers on the two sides of each contest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ringfence.errors import FederationError
from ringfence.federation.protocol import deviation
from ringfence.federation.queries import ONE, PrivateQuery, Query
from ringfence.learn.shift.queries import BankRows, Pick
from ringfence.learn.training import Training

# Of a bank, for the models and the correlations. More would move an AUC by less than 0.005.
_MOST_ROWS = {"exact": 50_000, "private": 200_000}


class Panel:
    """The banks, in a fixed order. One that stops answering counts as having no rows."""

    def __init__(self, training: Training, *, spend: float) -> None:
        self.training, self.banks = training, training.federation.banks
        self.silent: set[str] = set()
        counted, _ = self.ask([BankRows(spend=spend)] * len(self.banks))
        self.rows = counted[:, 0].clip(1)
        self.samples = np.minimum(
            _MOST_ROWS["private" if training.private else "exact"] / self.rows, 1
        )

    @property
    def by_account(self) -> bool:
        return self.training.federation.terms.unit == "account"

    @property
    def answering(self) -> np.ndarray:
        return np.array([bank not in self.silent for bank in self.banks])

    def noise(self, spend: float) -> float:
        """In one bank's answer of sensitivity 1."""
        return self.training.federation.noise(spend, 1)

    def picks(self, *, halved: bool = False) -> list[Pick]:
        return [
            Pick(seed=self.training.seed, sample=sample, halved=halved)
            for sample in self.samples.tolist()
        ]

    def ask(self, queries: Sequence[Query]) -> tuple[np.ndarray, np.ndarray]:
        """The (n_banks, size) answers in their own units, and each bank's noise."""
        federation = self.training.federation
        asked = dict(zip(self.banks, queries, strict=True))
        answers = federation.each(asked)
        if self.training.private and isinstance(queries[0], PrivateQuery):
            self.training.spent += queries[0].spend
        noises = np.array([deviation(federation, query, 1) for query in queries])
        values = np.zeros((len(queries), queries[0].size))
        for (bank, query), noise, out in zip(asked.items(), noises, values, strict=True):
            if bank not in answers:
                self.silent.add(bank)
            elif query.is_possible(answers[bank], noise):
                out[:] = answers[bank] / ONE
            else:
                raise FederationError(f"{bank} gave an impossible answer. Leave it out.")
        return values, noises / ONE


@dataclass(frozen=True)
class Contests:
    """Each contest is one model's attempt to tell the rows of side 0 from those of side 1."""

    entered: np.ndarray  # (n_banks, n_entered): the contests that each bank has rows in
    sides: np.ndarray  # the same shape: the side of its rows, or of its first group
    halved: bool

    @classmethod
    def between(cls, n_banks: int) -> Self:
        """Each bank against all the others. For two banks, that is one contest."""
        entered = np.tile(np.arange(1 if n_banks == 2 else n_banks), (n_banks, 1))
        return cls(entered, (entered != np.arange(n_banks)[:, None]).astype(int), halved=False)

    @classmethod
    def within(cls, n_banks: int) -> Self:
        """The control: a random half of each bank against its other half."""
        return cls(np.arange(n_banks)[:, None], np.zeros((n_banks, 1), int), halved=True)

    def __len__(self) -> int:
        return int(self.entered.max()) + 1

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Of all banks' answers: (bank, contest entered, group, cell)."""
        return len(self.entered), self.entered.shape[1], 1 + self.halved, -1

    def by_side(self, answers: np.ndarray) -> np.ndarray:
        """Add answers up to (contest, side, cell). Their second or third axis may be 1."""
        sums = np.zeros((len(self), 2, answers.shape[-1]))
        for entered, sides, answer in zip(self.entered, self.sides, answers, strict=True):
            for group in range(1 + self.halved):
                sums[entered, sides ^ group] += answer[:, group % answer.shape[1]]
        return sums

    def total(self, of_banks: np.ndarray) -> np.ndarray:
        """`by_side` for one number a bank, or one for each contest that it entered."""
        return self.by_side(of_banks.reshape(len(of_banks), -1, 1, 1))[..., 0]
