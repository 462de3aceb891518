"""What a shift test found. All of it is worked out from the banks' answers."""

from typing import Literal

import msgspec

from ringfence.data.roles import Kind
from ringfence.metrics import Figure

BARELY = 0.55  # the AUC under which banks can barely be told apart

Verdict = Literal["alike", "unlike", "unclear"]


class BankShift(msgspec.Struct, frozen=True, kw_only=True):
    """Held-out AUCs of telling this bank from the others, and one half of it from the other."""

    name: str
    rows: float  # in a private run with accounts, the accounts
    before: Figure
    after: Figure
    control: Figure


class FeatureShift(msgspec.Struct, frozen=True, kw_only=True):
    """One feature's table of banks by bins. Bin 0 is for gaps."""

    name: str
    kind: Kind
    chi_square: float
    df: int
    p: float
    cramers_v: float
    stability_index: float  # of the bank that is least like the others
    most_unlike: str  # that bank
    differs: bool  # beyond chance and noise, allowing for how many features were tested
    edges: tuple[float, ...] | None  # of a number: bin e + 2 starts at edge e
    buckets: tuple[int, ...] | None  # of a category: those of bins 2 and up; bin 1 has the rest
    counts: tuple[tuple[float, ...], ...]  # (bank, bin), with the noise shrunk


class PairShift(msgspec.Struct, frozen=True, kw_only=True):
    """Two numbers whose correlation at one bank is not what it is at the others."""

    features: tuple[str, str]
    bank: str
    at_bank: float
    at_others: float


class Attempt(msgspec.Struct, frozen=True):
    n_dropped: int
    auc: Figure


class Findings(msgspec.Struct, frozen=True, kw_only=True):
    auc_before: float
    auc_after: float
    dropped: tuple[str, ...]  # the most telling first
    dropped_features: tuple[int, ...]  # their places in the schema
    attempts: tuple[Attempt, ...]  # from the one with nothing dropped
    banks: tuple[BankShift, ...]
    features: tuple[FeatureShift, ...]  # by Cramér's V, from the largest
    pairs: tuple[PairShift, ...] | None  # None if correlations were not compared
    silent: tuple[str, ...]  # banks that did not answer everything

    @property
    def before(self) -> Figure:
        return self.attempts[0].auc

    @property
    def after(self) -> Figure:
        return next(a.auc for a in self.attempts if a.n_dropped == len(self.dropped))


def verdict(auc: Figure) -> Verdict:
    if auc.value >= BARELY:
        return "unlike" if auc.low > 0.5 else "unclear"
    return "alike" if auc.high < BARELY + 0.05 else "unclear"
