"""Banks that lie on purpose, to rehearse what the robust rules can withstand."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from ringfence.bank.holdings import Holdings
from ringfence.data.rows import Rows
from ringfence.errors import RingfenceError
from ringfence.federation.queries import Query, Step, to_integers
from ringfence.federation.terms import Terms
from ringfence.models.blend import Blend

Lie = Literal["flip-signs", "flip-labels", "scale", "noise", "shift"]

_SCALE = 10
_SHIFT = 1.5  # standard deviations


@dataclass(frozen=True)
class Rehearsal:
    liars: tuple[str, ...]
    lie: Lie

    def __post_init__(self) -> None:
        if self.lie not in get_args(Lie) or not self.liars:
            raise RingfenceError(
                f"A rehearsal needs --liars and a --lie, one of {', '.join(get_args(Lie))}."
            )


class Plot:
    """The liars' holdings. They see each other's answers, and are honest about their sizes."""

    def __init__(self, banks: Mapping[str, Rows], terms: Terms, rehearsal: Rehearsal) -> None:
        self._lie = rehearsal.lie
        self._random = np.random.default_rng(0)
        self._lock = threading.Lock()
        self._rows = np.array([[len(banks[bank])] for bank in rehearsal.liars])
        self._members = {
            bank: Holdings(self._labelled(banks[bank]), terms, threads=1)
            for bank in rehearsal.liars
        }
        self._waiting: dict[str, np.ndarray] = {}
        self._n_requests = 0

    def holdings(self) -> dict[str, "Liar"]:
        return {bank: Liar(bank, self, honest) for bank, honest in self._members.items()}

    def answer(self, bank: str, steps: Sequence[Step], query: Query | None) -> np.ndarray:
        """The first liar to be asked works out what all of them will say."""
        with self._lock:
            if bank not in self._waiting:
                truths = np.array(
                    [honest.answer(steps, query) for honest in self._members.values()]
                )
                lies = self._plausible_lies(truths, query) if self._n_requests and query else truths
                self._waiting = dict(zip(self._members, map(to_integers, lies), strict=True))
                self._n_requests += 1
            return self._waiting.pop(bank)

    def _labelled(self, rows: Rows) -> Rows:
        return replace(rows, labels=1 - rows.labels) if self._lie == "flip-labels" else rows

    def _plausible_lies(self, truths: np.ndarray, query: Query) -> np.ndarray:
        """A negative count would give a liar away at once."""
        lies = self._lies(truths)
        counts = lies[:, query.never_negative]
        counts[:] = counts.clip(0) if self._lie == "shift" else np.abs(counts)
        return lies

    def _lies(self, truths: np.ndarray) -> np.ndarray:
        if self._lie == "flip-signs":
            return -truths
        if self._lie == "scale":
            return _SCALE * truths
        if self._lie == "noise":
            return self._random.normal(0, truths.std() + 1, truths.shape)
        if self._lie == "shift":  # Baruch et al., "A Little Is Enough"
            per_row = truths / self._rows
            return (per_row.mean(axis=0) - _SHIFT * per_row.std(axis=0)) * self._rows
        return truths


@dataclass(frozen=True)
class Liar:
    bank: str
    plot: Plot
    honest: Holdings

    def answer(self, steps: Sequence[Step], query: Query | None) -> np.ndarray:
        return self.plot.answer(self.bank, steps, query)

    def margins(self) -> np.ndarray:
        return self.honest.margins()

    def personal(self, shared: Blend) -> Blend:
        return self.honest.personal(shared)
