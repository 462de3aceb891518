"""Going on with a trained network, as when a graph has grown."""

from os import PathLike

import msgspec

from ringfence.arrays import pack_array
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.models.model import Model, load
from ringfence.models.neural.base import Neural
from ringfence.workflows.plan import Plan


def packed_start(
    start: Model | str | PathLike[str], plan: Plan, schema: Schema, n_banks: int
) -> bytes:
    """The network of `start`, if this run may go on from it."""
    model = start if isinstance(start, Model) else load(start)
    networks = [part for part in model.blend.parts if isinstance(part, Neural)]
    if model.record.kind != plan.model or not networks:
        raise RingfenceError(
            f"--start needs a neural model of the kind that --model names, but it is a "
            f"{model.record.kind} model and --model is {plan.model}."
        )
    if (model.schema.features, model.schema.relations) != (schema.features, schema.relations):
        raise RingfenceError(
            "The model in --start has other features or relations than these files. Give the same "
            "columns and options as when it was trained, or train anew."
        )
    if n_banks > 1 and (model.record.confidential or plan.budget is not None):
        raise RingfenceError(
            "Banks can go on together only from a shared.model, and only with --exact."
        )
    if len(networks[-1].weights) == 1:
        raise RingfenceError("A private model has no held-out folds to go on with. Train anew.")
    return msgspec.msgpack.encode(networks[-1], enc_hook=pack_array)
