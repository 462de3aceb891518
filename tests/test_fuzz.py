"""Changed model files and changed requests are refused, or else do no harm.

Kernels check no bounds. For a long run that finds reads past an array's end, use:

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) FUZZ_EFFORT=30 pytest tests/test_fuzz.py
"""

import copy
import hashlib
import os
import random
import resource
import time
import traceback
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import NamedTuple, get_args

import msgspec
import numpy as np
import polars as pl
import psutil
import pytest
import xgboost
from mutations import mutated
from servers import require
from tables import CHANNELS, PRIVATE_MODELS, dealt, payments

import ringfence
from ringfence.bank import door as doors
from ringfence.bank import in_process
from ringfence.bank.holdings import Holdings
from ringfence.bank.refusals import RefusalError
from ringfence.bank.registry import QUERIES, STEPS, Request, encode
from ringfence.decide.decision import Decider
from ringfence.decide.engines import Engines
from ringfence.errors import RingfenceError
from ringfence.models import file
from ringfence.models.blend import Form
from ringfence.models.convert.boosters import from_xgboost
from ringfence.models.convert.columns import Columns
from ringfence.models.convert.weights import from_layers
from ringfence.models.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
MOST_BYTES, MOST_SECONDS = 2**30, 30  # the seconds leave room for compiling a kernel

ROWS = payments(900).with_columns(
    fraud=pl.col("fraud") * (pl.int_range(900) % 5 < 2),  # rare enough for SMOTE
    time=pl.int_range(900) * 600 + 1_700_000_000,
    card=pl.format("c{}", pl.int_range(900) % 301),
    payee=pl.format("c{}", pl.int_range(900) % 23),
)
NEW = ROWS.tail(12).drop("fraud")
PLAIN = {"ignore": "time,card,payee"}
HISTORY = {"time": "time", "account": "card", "counterparty": "payee", "amount": "amount"}
LINKED = {"ignore": "time,card", "link": "payee", "exact": True}
DECLARED = {"values": {"channel": CHANNELS}, "intervals": {"x": [0, 1]}, "special": {"visits": [0]}}
MAPPED = {"mapping": {"bank-01": {"amount": {"column": "amount", "unit": "cents"}}}}
SMALL = {"rounds": 2, "hidden": 4}
RUNS = {
    **{
        f"private {model}": {"model": model, "epsilon": 30, **PLAIN}
        | ({"settings": SMALL} if model == "mlp" else {})
        for model in PRIVATE_MODELS
    },
    "history": {"epsilon": 30, "imbalance": "undersample", "tune": "money", **HISTORY},
    "trees": {"imbalance": "weights", **LINKED},
    "robust": {"aggregate": "median", "exact": True, **PLAIN},
    "logistic": {"model": "logistic", "imbalance": "hybrid", "exact": True, **PLAIN},
    "fedavg": {"model": "logistic", "settings": {"solver": "fedavg", "rounds": 2}, **LINKED},
    "scorecard": {"model": "scorecard", "exact": True, **PLAIN, **DECLARED, **MAPPED},
    "mlp": {"model": "mlp", "settings": SMALL | {"strategy": "fedfomo"}, "exact": True, **PLAIN},
    "attention": {"model": "fedgat-dcnn", "settings": SMALL, "exact": True, **PLAIN},
    "relational": {"model": "er-gnn", "settings": SMALL, **LINKED},
}


class Moment(NamedTuple):
    """A bank as it was before a kind of request that it had not had yet."""

    terms: object
    holdings: Holdings
    script: list  # the run's requests
    position: int


class Recording:
    def __init__(self, rows, terms, moments):
        self._holdings, self._terms, self._moments = Holdings(rows, terms), terms, moments
        self._script = []
        self.margins, self.personal = self._holdings.margins, self._holdings.personal

    def answer(self, steps, query):
        own = query.own_steps if query else ()
        kinds = frozenset(type(item).__name__ for item in (*steps, *own, query) if item)
        if (key := (kinds, self._terms.budget is None)) not in self._moments and kinds:
            before = copy.deepcopy(self._holdings)
            self._moments[key] = Moment(self._terms, before, self._script, len(self._script))
        self._script.append(Request(number=0, roster=self._terms.banks, steps=steps, query=query))
        return self._holdings.answer(steps, query)


@pytest.fixture(scope="module")
def recorded():
    banks, moments, models = dealt(ROWS, 3), {}, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(in_process, "Holdings", lambda *given, **_: Recording(*given, moments))
        patch.setattr(doors, "discrete_gaussian", lambda size, _: np.zeros(size, int))  # to repeat
        for name, options in RUNS.items():
            run = ringfence.train(banks, label="fraud", compare=False, **options)
            models[name] = run.models["bank-01"].to_bytes()
        for mode in ({"exact": True}, {"epsilon": 30}):
            ringfence.shift(banks, label="fraud", **PLAIN, **mode)
    return SimpleNamespace(moments=moments, models=models | {"converted": converted(models["mlp"])})


