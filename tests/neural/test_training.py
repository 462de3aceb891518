import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score
from tables import dealt, payments, rows_and_terms, runner_for

import ringfence
from ringfence.bank.pooled import Pooled
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError
from ringfence.federation.partition import Partition
from ringfence.federation.queries import ONE
from ringfence.learn.neural import private
from ringfence.learn.neural.design import NO_WEIGHTS, agree_on_inputs, initialised
from ringfence.learn.neural.nets import trainer
from ringfence.learn.neural.private import NetworkGradient, SetInputs
from ringfence.learn.neural.settings import Strategy
from ringfence.learn.training import Training
from ringfence.models.neural.network import Network
from ringfence.workflows.fitting import fit_shared
from ringfence.workflows.plan import Plan

BANKS, TEST = dealt(payments(3000), 5), payments(2000, seed=1)
BRIEF = {"rounds": 6, "learning_rate": 0.03, "hidden": 8}


def shared_and_own(settings, runner=None, **options):
    plan = Plan(roles=Roles(label="fraud"), model="mlp", budget=None, settings=settings, **options)
    runner = runner or runner_for(BANKS, budget=None, **options)
    blend = fit_shared(runner.federation, plan).fitted.blend
    runner.margins()
    return blend, runner.personal("bank-01", blend)


@pytest.mark.parametrize("rule", ["sum", "median"])
@pytest.mark.parametrize("strategy", get_args(Strategy))
def test_every_strategy_learns_and_the_personal_ones_differ_by_bank(strategy, rule):
    share = {"bank_share": 0.8} if rule == "sum" else {}
    shared, own = shared_and_own(BRIEF | share | {"strategy": strategy}, rule=rule)
    (rows,) = rows_and_terms({"test": TEST}, Plan(roles=Roles(label="fraud")))[0].values()
    assert roc_auc_score(rows.labels, own.margins(rows.features)) > 0.78
    same = np.array_equal(shared.parts[0].weights, own.parts[0].weights)
    assert same == (strategy in ("fedavg", "fedprox"))


def test_a_robust_rule_withstands_a_liar_that_ruins_the_mean():
    options = {"model": "mlp", "settings": BRIEF, "exact": True, "compare": False, "label": "fraud"}
    banks = BANKS | {"liar": payments(6000, seed=2)}
    runs = [
        ringfence.train(banks, aggregate=rule, liars="liar", lie="flip-labels", **options)
        for rule in ("sum", "multi-krum")
    ]
    mean, robust = (roc_auc_score(TEST["fraud"], r.shared.predict_proba(TEST)[:, 1]) for r in runs)
    assert mean < 0.6 < 0.8 < robust


def test_the_margins_left_with_the_rows_are_held_out():
    noise = payments(400).with_columns(fraud=np.random.default_rng(5).integers(2, size=400))
    settings = {"rounds": 1, "epochs": 150, "dropout": 0, "hidden": 64, "batch_size": 400}
    run = ringfence.train(noise, label="fraud", model="mlp", settings=settings, compare=False)
    assert roc_auc_score(noise["fraud"], run.models["bank"].predict_proba(noise)[:, 1]) > 0.9
    assert run.report.banks[0].results["alone"].auc_roc.value < 0.6


@pytest.mark.parametrize("cells_at_once", [10_000, 70])
def test_private_gradients_and_their_lengths_are_autograds(cells_at_once, monkeypatch):
    monkeypatch.setattr(private, "_CELLS_AT_ONCE", cells_at_once)
    banks, terms = rows_and_terms({"a": payments(30)}, Plan(roles=Roles(label="fraud")))
    inputs = agree_on_inputs(Training(federation=Pooled.exact(banks["a"], terms.schema)))
    form = Network(inputs=inputs, widths=(5, 4), weights=NO_WEIGHTS)
    form, part = initialised(form, 1, np.random.default_rng(0)), Partition(banks["a"], (0, 1, 2, 3))
    SetInputs(form=form).apply(part)
    query = NetworkGradient(form=form, bias=-1.0, clip=1.0, spend=1.0)

    def margins(*matrices):
        h = torch.from_numpy(inputs.of(part.matrix())).double()
        for index, matrix in enumerate(matrices):
            h = (h.relu() if index else h) @ matrix[:-1] + matrix[-1]
        return h[:, 0] - 1

    matrices = tuple(torch.from_numpy(m).double() for m in form.split(form.weights[0]))
    by_row = torch.hstack(
        [j.flatten(1) for j in torch.autograd.functional.jacobian(margins, matrices)]
    )
    errors = torch.from_numpy(part.labels) - margins(*matrices).sigmoid()
    np.testing.assert_allclose(query.shares(part).lengths, by_row.norm(dim=1))
    np.testing.assert_allclose(query.answer(part) / ONE, errors @ by_row, atol=1e-4)


