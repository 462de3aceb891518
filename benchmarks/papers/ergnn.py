"""The table of "Dynamic Fraud Detection: Integrating Reinforcement Learning into Graph Neural
Networks", and our graph models beside XGBoost with neighbour means.

40% of the labelled nodes train. Every model picks its threshold, and every network its epoch, on
four held-out folds of those. The quick size trains for a fifth as long.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

import ringfence
from benchmarks.common import read, tuned_xgboost
from benchmarks.graph_peers import CareGnn, Convolutional, sparse_adjacency
from benchmarks.papers.tables import intervals, main

warnings.filterwarnings("ignore", "Sparse")

Verdicts = tuple[np.ndarray, float]  # every node's score, and the threshold


class Case(NamedTuple):
    name: str
    ignored: tuple[str, ...]
    full: bool
    seed: int

    @property
    def nodes(self) -> pl.DataFrame:
        return read(f"{self.name}/nodes.parquet").drop(self.ignored)

    @property
    def edges(self) -> pl.DataFrame:
        return read(f"{self.name}/{'edges_upu' if self.name == 'amazon' else 'edges'}.parquet")

    def split(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels, and the nodes to train and to test on."""
        labels = self.nodes["label"].to_numpy()
        known = np.arange(2295 if self.name == "amazon" else 0, len(labels))
        parts = train_test_split(
            known, train_size=0.4, stratify=labels[known], random_state=self.seed
        )
        return labels, *parts


@cache
def trained(case: Case, model: str, **settings: object) -> ringfence.Model:
    shown = pl.when(pl.col("node_id").is_in(case.split()[1].tolist())).then("label")
    return ringfence.train(
        {"bank": case.nodes.with_columns(shown)},
        label="label",
        id="node_id",
        edges=case.edges,
        model=model,
        settings=settings | ({"rounds": 10} if model == "er-gnn" and not case.full else {}),
        seed=case.seed,
        compare=False,
    ).models["bank"]


def ours(case: Case, model: str = "er-gnn", **settings: object) -> Verdicts:
    found = trained(case, model, **settings)
    return found.predict_proba(case.nodes.drop("label"))[:, 1], found.threshold


def xgboost(case: Case, *, on_our_features: bool = False) -> Verdicts:
    (labels, taught, _), x = case.split(), case.nodes.drop("node_id", "label").to_numpy()
    ends = case.edges.to_numpy().T
    joined = csr_array((np.ones(ends.size), tuple(np.hstack((ends, ends[::-1])))), (len(x),) * 2)
    mean = joined / joined.sum(axis=1).clip(1)[:, None]
    x = np.hstack((x, mean @ x, mean @ (mean @ x)))
    if on_our_features:
        x = trained(case, "trees").encode(case.nodes.drop("label"))
    held = cross_val_predict(
        tuned_xgboost(), x[taught], labels[taught], cv=4, method="predict_proba"
    )
    model = tuned_xgboost().fit(x[taught], labels[taught])
    return model.predict_proba(x)[:, 1], _best_threshold(labels[taught], held[:, 1])


def peer(case: Case, kind: str) -> Verdicts:
    """On ER-GNN's own inputs, and like it the mean of four networks."""
    torch.manual_seed(case.seed)
    (labels, taught, _), model = case.split(), trained(case, "er-gnn")
    x = torch.from_numpy(model.blend.parts[0].inputs.of(model.encode(case.nodes).T))
    adjacency = sparse_adjacency(case.edges.to_numpy().T, len(x))
    members, held = [], np.zeros(len(labels))
    for inside, outside in StratifiedKFold(4).split(taught, labels[taught]):
        net = CareGnn(x.shape[1]) if kind == "CARE-GNN" else Convolutional(kind, x.shape[1])
        epochs = 200 if case.full else 40
        members.append(_fit(net, x, adjacency, labels, taught[inside], taught[outside], epochs))
        held[taught[outside]] = members[-1][taught[outside]]
    return np.mean(members, axis=0), _best_threshold(labels[taught], held[taught])


