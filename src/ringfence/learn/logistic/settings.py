"""What `--set` can change about a logistic regression."""

from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from ringfence.learn.neural.settings import Count, SomeShare
from ringfence.learn.settings import Settings


class LogisticSettings(Settings, frozen=True, kw_only=True):
    manual: ClassVar[str] = "docs/scorecard.md"

    solver: Literal["newton", "fedavg"] = "newton"
    rounds: Count = 40
    epochs: Count = 1  # E: at each bank, in each round
    batch_size: Annotated[int, Meta(ge=1, lt=2**31)] = 32  # B
    bank_share: SomeShare = 1.0  # C: of the banks, drawn anew in each round
    learning_rate: Annotated[float, Meta(gt=0, le=10)] = 0.2  # η, in the first round
    decay: SomeShare = 0.9  # what the rate is multiplied by after each round

    def __post_init__(self) -> None:
        for field in msgspec.structs.fields(self) if self.solver == "newton" else ():
            if getattr(self, field.name) != field.default:
                raise ValueError(f"only FedAvg reads {field.name}. Add --set solver=fedavg")

    @property
    def trains_locally(self) -> bool:
        return self.solver == "fedavg"

    def objection_to_privacy(self) -> str | None:
        return "logistic with solver=fedavg" if self.solver == "fedavg" else None
