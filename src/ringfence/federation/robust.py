"""A `Federation` whose sums stand up to banks that lie, built on one whose sums do not.

Masks hide who sent what, so this asks for single answers instead, and compares them row for row.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ringfence.errors import FederationError
from ringfence.federation.protocol import Federation, deviation
from ringfence.federation.queries import ONE, Query, Step, to_integers
from ringfence.federation.rules import capped, distances_apart, krum_scores
from ringfence.federation.terms import Roster
from ringfence.federation.vote import Vote

# A bank's Krum score is measured against the median bank's. It is left out of a sum if this
# answer, or its record so far, is this many times worse.
_OUTLYING = 5.0
_SUSPECT = 3.0
_BLATANT = 40.0  # for this it stays a suspect to the end
_TOO_ALIKE = 10.0  # times nearer to another bank than is usual
_CELLS_TO_JUDGE_LIKENESS = 24


class Robust:
    def __init__(self, inner: Federation) -> None:
        self.terms, self._inner = inner.terms, inner
        self._rows: dict[str, float] = {}
        self._records: dict[str, list[float]] = {bank: [] for bank in inner.banks}
        self._caught: set[str] = set()
        self._left_out: Counter[str] = Counter()
        self._n_votes = 0

    @property
    def banks(self) -> Roster:
        return self._inner.banks

    @property
    def set_aside(self) -> Roster:
        """The banks that gave an impossible answer, or were left out of most sums."""
        often = {bank for bank, n in self._left_out.items() if 2 * n > self._n_votes}
        return tuple(sorted(often | self._caught))

    def tell(self, step: Step) -> None:
        self._inner.tell(step)

    def each(self, queries: Mapping[str, Query]) -> dict[str, np.ndarray]:
        return self._inner.each(queries)

    def noise(self, spend: float, n_banks: int | None = None) -> float:
        return self._inner.noise(spend, 1) * (n_banks or len(self.banks)) ** 0.5

    def sum(self, query: Query, banks: Roster | None = None) -> np.ndarray:
        """The first query must be one that counts each row once, as it gives the banks' sizes."""
        asked = banks or self.banks
        answers = self._possible(self._inner.each(dict.fromkeys(asked, query)), query)
        if not answers or len(self._caught) > self.terms.faulty:
            raise FederationError(
                f"More banks gave impossible answers ({', '.join(sorted(self._caught))}) than the "
                f"{self.terms.faulty} that the rule allows for. Leave them out, or raise --faulty."
            )
        faulty = min(self.terms.faulty - len(self._caught), (len(answers) - 1) // 2)
        vote = self._vote(answers, faulty)
        self._n_votes += 1
        trusted = {bank for bank, kept in zip(answers, vote.trusted, strict=True) if kept}
        self._left_out.update(set(asked) & set(self.banks) - trusted)
        return to_integers(query.robust_total(vote))

    def _possible(self, answers: Mapping[str, np.ndarray], query: Query) -> dict[str, np.ndarray]:
        """Drop the answers of banks that ever gave one that no rows could give."""
        noise = deviation(self._inner, query, 1)
        self._caught |= {b for b, answer in answers.items() if not query.is_possible(answer, noise)}
        usable = {bank: answer for bank, answer in answers.items() if bank not in self._caught}
        if not self._rows:
            self._rows = {b: max(int(a.sum()), noise, ONE) / ONE for b, a in usable.items()}
        return {bank: answer for bank, answer in usable.items() if bank in self._rows}

    def _vote(self, answers: Mapping[str, np.ndarray], faulty: int) -> Vote:
        rows = np.array([self._rows[bank] for bank in answers])
        per_row = np.array(list(answers.values())) / rows[:, None]
        # Chance shrinks with the root of a bank's rows, and added noise with the rows themselves.
        distances = distances_apart(per_row, 1 / rows ** (2 if self.terms.budget else 1))
        scores, oddness = _oddness(distances, faulty, n_cells=per_row.shape[1])
        suspicion = np.array(
            [self._suspicion(*pair) for pair in zip(answers, oddness, strict=True)]
        )
        trusted = suspicion < 1
        trusted[np.argsort(suspicion, kind="stable")[: len(rows) - faulty]] = True
        weights = capped(rows, faulty)
        return Vote(
            rule=self.terms.rule,
            faulty=faulty,
            per_row=per_row,
            weights=weights,
            scores=scores,
            trusted=trusted,
            n_rows=float(weights.sum()),
        )

    def _suspicion(self, bank: str, ratio: float) -> float:
        """1 or more is grounds for leaving the bank out. Small lies add up over the rounds."""
        record = self._records[bank]
        record.append(ratio)
        # Starting from a clean record of three, so that one odd count convicts nobody.
        usual = np.exp(np.log(record).sum() / (len(record) + 3))
        return float(max(ratio / _OUTLYING, usual / _SUSPECT, max(record[1:] or [0]) / _BLATANT))


def _oddness(distances: np.ndarray, faulty: int, *, n_cells: int) -> tuple[np.ndarray, list[float]]:
    """Krum's scores, and how many times odder each bank is than the median one.

    Liars that stay close to each other would look the most typical, and push honest banks out. So
    no distance counts as less than a usual one, and being far too alike is odd in itself: the
    rows of separate banks never agree so well.
    """
    if not distances.any():
        return np.ones(len(distances)), [1.0] * len(distances)
    usual = max(np.quantile(distances, 0.25, method="lower"), 1e-24 * distances.max())
    scores = krum_scores(distances.clip(usual), faulty)
    oddness = scores / np.median(scores)
    if n_cells >= _CELLS_TO_JUDGE_LIKENESS:
        too_alike = usual / _TOO_ALIKE / distances[:, 0].clip(usual * 1e-9)
        oddness = np.maximum(oddness, too_alike.clip(0, 2 * _OUTLYING))
    return scores, oddness.tolist()
