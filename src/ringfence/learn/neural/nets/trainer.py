"""A network on one bank's rows. Member m never trains on fold m, which is how it is tested."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ringfence.federation.partition import Partition
from ringfence.learn.neural.draws import Draw
from ringfence.learn.neural.nets.attention import AttentionNet
from ringfence.learn.neural.nets.dense import Net, no_dropout
from ringfence.learn.neural.nets.relational import RelationalNet
from ringfence.learn.neural.settings import NeuralSettings, RelationalSettings
from ringfence.learn.sampling import folds, uniform
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.base import Neural
from ringfence.models.neural.relational import Relational

_ROWS_AT_ONCE = 2048


class Trainer:
    """The `Task` that strategies work on."""

    def __init__(
        self,
        part: Partition,
        form: Neural,
        settings: NeuralSettings,
        rates: tuple[float, float],
        seed: int,
        device: str,
    ) -> None:
        self.net, self.settings = _net(part, form, torch.device(device)), settings
        self._labels, self._folds = part.labels, folds(part.units, seed)
        self._taught = self._folds[:, None] != np.arange(len(form.weights))
        self.draw, self._round = Draw(part.labels, rates, uniform(part.keys, seed, "checked")), 0
        self._random = np.random.default_rng([seed, int(part.keys.sum())])
        self._loss_weights = [1.0]
        if isinstance(settings, RelationalSettings):
            self._loss_weights.append(settings.similarity_weight)

    @property
    def form(self) -> Neural:
        return self.net.form

    def adopt(self, form: Neural) -> None:
        if type(form) is not type(self.form) or form.shapes() != self.form.shapes():
            raise ValueError("expected the network that the run started with")
        self.net.form = form

    def batches(self) -> Iterator[np.ndarray]:
        for _ in range(self.settings.epochs):
            yield from self.draw.epoch(self.settings.batch_size, self._random)

    def begin_round(self, weights: np.ndarray) -> None:
        """Look for hard negatives as rounds 2, 4, 8 and so on begin, since it reads every row."""
        self._round += 1
        if self.settings.hard_negatives and self._round > 1 and self._round.bit_count() == 1:
            self.draw.favour_hard(self.held_out_margins(weights, np.arange(len(self._labels))))

    def gradient(self, weights: np.ndarray, batch: np.ndarray) -> np.ndarray:
        matrices = [matrix.requires_grad_() for matrix in self._matrices(weights)]
        taught = self._taught[batch]
        shares = self.net.tensor((taught / taught.sum(axis=0).clip(1)).astype(np.float32))
        labels = self.net.tensor(self._labels[batch]).float()[:, None].expand_as(shares)
        offsets = self.net.tensor(self.draw.offsets[batch, None])
        outputs = self.net.log_odds(matrices, batch, self._dropout)
        losses = [
            binary_cross_entropy_with_logits(
                output + offsets, labels, shares * weight, reduction="sum"
            )
            for output, weight in zip(outputs, self._loss_weights, strict=True)
        ]
        gradients = torch.autograd.grad(losses, matrices)
        flat = torch.cat([gradient.flatten(1) for gradient in gradients], dim=1).cpu().numpy()
        return flat + self.settings.weight_decay * weights

    def held_out_loss(self, weights: np.ndarray) -> float:
        return self.draw.estimated_loss(partial(self.held_out_margins, weights))

    def held_out_margins(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        margins = np.zeros(len(rows))
        for fold in range(len(weights)):
            matrices = self._matrices(weights[[fold]])
            held = np.flatnonzero(self._folds[rows] == fold)
            for first in range(0, len(held), _ROWS_AT_ONCE):
                some = held[first : first + _ROWS_AT_ONCE]
                found = self.net.log_odds(matrices, rows[some], no_dropout)[0]
                margins[some] = found[:, 0].cpu().numpy()
        return margins

    def fraud_distances(self) -> np.ndarray:
        if not isinstance(self.net, RelationalNet):
            raise ValueError("expected a network with relations")
        frauds = np.flatnonzero(self._labels)
        return self.net.distances(self._matrices(self.form.weights), frauds, self._taught[frauds])

    def _matrices(self, weights: np.ndarray) -> list[Tensor]:
        return [self.net.tensor(np.ascontiguousarray(m)) for m in self.form.split(weights)]

    def _dropout(self, h: Tensor) -> Tensor:
        """From the bank's own generator, as banks in one process would race for PyTorch's."""
        if not (rate := self.settings.dropout):
            return h
        lots = self._random.bit_generator.random_raw(h.numel() // 4 + 1).view(np.uint16)
        kept = (lots >= int(rate * 2**16)) * np.float32(1 / (1 - rate))
        return h * self.net.tensor(kept).as_strided(h.shape, h.stride())


def _net(part: Partition, form: Neural, device: torch.device) -> Net:
    inputs = form.inputs.of(part.matrix())
    if isinstance(form, Attention):
        return AttentionNet(form, inputs, device)
    if not isinstance(form, Relational):
        return Net(form, inputs, device)
    if part.around is None or len(part.around.lists) != form.thresholds.shape[1]:
        raise ValueError("expected a graph with the network's relations")
    return RelationalNet(form, inputs, device, part.around)
