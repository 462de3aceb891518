"""The tables of "FedGAT-DCNN: Advanced Credit Card Fraud Detection Using Federated Learning,
Graph Attention Networks, and Dilated Convolutions", on the card data.

The quick size keeps every fraud and a tenth of the other rows, and trains for 12 rounds.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ringfence
from benchmarks.common import CARD, dealt, read
from benchmarks.papers.tables import intervals, main

Banks = dict[str, pl.DataFrame]
Cells = Iterator[list[str]]

_QUICK = {"rounds": 12, "negatives": 8, "learning_rate": 0.01}
_FIGURES = ["Accuracy", "AUC", "AUC-PR"]
# Each with the paper's accuracy and AUC.
_CLASSIC = {
    "Logistic regression": (LogisticRegression(max_iter=500), "0.9984, 0.7698"),
    "KNN": (KNeighborsClassifier(25, weights="distance"), "0.9988, 0.8674"),
    "HGBC": (
        HistGradientBoostingClassifier(learning_rate=0.05, l2_regularization=1.0, max_depth=4),
        "0.9985, 0.7635",
    ),
    "SVM": (SVC(gamma=0.01), "0.9993, 0.8398"),
    "Random forest": (Forest(min_samples_leaf=3, max_depth=10, max_features=3), "0.9982, 0.6745"),
    "AdaBoost": (AdaBoostClassifier(), "0.9992, 0.7719"),
    "MLP": (MLPClassifier((32,), alpha=0.01, learning_rate_init=0.003), "0.9992, 0.7841"),
}
_STRATEGIES = {
    "fedprox": "0.9989, 0.8100",
    "per-fedavg": "0.9976, 0.5000",
    "fedamp": "0.9980, 0.5927",
    "fedfomo": "0.9996, 0.8581",
    "apfl": "0.9983, 0.7030",
    "pfedme": "0.9977, 0.8509",
    "apple": "0.9989, 0.7389",
}
_PAPER = "0.9851, 0.9712"
_ABLATIONS = {
    "degree": {5: "0.9794, 0.9701", 7: "0.9770, 0.9565"},
    "heads": {1: "lowest AUC", 2: "highest AUC, with 8"},
    "channels": {1: "", 3: ""},
    "alpha": {0.0: "", 0.8: ""},
    "residual": {False: ""},
}


class Verdicts(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    flagged: np.ndarray

    def figures(self) -> list[float]:
        areas = (
            area(self.labels, self.scores) for area in (roc_auc_score, average_precision_score)
        )
        return [np.mean(self.labels == self.flagged), *areas]


@cache
def split(full: bool, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A tenth is for testing, as in the paper. The models hold out validation rows themselves."""
    frame = read(CARD.file).unique(maintain_order=True).cast(pl.Float64)
    if not full:
        frame = frame.filter((pl.col(CARD.label) == 1) | (pl.int_range(pl.len()) % 10 == 0))
    rows = np.arange(frame.height)
    taught, held = train_test_split(
        rows, test_size=0.1, stratify=frame[CARD.label], random_state=seed
    )
    return frame[taught], frame[held]


def trained(banks: Banks, full: bool, seed: int, model: str, **settings: object) -> ringfence.Run:
    settings = ({} if full else _QUICK) | settings
    return ringfence.train(
        banks, model=model, settings=settings, exact=True, compare=False, seed=seed, **CARD.roles
    )


def judged(models: dict[str, ringfence.Model], tests: Banks) -> Verdicts:
    """Each bank scores its own test rows, and the verdicts are taken together."""
    scores = [models[bank].predict_proba(rows)[:, 1] for bank, rows in tests.items()]
    flagged = [p >= models[bank].threshold for bank, p in zip(tests, scores, strict=True)]
    labels = pl.concat(tests.values())[CARD.label].to_numpy()
    return Verdicts(labels, np.concatenate(scores), np.concatenate(flagged))


@cache
def federated(full: bool, seed: int, model: str, n_banks: int = 4, **settings: object) -> Verdicts:
    banks, tests = (dealt(rows, n_banks) for rows in split(full, seed))
    return judged(trained(banks, full, seed, model, **settings).models, tests)


def pooled(name: str, full: bool, seed: int) -> Verdicts:
    (x, y), (test, labels) = ((CARD.matrix(f), f[CARD.label].to_numpy()) for f in split(full, seed))
    classifier = _CLASSIC[name][0]
    if "random_state" in classifier.get_params():
        classifier.set_params(random_state=seed)
    model = make_pipeline(StandardScaler(), classifier).fit(x, y)
    scores = model.decision_function(test) if name == "SVM" else model.predict_proba(test)[:, 1]
    return Verdicts(labels, scores, model.predict(test))


def headline(full: bool, seeds: range) -> Cells:
    yield ["Model", *_FIGURES, "Paper: accuracy, AUC"]
    found = [federated(full, seed, "fedgat-dcnn").figures() for seed in seeds]
    yield ["FedGAT-DCNN", *intervals(found), _PAPER]


def baselines(full: bool, seeds: range) -> Cells:
    yield from headline(full, seeds)
    for strategy, paper in _STRATEGIES.items():
        found = [federated(full, seed, "mlp", strategy=strategy).figures() for seed in seeds]
        yield [f"`mlp`, {strategy}", *intervals(found), paper]
    for name, (_, paper) in _CLASSIC.items():
        found = [pooled(name, full, seed).figures() for seed in seeds]
        yield [f"{name}, pooled", *intervals(found), paper]


def banks(full: bool, seeds: range) -> Cells:
    yield ["Banks", "Training", *_FIGURES, "TN, FP, FN, TP over all seeds"]
    for n_banks in (4, 8, 12, 16):
        before = []
        for seed in seeds:
            taught, tests = (dealt(rows, n_banks) for rows in split(full, seed))
            runs = {b: trained({b: rows}, full, seed, "fedgat-dcnn") for b, rows in taught.items()}
            before.append(judged({bank: run.models[bank] for bank, run in runs.items()}, tests))
        many = {} if n_banks == 4 else {"n_banks": n_banks}
        after = [federated(full, seed, "fedgat-dcnn", **many) for seed in seeds]
        for name, found in (("alone", before), ("together", after)):
            matrix = sum(confusion_matrix(v.labels, v.flagged) for v in found)
            counts = ", ".join(map(str, matrix.ravel()))
            yield [str(n_banks), name, *intervals([v.figures() for v in found]), counts]


def ablations(full: bool, seeds: range) -> Cells:
    yield from headline(full, seeds)
    for name, values in _ABLATIONS.items():
        for value, paper in values.items():
            found = [federated(full, s, "fedgat-dcnn", **{name: value}).figures() for s in seeds]
            yield [f"`{name}={value}`".lower(), *intervals(found), paper]


if __name__ == "__main__":
    main(headline, baselines, banks, ablations)
