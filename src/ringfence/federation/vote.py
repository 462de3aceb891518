"""All banks' single answers to one query, once the outliers among them are known."""

from dataclasses import dataclass

import numpy as np

from ringfence.federation.rules import Rule, heaviest_share, trimmed_mean


@dataclass(frozen=True, kw_only=True)
class Vote:
    rule: Rule
    faulty: int
    per_row: np.ndarray  # (n_banks, n_cells): each answer over its bank's rows
    weights: np.ndarray  # (n_banks,) rows, capped
    scores: np.ndarray  # (n_banks,) Krum's; the lowest is the most typical
    trusted: np.ndarray  # (n_banks,) bool
    n_rows: float  # what totals are scaled to, so that they do not jump as banks are left out

    def total(self) -> np.ndarray:
        """The sum of the trusted answers. It suits counts, of which a median loses the rare."""
        return self._trusted_mean(self.per_row) * self.n_rows

    def by_rule(self, updates: np.ndarray) -> np.ndarray:
        """The rule's average of one update from each bank."""
        if self.rule == "krum":
            return updates[np.where(self.trusted, self.scores, np.inf).argmin()]
        if self.rule == "multi-krum":
            return self._trusted_mean(updates)
        trim = 0.5 if self.rule == "median" else heaviest_share(self.weights, self.faulty)
        return trimmed_mean(updates, self.weights, trim)

    def _trusted_mean(self, values: np.ndarray) -> np.ndarray:
        weights = self.weights * self.trusted
        return weights @ values / weights.sum()
