"""What `--set` can change about a neural model."""

from typing import Annotated, Literal

from msgspec import Meta

from ringfence.learn.settings import Settings
from ringfence.models.neural.attention import LARGEST_FIELD, MOST_PARTS, field_size
from ringfence.models.neural.base import MOST_LAYERS, WIDEST

Strategy = Literal[
    "fedavg", "fedprox", "per-fedavg", "fedamp", "fedfomo", "apfl", "pfedme", "apple"
]
Share = Annotated[float, Meta(ge=0, le=1)]
SomeShare = Annotated[float, Meta(gt=0, le=1)]
Strength = Annotated[float, Meta(ge=0, le=1000)]
Small = Annotated[int, Meta(ge=1, le=MOST_PARTS)]
Width = Annotated[int, Meta(ge=1, le=WIDEST)]
BatchSize = Annotated[int, Meta(ge=1, le=10**9)]
Clip = Annotated[float, Meta(ge=0.001, le=1000)]
Count = Annotated[int, Meta(ge=1, le=1000)]

MOST_PRIVATE_ROUNDS = 90


class NeuralSettings(Settings, frozen=True, kw_only=True):
    rounds: Count = 40
    patience: Count = 10  # rounds without a better held-out loss, after which training stops
    epochs: Count = 1  # at each bank, in each round
    batch_size: BatchSize = 256
    negatives: Strength = 20.0  # drawn for each positive in an epoch; 0 takes all rows
    hard_negatives: bool = True  # also draw those that the model takes for positives
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: SomeShare = 0.01
    weight_decay: Share = 1e-4
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.3
    hidden: Width = 32
    layers: Annotated[int, Meta(ge=1, le=MOST_LAYERS)] = 1

    strategy: Strategy = "fedavg"
    bank_share: SomeShare = 1.0  # of the banks, drawn anew in each round
    mu: Strength = 0.01  # the proximal term of FedProx, FedAMP and APPLE
    inner_rate: SomeShare = 0.05  # Per-FedAvg's α, and the step of pFedMe's inner problem
    inner_steps: Small = 5  # pFedMe's K
    envelope: Strength = 15.0  # pFedMe's λ
    server_rate: Annotated[float, Meta(gt=0, le=4)] = 1.0  # pFedMe's β
    personal_share: Share = 0.25  # APFL's α at the start
    mixing_rate: Share = 0.01  # the step of APFL's α and of APPLE's relationships

    @property
    def shows_peers(self) -> bool:
        return self.strategy in ("fedfomo", "apple")


class MlpSettings(NeuralSettings, frozen=True, kw_only=True):
    clip: Clip = 1.0  # of a row's gradient, in private mode

    def objection_to_privacy(self) -> str | None:
        if self.strategy != "fedavg" or self.bank_share < 1:
            return "mlp with another strategy than fedavg, or with a share of the banks,"
        return f"mlp with over {MOST_PRIVATE_ROUNDS} rounds" * (self.rounds > MOST_PRIVATE_ROUNDS)


class AttentionSettings(NeuralSettings, frozen=True, kw_only=True):
    strategy: Strategy = "fedprox"
    batch_size: BatchSize = 512
    learning_rate: SomeShare = 0.005
    weight_decay: Share = 1e-3
    hidden: Width = 8  # for each head
    degree: Small = 3
    heads: Small = 8
    channels: Small = 2
    alpha: Share = 0.4
    residual: bool = True

    def __post_init__(self) -> None:
        if field_size(self.degree, self.channels, self.layers) > LARGEST_FIELD:
            raise ValueError(
                f"a score would depend on over {LARGEST_FIELD:,} rows. "
                "Lower degree, channels or layers"
            )


class RelationalSettings(NeuralSettings, frozen=True, kw_only=True):
    rounds: Count = 50
    patience: Count = 50
    negatives: Strength = 4.0
    hard_negatives: bool = False
    learning_rate: SomeShare = 0.005
    hidden: Width = 64
    similarity_weight: Strength = 2.0  # λ
    threshold: SomeShare = 0.5  # at the start
    threshold_step: Annotated[float, Meta(gt=0, le=0.5)] = 0.02  # τ
    reinforce: bool = True
    enhance: bool = True


AnySettings = MlpSettings | AttentionSettings | RelationalSettings
