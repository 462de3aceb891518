import tracemalloc

import faiss
import numpy as np
import polars as pl
import pytest
import torch
from msgspec.structs import replace
from numpy.testing import assert_allclose
from tables import dealt, payments
from torch_geometric.nn import GATConv

import ringfence
from ringfence.learn.neural.design import NO_WEIGHTS, initialised
from ringfence.learn.neural.nets.attention import AttentionNet, attend, mixing_matrix
from ringfence.learn.neural.nets.dense import no_dropout
from ringfence.learn.neural.nets.similarity import similarity_graph
from ringfence.models.blend import Blend
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.inputs import KNOTS, Inputs


def plain_inputs(width):
    flat, numbers = np.zeros((width, KNOTS)), np.arange(width, dtype=np.int32)
    return Inputs(numbers, np.zeros(width), np.ones(width), flat, flat, np.zeros((0, 2), np.int32))


def form_of(width, **changes):
    fields = {
        "widths": (6,),
        "degree": 2,
        "channels": 2,
        "heads": 3,
        "alpha": 0.4,
        "residual": True,
    }
    form = Attention(inputs=plain_inputs(width), weights=NO_WEIGHTS, **fields | changes)
    return initialised(form, 2, np.random.default_rng(0))


@pytest.mark.parametrize("residual", [False, True])
def test_attention_has_gatconvs_outputs_and_gradients(residual):
    torch.manual_seed(0)
    x = torch.randn(40, 5, dtype=torch.float64, requires_grad=True)
    table = torch.from_numpy(similarity_graph(x.detach().float().numpy(), 3).nearest).long().T
    peer = GATConv(5, 4, heads=2, residual=residual).double()
    torch.nn.init.normal_(peer.bias)
    theirs = peer(x, torch.stack((table.flatten(), torch.arange(40).repeat(3))))

    ours = attend(
        x[torch.vstack((torch.arange(40), table))][:, :, None],
        torch.eye(5, dtype=torch.float64)[None],
        peer.lin.weight.T[None],
        torch.stack((peer.att_src.flatten(), peer.att_dst.flatten()))[None],
        torch.vstack([peer.res.weight.T, peer.bias] if residual else [peer.bias])[None],
        heads=2,
    )[:, 0]
    torch.testing.assert_close(ours, theirs)
    slope, leaves = torch.randn_like(ours), [x, *peer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, slope) for y in (ours, theirs)))


def test_channels_read_dilated_ranks_and_mix_as_worked_by_hand():
    form = form_of(1)
    assert form.ranks.tolist() == [[1, 2], [2, 4]]
    # The row is 10 and its neighbours 1, 2, 3, 4, so the channels' means are 1.5 and 3.
    kernels, projection = torch.tensor([[[2.0], [-1.0]]]), torch.tensor([[[1.0], [0.5]]])
    mixed = torch.tensor([10, 1.5, 3]) @ mixing_matrix(kernels, projection, 0.4)[0]
    assert mixed.item() == pytest.approx(0.4 * (1.5 * 2 * 1 + 3 * -1 * 0.5) + 0.6 * 10)


@pytest.mark.parametrize("changes", [{}, {"widths": (6, 3)}, {"residual": False, "channels": 3}])
def test_the_form_scores_a_new_row_as_pytorch_does(changes):
    form, x = form_of(12, **changes), np.random.default_rng(1).normal(size=(12, 300)).astype("f4")
    x[1:, 1:] += 2  # so that the first row is unlike all others
    inputs = form.inputs.of(x)
    net = AttentionNet(form, inputs, torch.device("cpu"))
    matrices = [torch.from_numpy(matrix.copy()) for matrix in form.split(form.weights)]
    # A row that is nobody's neighbour can be taken out and scored as a new one.
    row = min(set(range(300)) - set(net.references.nearest.ravel()))
    expected = net.log_odds(matrices, np.array([row]), no_dropout)[0].mean().item()
    hidden = np.where(np.arange(300)[:, None] == row, -inputs, inputs)
    out = np.zeros(1)
    form.having(references=replace(net.references, inputs=hidden)).add_margins(
        x[:, [row]], 0, 1, out
    )
    assert out[0] == pytest.approx(expected, abs=1e-6)


