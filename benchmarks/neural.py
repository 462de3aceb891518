"""The neural and graph models' speed, side by side with peers: `python -m benchmarks.neural`.

`default_run` takes minutes, and so runs only when it is named.
"""

import multiprocessing
import resource
import sys
import time
import warnings

import numpy as np
import polars as pl
import torch
from sklearn.neighbors import NearestNeighbors
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

import ringfence
from benchmarks.common import CARD, Lines, dealt, main, read, seconds
from benchmarks.graph_peers import Convolutional, FedGatOnGatConv, sparse_adjacency
from ringfence.bank.pooled import Pooled
from ringfence.data.roles import resolve_roles
from ringfence.data.rows import Rows
from ringfence.federation.partition import Partition
from ringfence.learn.census import take_census
from ringfence.learn.neural.design import NO_WEIGHTS, agree_on_inputs, initialised
from ringfence.learn.neural.nets.similarity import similarity_graph
from ringfence.learn.neural.nets.trainer import Trainer
from ringfence.learn.neural.rounds import sampling_rates
from ringfence.learn.neural.strategies import FedAvg
from ringfence.learn.training import Training
from ringfence.models.neural.attention import Attention
from ringfence.models.neural.base import Neural
from ringfence.models.neural.references import unit_rows
from ringfence.models.neural.relational import Relational
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress

warnings.filterwarnings("ignore", "Sparse")

_N_NODES = 11_944  # the sizes of the published three-relation Amazon graph
_N_EDGES = {"upu": 175_608, "usu": 3_566_479, "uvu": 1_036_737}


def _trainer(
    frame: pl.DataFrame, plan: Plan, kind: type[Neural], edges: object = None, **fields: object
) -> tuple[Trainer, Rows]:
    """One member, as the peers are one network each."""
    intake = take_in(frame, plan, None, no_progress, edges)
    (rows,), settings = intake.rows.values(), plan.checked_settings()
    training = Training(federation=Pooled.exact(rows, intake.schema))
    rates = sampling_rates(take_census(training), settings.negatives)
    form = kind(inputs=agree_on_inputs(training), weights=NO_WEIGHTS, widths=(64,), **fields)
    part = Partition(rows, tuple(range(len(rows.features))))
    return Trainer(part, initialised(form, 1, training.random()), settings, rates, 0, "cpu"), rows


def _cards() -> tuple[Trainer, Rows]:
    frame = read(CARD.file).unique(maintain_order=True).sample(70_000, seed=0)
    plan = Plan(roles=resolve_roles(**CARD.roles), model="fedgat-dcnn")
    return _trainer(frame, plan, Attention, degree=3, channels=2, heads=8, alpha=0.4, residual=True)


def step() -> Lines:
    trainer, rows = _cards()
    known, labels = trainer.net.references, torch.from_numpy(rows.labels).float()
    peer = FedGatOnGatConv(known.inputs, known.nearest, degree=3, heads=8)
    for size, calls in ((64, 100), (512, 50), (4096, 10), (len(rows), 1)):
        batch = np.random.default_rng(0).permutation(len(rows))[:size]

        def on_gatconv(batch: torch.Tensor = torch.from_numpy(batch)) -> None:  # noqa: B008
            peer.zero_grad()
            log_loss(peer(batch), labels[batch]).backward()

        ours, theirs = seconds(
            lambda batch=batch: trainer.gradient(trainer.form.weights, batch),
            on_gatconv,
            calls=calls,
        )
        figure = f"{ours * 1e3:.2f} ms against {theirs * 1e3:.2f} ms: {theirs / ours:.1f}x"
        yield f"FedGAT-DCNN step of {size:,} rows, against GATConv", figure


def graph() -> Lines:
    inputs = _cards()[0].net.references.inputs
    unit, start = unit_rows(inputs), time.perf_counter()
    found = similarity_graph(inputs, 6).nearest
    ours, start = time.perf_counter() - start, time.perf_counter()
    # Euclidean on unit rows gives the cosine's order, and is scikit-learn's fast path.
    exact = NearestNeighbors(n_neighbors=6, algorithm="brute").fit(unit).kneighbors()[0]
    theirs = time.perf_counter() - start
    distances = np.linalg.norm(unit[found] - unit[:, None], axis=2)
    figure = f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.1f}x"
    yield "6 neighbours of 70,000 rows, against scikit-learn", figure
    yield "share of the exact neighbours found", f"{(distances <= exact[:, -1:] + 1e-5).mean():.2%}"


def _random_graph() -> tuple[Trainer, Rows]:
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(_N_NODES, 25))).with_row_index("id")
    labels = np.where(random.random(_N_NODES) < 0.4, random.random(_N_NODES) < 0.095, np.nan)
    edges = [
        pl.DataFrame(random.integers(_N_NODES, size=(n, 2))).with_columns(relation=pl.lit(name))
        for name, n in _N_EDGES.items()
    ]
    plan = Plan(roles=resolve_roles(label="label", id="id"), model="er-gnn")
    frame = frame.with_columns(label=pl.Series(labels, nan_to_null=True))
    return _trainer(frame, plan, Relational, edges, thresholds=np.full((1, 3), 0.5), enhance=True)


def _epoch(trainer: Trainer) -> None:
    FedAvg(trainer, trainer.settings, trainer.form.weights).descend(trainer.form.weights)
    trainer.fraud_distances()


def _peak_megabytes() -> float:
    _epoch(_random_graph()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def epoch() -> Lines:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peak = pool.apply(_peak_megabytes)
    trainer, rows = _random_graph()
    nodes = rows.around.graph
    x = torch.from_numpy(trainer.form.inputs.of(nodes.features))
    adjacency = sparse_adjacency(np.hstack(nodes.edges), len(nodes))
    known, labels = torch.from_numpy(nodes.labels >= 0), torch.from_numpy(nodes.labels).float()
    peer = Convolutional("GraphSAGE", x.shape[1])
    adam = torch.optim.Adam(peer.parameters())

    def graphsage() -> None:
        adam.zero_grad()
        log_loss(peer(x, adjacency, known), labels[known]).backward()
        adam.step()

    ours, theirs = seconds(lambda: _epoch(trainer), graphsage)
    n_edges = sum(ends.shape[1] for ends in nodes.edges)
    figure = f"{ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms: {theirs / ours:.1f}x"
    yield f"ER-GNN epoch, {n_edges:,} random edges, against GraphSAGE", figure
    yield "peak memory to read that graph and train an epoch", f"{peak:,.0f} MB"


def default_run() -> Lines:
    banks, start = dealt(read(CARD.file), 4), time.perf_counter()
    ringfence.train(banks, model="fedgat-dcnn", exact=True, **CARD.roles)
    yield "FedGAT-DCNN, card data, 4 banks, with comparison", f"{time.perf_counter() - start:.0f} s"


if __name__ == "__main__":
    main(epoch, step, graph, *[default_run] * ("default_run" in sys.argv))