@pytest.mark.parametrize(
    ("widths", "n_flags"), [((1,) * 60, 1), ((100_000,), 1), ((1,), 100_000)], ids=str
)
def test_a_bank_refuses_a_network_that_could_overflow_or_fill_its_memory(widths, n_flags):
    """Whether a deep one overflows can be made to hang on one row, and a refusal has no noise."""
    banks, terms = rows_and_terms({"a": payments(30)}, Plan(roles=Roles(label="fraud")))
    inputs = agree_on_inputs(Training(federation=Pooled.exact(banks["a"], terms.schema)))
    inputs = replace(inputs, flags=np.zeros((n_flags, 2), np.int32))
    form = Network(inputs=inputs, widths=widths, weights=NO_WEIGHTS)
    with pytest.raises(ValueError, match=r"expected (a few hidden|narrower|fewer inputs)"):
        SetInputs(form=initialised(form, 1, np.random.default_rng(0))).apply(
            Partition(banks["a"], (0, 1, 2, 3))
        )


def test_a_network_with_too_many_weights_is_refused_before_training():
    settings = {"hidden": 512, "heads": 32, "layers": 2}
    with pytest.raises(RingfenceError, match="weights, and the most is"):
        ringfence.train(TEST[:100], label="fraud", model="fedgat-dcnn", settings=settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "fedgat-dcnn"}, "--exact"),
        ({"model": "er-gnn", "link": "channel"}, "--exact"),
        ({"settings": {"strategy": "apfl"}}, "--exact"),
        ({"settings": {"bank_share": 0.5}}, "--exact"),
        ({"settings": {"rounds": 91}}, "--exact"),
        ({"settings": {"heads": 2}}, "no setting 'heads'.*dropout"),
        ({"settings": {"clip": "nan"}}, "clip"),
        ({"settings": {"clip": 1e-300}}, "clip"),
        ({"settings": {"batch_size": 10**30}}, "batch_size"),
        ({"settings": {"rounds": "many"}}, "rounds"),
        ({"model": "fedgat-dcnn", "settings": {"layers": 4}}, "Lower degree"),
        ({"model": "trees", "settings": {"rounds": 2}}, "none"),
        ({"model": "trees", "device": "cuda"}, "Only neural"),
        ({"device": "tpu"}, "cpu or cuda"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_file_is_read(options, message):
    with pytest.raises(RingfenceError, match=message):
        ringfence.train(["absent.csv", "gone.csv"], label="fraud", **{"model": "mlp"} | options)


RUNAWAY = {"optimiser": "sgd", "learning_rate": 1, "strategy": "fedprox", "mu": 1000, "epochs": 50}


@pytest.mark.parametrize(
    "options",
    [
        {"settings": RUNAWAY},
        {"settings": RUNAWAY, "model": "er-gnn", "link": "visits"},
        {"settings": {"strategy": "pfedme", "envelope": 1000, "inner_rate": 1, "inner_steps": 8}},
    ],
)
def test_training_that_diverges_says_what_to_change(options):
    with pytest.raises(RingfenceError, match="Lower learning_rate"):
        ringfence.train(TEST[:250], label="fraud", **{"model": "mlp"} | options)


def test_a_bank_goes_on_from_its_own_network_after_a_private_run():
    options = {"label": "fraud", "model": "mlp", "settings": BRIEF, "compare": False}
    run = ringfence.train(dealt(TEST, 2), **options)
    start = run.models["bank-01"]
    start.blend = start.blend + run.shared.blend  # whatever weight the noise left it
    assert ringfence.train(TEST, start=start, **options).models["bank"].blend.parts
    with pytest.raises(RingfenceError, match="no held-out folds"):
        ringfence.train(TEST, start=run.shared, **options)


@pytest.mark.parametrize("model", ["mlp", "fedgat-dcnn", "er-gnn"])
def test_no_tensor_stays_behind_on_the_cpu(model, monkeypatch):
    """Like a GPU's, a `meta` tensor mixes with no other and cannot become a NumPy array."""
    build, devices = trainer._net, set()
    monkeypatch.setattr(trainer, "_net", lambda part, form, _: build(part, form, "meta"))
    monkeypatch.setattr(
        torch.Tensor, "cpu", lambda t: devices.add(t.device.type) or torch.zeros(t.shape)
    )
    options = {"settings": {"rounds": 1, "layers": 2, "hidden": 2}, "compare": False}
    ringfence.train(TEST[:100], label="fraud", model=model, link="visits", **options)
    assert devices == {"meta"}


def test_cuda_is_refused_where_there_is_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RingfenceError, match="--device cpu"):
        ringfence.train(BANKS, label="fraud", model="mlp", device="cuda")


def test_without_pytorch_a_model_scores_and_training_names_the_extra(tmp_path):
    options = {"model": "fedgat-dcnn", "settings": {"rounds": 1}, "compare": False}
    ringfence.train(TEST[:200], label="fraud", out=tmp_path, **options)
    TEST[:5].write_csv(tmp_path / "rows.csv")
    script = (
        "import sys; sys.modules.update(torch=None, faiss=None); import ringfence\n"
        "print(ringfence.load('bank.model').score_table('rows.csv', with_reasons=True).height)\n"
        "ringfence.train('rows.csv', label='fraud', model='mlp')"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "5\n"
    assert "pip install '.[neural]'" in done.stderr
