"""What a learner is handed: the banks, a seed, and someone to tell of its progress."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ringfence.federation.protocol import Estimate, Federation, estimate
from ringfence.federation.queries import PrivateQuery
from ringfence.learn.imbalance import Strategy
from ringfence.learn.settings import Settings
from ringfence.models.blend import Blend
from ringfence.models.neural.base import Neural
from ringfence.models.record import Round

# Told of each round, the most rounds there may be, and how to get the model as it then stood.
Watcher = Callable[[Round, int, Callable[[], Blend]], None]

Kind = TypeVar("Kind", bound=Settings)


@dataclass(kw_only=True)
class Training:
    federation: Federation
    seed: int = 0
    own: bool = False  # a bank's model of its own rows, which may be few
    watcher: Watcher | None = None
    settings: Settings | None = None
    device: str = "cpu"
    start: Neural | None = None  # a network to go on from
    imbalance: Strategy = "none"
    left_out: tuple[int, ...] = ()  # features that this model is not to read
    spent: float = 0.0
    rounds: list[Round] = field(default_factory=list)

    @property
    def private(self) -> bool:
        return self.federation.terms.budget is not None

    @property
    def robust(self) -> bool:
        """Whether two sums may come from different banks, because some were left out."""
        return self.federation.terms.rule != "sum"

    def settings_as(self, kind: type[Kind]) -> Kind:
        return self.settings if isinstance(self.settings, kind) else kind()

    def features(self, *, categories: bool) -> list[int]:
        """The features that may be shared: the categories, or else all the others."""
        terms = self.federation.terms
        kinds = [feature.kind for feature in terms.schema.features]
        usable = (i for i in terms.shared_features if i not in self.left_out)
        return [i for i in usable if (kinds[i] == "category") == categories]

    def random(self) -> np.random.Generator:
        """For choices that are public, such as which columns a tree may use. Never for noise."""
        return np.random.default_rng(self.seed)

    def ask(self, query: PrivateQuery) -> Estimate:
        if self.private:
            self.spent += query.spend
        return estimate(self.federation, query)

    def report(
        self, stage: str, model: Callable[[], Blend], *, of: int, loss: float | None = None
    ) -> None:
        self.rounds.append(Round(len(self.rounds) + 1, stage, loss and float(loss), self.spent))
        if self.watcher is not None:
            self.watcher(self.rounds[-1], of, model)
