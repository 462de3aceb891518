"""What a model says about how it was made."""

from typing import Literal

import msgspec

from ringfence.privacy.accounting import Budget
from ringfence.privacy.spending import Period, Unit

Goal = Literal["f1", "alerts", "money"]


class Protection(msgspec.Struct, frozen=True, kw_only=True):
    """The protections that the shared training really had."""

    mode: Literal["private", "exact", "alone"]
    banks: tuple[str, ...]
    budget: Budget | None = None
    unit: Unit = "row"
    colluders: int = 0
    period: Period | None = None
    aggregate: str = "sum"
    set_aside: tuple[str, ...] = ()  # banks that a robust rule left out
    dropped: tuple[str, ...] = ()  # banks that stopped answering during the run
    shift_test: bool = False  # whether each bank also sent counts of its own, for --drop-shifted

    def describe(self) -> str:
        if self.mode == "alone":
            return "Trained on one bank's rows. Nothing was shared."
        seen = "masked sums" if self.aggregate == "sum" else "each bank's own sealed answers"
        if self.shift_test and self.aggregate == "sum":
            seen += ", and each bank's own sealed counts for the shift test,"
        if self.budget is None:
            return (
                f"Exact: the coordinator saw {seen} from {len(self.banks)} banks, with no noise. "
                "What those numbers imply about the rows is not hidden."
            )
        return (
            f"Private: the coordinator saw {seen} from {len(self.banks)} banks, with noise. "
            f"ε = {self.budget.epsilon:g} and δ = {self.budget.delta:g} for the whole run "
            f"protect each {self.unit}."
        )


class Round(msgspec.Struct, frozen=True):
    """One round of the shared training, as the coordinator saw it."""

    number: int
    stage: str
    loss: float | None = None  # mean log loss; a private run spends no budget on it
    spent: float = 0.0  # the share of the budget so far


class Record(msgspec.Struct, frozen=True, kw_only=True):
    kind: str  # the --model
    owner: str | None  # the bank whose own model this is; None for the shared one
    protection: Protection
    goal: Goal
    rounds: tuple[Round, ...] = ()
    shifted: tuple[str, ...] | None = None  # with --drop-shifted, what the shared model lacks
    shared_weight: float = 1.0  # the shared model's part in the blend, from 0 to 1

    @property
    def confidential(self) -> bool:
        """A bank's own model has learned from its rows without noise, and must stay there."""
        return self.owner is not None