def _fit(
    net: torch.nn.Module,
    x: torch.Tensor,
    adjacency: torch.Tensor,
    labels: np.ndarray,
    taught: np.ndarray,
    held: np.ndarray,
    epochs: int,
) -> np.ndarray:
    """Every node's log-odds at the check with the least held-out loss."""
    y, rows = torch.tensor(labels).float(), torch.from_numpy(taught)
    adam, checks = torch.optim.Adam(net.parameters(), 0.01, weight_decay=1e-4), []
    for epoch in range(epochs):
        if isinstance(net, CareGnn) and epoch % 10 == 0:
            net.refilter(x, adjacency, taught[labels[taught] == 1])
        adam.zero_grad()
        loss = log_loss(net.train()(x, adjacency, rows), y[rows])
        if isinstance(net, CareGnn):
            loss = loss + 2 * log_loss(net.similarity(x[rows])[:, 0], y[rows])
        loss.backward()
        adam.step()
        if epoch % 10 == 9:
            checks.append(net.eval()(x, adjacency, torch.arange(len(x))).detach())
    return min(checks, key=lambda margins: log_loss(margins[held], y[held])).numpy()


def _best_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, thresholds = metrics.precision_recall_curve(labels, scores)
    return thresholds[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])]


# Each with the paper's F1 and accuracy.
_WITHOUT_NETWORKS = {
    "`trees` with `--edges`": (partial(ours, model="trees"), ""),
    "XGBoost, neighbour means": (xgboost, ""),
    "XGBoost, the features of `trees`": (partial(xgboost, on_our_features=True), ""),
}
_NETWORKS = {
    "ER-GNN": (ours, "0.9229, 0.975"),
    "ER-GNN, `reinforce=false`": (partial(ours, reinforce=False), ""),
    "ER-GNN, `enhance=false`": (partial(ours, enhance=False), ""),
    "CARE-GNN": (partial(peer, kind="CARE-GNN"), "0.8555, 0.9466"),
    "GraphSAGE": (partial(peer, kind="GraphSAGE"), "0.8492, 0.9421"),
    "GCN": (partial(peer, kind="GCN"), "0.5265, 0.6209"),
}


def _figures(case: Case, run: Callable[[Case], Verdicts]) -> list[float]:
    (labels, _, held), (scores, threshold) = case.split(), run(case)
    y, scores, flagged = labels[held], scores[held], scores[held] >= threshold
    return [
        metrics.f1_score(y, flagged, average="macro"),
        metrics.f1_score(y, flagged),
        metrics.accuracy_score(y, flagged),
        metrics.roc_auc_score(y, scores),
        metrics.average_precision_score(y, scores),
    ]


def _table(cases: list[Case], models: dict, *, published: bool = False) -> Iterator[list[str]]:
    header = ["Model", "Macro F1", "Fraud F1", "Accuracy", "AUC", "AUC-PR"]
    yield header + ["Paper: F1, accuracy"] * published
    for name, (run, paper) in models.items():
        yield [name, *intervals([_figures(case, run) for case in cases]), *[paper] * published]


def amazon_without_f19(full: bool, seeds: range) -> Iterator[list[str]]:
    return _table([Case("amazon", ("f19",), full, s) for s in seeds], _WITHOUT_NETWORKS | _NETWORKS)


def amazon(full: bool, seeds: range) -> Iterator[list[str]]:
    cases = [Case("amazon", (), full, seed) for seed in seeds]
    return _table(cases, _WITHOUT_NETWORKS | _NETWORKS, published=True)


def tolokers(full: bool, seeds: range) -> Iterator[list[str]]:
    return _table([Case("tolokers", (), full, seed) for seed in seeds], _WITHOUT_NETWORKS)


if __name__ == "__main__":
    main(amazon_without_f19, amazon, tolokers)
