"""Going on with a trained network, as when a graph has grown."""

from os import PathLike

import msgspec

from ringfence.arrays import pack_array
from ringfence.data.schema import Schema
from ringfence.errors import RingfenceError
from ringfence.learn.neural.queries import AnyNetwork
from ringfence.learn.sampling import FOLDS
from ringfence.models.model import Model, load
from ringfence.workflows.plan import Plan

SEEN_BEFORE = (
    "Training went on from --start. That model may have learned from the rows that are held out "
    "here, which flatters the figures. Measure on newer rows with `ringfence evaluate`."
)


def packed_start(
    start: Model | str | PathLike[str], plan: Plan, schema: Schema, n_banks: int
) -> bytes:
    """The network of `start`, if this run may go on from it."""
    model = start if isinstance(start, Model) else load(start)
    networks = [part for part in model.blend.parts if isinstance(part, AnyNetwork)]
    if model.record.kind != plan.model or not networks:
        raise RingfenceError(
            f"--start needs a neural model of the kind that --model names, but its kind is "
            f"{model.record.kind} and --model is {plan.model}."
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
    if plan.drop_shifted:
        raise RingfenceError("--start keeps its model's inputs. Leave out --drop-shifted.")
    # After a private run, only the bank's own network has them.
    if not (with_folds := [network for network in networks if len(network.weights) == FOLDS]):
        raise RingfenceError("A private model has no held-out folds to go on with. Train anew.")
    return msgspec.msgpack.encode(with_folds[-1], enc_hook=pack_array)