def converted(network):
    """The forms that `compare` makes of other libraries' models."""
    contents = file.from_bytes(network, "mlp")
    inputs = contents.blend.parts[0].inputs
    matrix = xgboost.DMatrix(Model(contents).encode(ROWS), ROWS["fraud"])
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 3}, matrix, 3)
    blend = from_xgboost(booster, Columns(np.arange(matrix.num_col()), inputs.flags[:0]))
    blend += from_layers(inputs, [np.eye(len(inputs), 3), np.ones((3, 1))], [np.ones(3), [0.0]])
    return file.to_bytes(msgspec.structs.replace(contents, blend=blend))


@contextmanager
def harmless(faults, changes):
    """Notes anything but a refusal, and a refusal that came too late."""
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = require(getattr(psutil.Process().memory_info(), "data", None), "Linux")
    resource.setrlimit(resource.RLIMIT_DATA, (in_use + MOST_BYTES, usual[1]))
    started = time.process_time()
    try:
        yield
    except RefusalError as refusal:
        cause = refusal.__cause__
        ran_out = isinstance(cause, MemoryError) and "would make" not in str(cause)  # not foreseen
        if ran_out or str(cause) == "index is out of bounds":  # Numba's
            faults.append((repr(cause), changes))
    except RingfenceError:
        pass
    except Exception as error:
        faults.append((repr(error), traceback.extract_tb(error.__traceback__)[-1], changes))
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, usual)
    if (seconds := time.process_time() - started) > MOST_SECONDS:
        faults.append((f"{seconds:.0f} s", changes))


def sealed(contents):
    body = msgspec.json.encode(contents)
    head = {"format": file.FORMAT, "version": file.FORMAT_VERSION}
    checksum = hashlib.sha256(body).hexdigest()
    return msgspec.json.encode(head | {"sha256": checksum, "model": msgspec.Raw(body)})


def use(model, folder):
    with suppress(RingfenceError):
        decision = Decider(Engines.load(), model).decide(NEW.row(0, named=True))
        assert 0 <= decision.probability <= 1
    with suppress(RingfenceError):
        assert model.score_table(NEW, with_reasons=True)["probability"].is_between(0, 1).all()
    for ending in (".csv", ".sql") if model.card else (".json",):
        ringfence.export(model, folder / f"exported{ending}")


def test_the_examples_hold_every_form_query_and_step(recorded):
    models = map(Model.from_bytes, recorded.models.values())
    assert {type(part) for model in models for part in model.blend.parts} == set(get_args(Form))
    asked = {name for kinds, _ in recorded.moments for name in kinds}
    assert asked == {kind.__name__ for kind in (*QUERIES, *STEPS)}


@pytest.mark.parametrize("name", [*RUNS, "converted"])
def test_a_changed_model_is_refused_or_scores_explains_and_exports(recorded, name, tmp_path):
    rng, faults, n_loaded = random.Random(name), [], 0
    contents = msgspec.json.decode(recorded.models[name])["model"]
    for _ in range(25 * EFFORT):
        changed, changes = mutated(contents, rng)
        with harmless(faults, changes):
            model = Model.from_bytes(sealed(changed))
            n_loaded += 1
            use(model, tmp_path)
    assert not faults, "\n".join(map(str, faults))
    assert 0 < n_loaded < 25 * EFFORT


@pytest.mark.parametrize("exact", [False, True])
def test_a_changed_request_is_refused_or_answered_and_so_are_the_next(recorded, exact, monkeypatch):
    monkeypatch.setattr(doors, "_MOST_NOISY_CELLS", 30_000)  # the real limit allows a minute
    rng, faults, n_answered = random.Random(exact), [], 0
    moments = [moment for (_, mode), moment in recorded.moments.items() if mode == exact]
    for moment in moments * 8 * EFFORT:
        first, *later = moment.script[moment.position :][:3]
        changed, changes = mutated(msgspec.msgpack.decode(encode(first)), rng)
        door = door_at(moment)
        with harmless(faults, [type(first.query).__name__, *changes]):
            door.respond(msgspec.msgpack.encode(changed))
            n_answered += 1
            for number, request in enumerate(later, 1):
                door.respond(encode(msgspec.structs.replace(request, number=number)))
    assert not faults, "\n".join(map(str, faults))
    assert len(moments) < n_answered < 8 * EFFORT * len(moments)


def door_at(moment):
    holdings = copy.deepcopy(moment.holdings)
    banks = dict.fromkeys(moment.terms.banks, SimpleNamespace(holdings=lambda _: holdings))
    return in_process.InProcess(banks, moment.terms).doors["bank-01"]
