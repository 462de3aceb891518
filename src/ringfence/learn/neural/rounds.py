"""The one round loop of all neural models and strategies: the coordinator's side."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from ringfence.federation.terms import Roster
from ringfence.learn.census import Census
from ringfence.learn.neural.draws import sampling_bias
from ringfence.learn.neural.exchange import EXCHANGING, Exchange
from ringfence.learn.neural.queries import (
    Adopt,
    AnyNetwork,
    FinishNetwork,
    HeldOutLoss,
    KeepBest,
    ModelUpdate,
    StartNetwork,
    TrainLocally,
    require_moderate,
)
from ringfence.learn.neural.settings import AnySettings
from ringfence.learn.training import Training
from ringfence.models.blend import Blend


def train_in_rounds(
    training: Training,
    census: Census,
    form: AnyNetwork,
    settings: AnySettings,
    revise: Callable[[AnyNetwork], AnyNetwork] | None = None,
) -> Blend:
    """The model of the round with the least held-out loss.

    `revise` changes, after each round, what gradients cannot.
    """
    federation, random = training.federation, training.random()
    rates = sampling_rates(census, settings.negatives)
    bias = sampling_bias(rates)
    device: Literal["cpu", "cuda"] = "cuda" if training.device == "cuda" else "cpu"
    federation.tell(
        StartNetwork(form=form, settings=settings, rates=rates, seed=training.seed, device=device)
    )
    exchange = Exchange(federation, settings, form) if settings.strategy in EXCHANGING else None
    best, least, waited = form, math.inf, 0
    for number in range(settings.rounds):
        banks = sampled(federation.banks, settings.bank_share, random)
        plain = TrainLocally(
            models=form.weights[None][:0], shares=np.ones(1, np.float32), progress=0.0
        )
        if exchange is not None:
            banks = exchange.train(banks, form.weights, number / settings.rounds)
        query = ModelUpdate(n_weights=form.weights.size, training=None if exchange else plain)
        form = _moved(form, federation.sum(query, banks), settings.server_rate)
        federation.tell(Adopt(form=form))

        rows, total = federation.sum(HeldOutLoss()).tolist()
        loss, waited = total / max(rows, 1), waited + 1
        if loss < least:
            best, least, waited = form, loss, 0
            federation.tell(KeepBest())
        training.report("network", partial(Blend, bias, (form,)), of=settings.rounds, loss=loss)
        if waited >= settings.patience:
            break
        if revise is not None:
            form = revise(form)
            federation.tell(Adopt(form=form))
    federation.tell(FinishNetwork(form=best, bias=bias))
    return Blend(bias, (best,))


def sampling_rates(census: Census, ratio: float) -> tuple[float, float]:
    """The shares of the negatives and positives that leave `ratio` commoner rows to a rarer one."""
    most = max(ratio * census.rarer, 1) if ratio else math.inf
    return min(most / census.negatives, 1.0), min(most / census.positives, 1.0)


def sampled(banks: Roster, share: float, random: np.random.Generator) -> Roster:
    """Never one bank of several, as a sum of one hides nothing."""
    count = min(max(round(share * len(banks)), 2), len(banks))
    return tuple(banks[at] for at in sorted(random.permutation(len(banks))[:count]))


def _moved(form: AnyNetwork, total: np.ndarray, rate: float) -> AnyNetwork:
    change = (total[1:] / max(total[0], 1)).reshape(form.weights.shape)
    require_moderate(change)
    return form.having(weights=(form.weights + rate * change).astype(np.float32))
