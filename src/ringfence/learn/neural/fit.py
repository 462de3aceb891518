"""The three neural models, each as a form to start from and the round loop."""

from typing import cast

import numpy as np

from ringfence.learn.census import Census
from ringfence.learn.neural.design import NO_WEIGHTS, Form, agree_on_inputs, initialised
from ringfence.learn.neural.queries import AnyNetwork, FraudDistances
from ringfence.learn.neural.reinforcement import Thresholds
from ringfence.learn.neural.rounds import train_in_rounds
from ringfence.learn.neural.settings import AttentionSettings, MlpSettings, RelationalSettings
from ringfence.learn.sampling import FOLDS
from ringfence.learn.training import Training
from ringfence.models.blend import Blend
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.network import Network
from ringfence.models.neural.relational import Relational


def fit_mlp(training: Training, census: Census) -> Blend:
    settings = training.settings_as(MlpSettings)
    widths = (settings.hidden,) * settings.layers
    form = _start(training, Network, widths=widths)
    return train_in_rounds(training, census, form, settings)


def fit_attention(training: Training, census: Census) -> Blend:
    settings = training.settings_as(AttentionSettings)
    form = _start(
        training,
        Attention,
        widths=(settings.hidden * settings.heads,) * settings.layers,
        degree=settings.degree,
        channels=settings.channels,
        heads=settings.heads,
        alpha=settings.alpha,
        residual=settings.residual,
    )
    return train_in_rounds(training, census, form.having(references=None), settings)


def fit_relational(training: Training, census: Census) -> Blend:
    settings = training.settings_as(RelationalSettings)
    relations = training.federation.terms.schema.relations
    shape = (settings.layers, len(relations.names) if relations else 0)
    form = _start(
        training,
        Relational,
        widths=(settings.hidden,) * settings.layers,
        thresholds=np.full(shape, settings.threshold),
        enhance=settings.enhance,
    )
    thresholds = Thresholds(form.thresholds, settings.threshold_step)

    def reinforce(current: AnyNetwork) -> AnyNetwork:
        if thresholds.free.any():
            distances = training.federation.sum(FraudDistances(n_thresholds=thresholds.free.size))
            thresholds.update(distances.reshape(thresholds.free.shape))
        return current.having(thresholds=thresholds.values)

    revise = reinforce if settings.reinforce else None
    return train_in_rounds(training, census, form, settings, revise)


def _start(training: Training, kind: type[Form], **fields: object) -> Form:
    """The model to go on from, or else a new one with a member for each fold."""
    if training.start is not None:
        return cast(Form, training.start).having(scale=1.0)
    form = kind(inputs=agree_on_inputs(training), weights=NO_WEIGHTS, **fields)  # type: ignore[arg-type]
    return initialised(form, FOLDS, training.random())