def test_identical_and_all_zero_rows_get_exactly_k_others():
    rows = np.random.default_rng(0).normal(size=(9000, 6)).astype(np.float32)
    rows[:50], rows[50] = rows[0], 0
    for n_rows in (60, 9000):  # exact, and by cells
        found = similarity_graph(rows[:n_rows], 6).nearest
        assert found.min() >= 0
        assert all(len(set(others) - {row}) == 6 for row, others in enumerate(found.tolist()))
        assert found[:50].max() < 50


def test_a_table_of_few_distinct_rows_is_not_compared_pair_by_pair(monkeypatch):
    kinds = np.random.default_rng(0).integers(5, size=9000)
    indexed, add = [], faiss.IndexIVFFlat.add_with_ids
    monkeypatch.setattr(
        faiss.IndexIVFFlat, "add_with_ids", lambda i, x, ids: indexed.extend(ids) or add(i, x, ids)
    )
    found = similarity_graph(np.eye(5, dtype=np.float32)[kinds], 6).nearest
    assert 0 < len(indexed) < 500
    assert (kinds[found] == kinds[:, None]).all()
    assert (found != np.arange(9000)[:, None]).all()


def test_references_refuse_wider_rows_and_a_cluster_for_each_row():
    known = similarity_graph(np.random.default_rng(0).normal(size=(50, 3)).astype("f4"), 4)
    with pytest.raises(ValueError, match="expected an array"):
        known.search(np.ones((1, 4), np.float32))
    with pytest.raises(ValueError, match="fewer clusters"):
        replace(known, centres=known.inputs).check(3, 4)


def test_a_wide_row_is_explained_in_little_memory_and_its_effects_add_up():
    form = form_of(200, degree=3)
    x = np.random.default_rng(1).normal(size=(200, 1)).astype("f4")
    margins, effects = Blend(0.0, (form,)).margins(np.hstack((x, 0 * x))), np.zeros((1, 200))
    tracemalloc.start()
    form.add_effects(x, effects)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 12e6
    assert effects.sum() == pytest.approx(margins[0] - margins[1])


def test_the_graph_holds_the_most_similar_rows_in_order():
    rows = np.random.default_rng(0).normal(size=(8500, 8)).astype(np.float32)
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    exact = np.argsort(-unit[:200] @ unit.T, axis=1)[:, :5]
    found = similarity_graph(rows, 4)
    assert (found.nearest[:200] == exact[:, 1:]).mean() > 0.98
    assert (found.search(rows[:200]) == exact[:, :4]).mean() > 0.98


@pytest.fixture(scope="module")
def run():
    frame = payments(3000)
    frame = pl.concat([frame[[0] * 50], frame[50:]])  # identical but for their ids
    options = {"model": "fedgat-dcnn", "settings": {"rounds": 4, "learning_rate": 0.02}}
    banks = dealt(frame.with_row_index("id"), 2) | {"one": payments(1).with_row_index("id")}
    return ringfence.train(banks, label="fraud", id="id", exact=True, compare=False, **options)


def test_reference_rows_stay_at_their_bank(run):
    assert [part.references for part in run.shared.blend.parts] == [None]
    assert len(run.models["bank-01"].blend.parts[-1].references.inputs) == 1500


def test_a_row_scores_alone_as_it_does_in_a_batch(run):
    test, model = payments(40, seed=1), run.models["bank-01"]
    alone = [model.probability(row) for row in test.iter_rows(named=True)]
    assert alone == model.predict_proba(test)[:, 1].tolist()


def test_scores_are_finite_and_ignore_the_labels_of_the_rows_scored(run):
    test = payments(200, seed=1)
    for model in (run.shared, *run.models.values()):
        p = model.predict_proba(test)
        assert np.isfinite(p).all()
        assert_allclose(model.predict_proba(test.with_columns(fraud=1 - test["fraud"])), p, 0, 0)
