"""What each bank gains, measured by running everything again without some of the rows.

These runs need all files in one place. Nothing from them reaches a model or leaves the process.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ringfence.bank.in_process import InProcess
from ringfence.bank.liars import Rehearsal
from ringfence.bank.pooled import Pooled
from ringfence.data.rows import Rows
from ringfence.federation.terms import Terms
from ringfence.kernels import threaded
from ringfence.learn.blending import Blended
from ringfence.learn.catalog import ALGORITHMS
from ringfence.learn.fitting import Fitted
from ringfence.learn.sampling import FOLDS, folds
from ringfence.learn.training import Watcher
from ringfence.metrics import Ranking
from ringfence.models.blend import Blend, log_odds
from ringfence.workflows.fitting import fit_alone, fit_pooled, fit_shared, join
from ringfence.workflows.plan import Plan, Progress

_LATEST_SHARE = 0.2
_POSITIVES_WANTED = 150  # at each bank; more folds are run until it has them
_ROWS_WANTED = 500_000  # or until the folds hold this many rows in all
_NEURAL_COST = 4  # so many times does a row count towards that, for a network
_CHECKPOINTS = 16


class Tested(NamedTuple):
    """A model's verdicts on rows that it never saw."""

    margins: np.ndarray
    flagged: np.ndarray


@dataclass
class Outcome:
    """One bank's held-out rows, and each contestant's verdicts on them."""

    labels: np.ndarray
    amounts: np.ndarray | None
    tested: dict[str, Tested]


@dataclass
class Comparison:
    basis: str
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    convergence: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    held_out: bool = True


def compare(
    banks: Mapping[str, Rows],
    terms: Terms,
    plan: Plan,
    rehearsal: Rehearsal | None,
    progress: Progress,
) -> Comparison:
    by_time = plan.roles.time is not None
    trials = [_latest(banks, plan.roles.label_delay)] if by_time else [*_folds(banks, plan)]
    comparison = Comparison(
        f"each bank's latest {_LATEST_SHARE:.0%} of rows, by models trained again on earlier ones"
        if by_time
        else f"{len(trials)} of {FOLDS} folds, each by models trained again on the other folds"
    )
    tested: dict[str, list[tuple[Rows, dict[str, Tested]]]] = defaultdict(list)
    for number, trial in enumerate(trials):
        progress("Comparing", number, len(trials))
        taught = {bank: banks[bank].take(np.flatnonzero(used)) for bank, (used, _) in trial.items()}
        held = {bank: banks[bank].take(np.flatnonzero(out)) for bank, (_, out) in trial.items()}
        contestants, stages = _run_all(taught, terms, plan, rehearsal)
        for bank, models in contestants.items():
            tested[bank].append((held[bank], {n: _test(m, held[bank]) for n, m in models.items()}))
        if number == 0:
            test = Rows.join(list(held.values()))
            comparison.convergence = {name: _convergence(s, test) for name, s in stages.items()}
    progress("Comparing", len(trials), len(trials))
    comparison.outcomes = {bank: _joined(results) for bank, results in tested.items()}
    return comparison


def out_of_fold(banks: Mapping[str, Rows], models: Mapping[str, dict[str, Blended]]) -> Comparison:
    """With no comparison runs: the scores that each bank used to choose its blend."""
    outcomes = {
        bank: Outcome(
            rows.labels,
            rows.amounts,
            {name: _verdicts(model.margins, model) for name, model in models[bank].items()},
        )
        for bank, rows in banks.items()
    }
    return Comparison(
        "the scores that also tuned the model, as no rows were set aside. They flatter it, and a "
        "private shared model most, so they are a rough guide only",
        outcomes,
        held_out=False,
    )


_Trial = dict[str, tuple[np.ndarray, np.ndarray]]  # by bank, the rows to train on and to test on
_Stages = list[Callable[[], Blend]]


def _latest(banks: Mapping[str, Rows], label_delay: float) -> _Trial:
    trial = {}
    for bank, rows in banks.items():
        times = np.asarray(rows.times)
        later = times > np.quantile(times, 1 - _LATEST_SHARE)
        # Labels that would not have arrived yet are left out, unless that is most of them.
        known = times <= times[~later].max() - label_delay
        trial[bank] = (known if 2 * known.sum() > (~later).sum() else ~later, later)
    return trial


def _folds(banks: Mapping[str, Rows], plan: Plan) -> Iterator[_Trial]:
    of_rows = {bank: folds(rows.units, plan.seed, "comparison") for bank, rows in banks.items()}
    fewest = min(np.count_nonzero(rows.labels) for rows in banks.values())
    n_rows = sum(map(len, banks.values())) * (_NEURAL_COST if ALGORITHMS[plan.model].neural else 1)
    for fold in range(FOLDS):
        if fold * fewest >= FOLDS * _POSITIVES_WANTED or fold * n_rows >= FOLDS * _ROWS_WANTED:
            return
        # A bank whose few rows all fall in the fold keeps them to train on.
        held = {bank: (f == fold) & (f != fold).any() for bank, f in of_rows.items()}
        yield {bank: (~out, out) for bank, out in held.items()}


def _run_all(
    banks: Mapping[str, Rows], terms: Terms, plan: Plan, rehearsal: Rehearsal | None
) -> tuple[dict[str, dict[str, Fitted | Blended]], dict[str, _Stages]]:
    """Each bank's contestants, and the shared models round by round."""
    alone = threaded(lambda rows: fit_alone(rows, terms.schema, plan), list(banks.values()))
    models: dict[str, dict[str, Fitted | Blended]] = {
        bank: {"alone": model} for bank, model in zip(banks, alone, strict=True)
    }
    stages: dict[str, _Stages] = defaultdict(list)
    if len(banks) == 1:
        return models, stages
    everyone = Rows.join(list(banks.values()))
    ends = np.cumsum([len(rows) for rows in banks.values()])[:-1]

    def keep_stages(name: str) -> Watcher:
        return lambda _, __, model: stages[name].append(model)

    def enter(name: str, blend_name: str, fits: Iterable[tuple[Fitted, np.ndarray]]) -> None:
        private = name == "shared" and terms.budget is not None
        for bank, own, (fitted, left) in zip(banks, alone, fits, strict=True):
            blended = join(banks[bank], own, fitted.blend, left, plan, private=private)
            models[bank] |= {name: fitted, blend_name: blended}

    def enter_pooled(name: str, blend_name: str, pooled: Pooled) -> None:
        fitted, margins = fit_pooled(pooled, plan, watcher=keep_stages(name))
        enter(name, blend_name, ((fitted, left) for left in np.split(margins, ends)))

    # Honest sums do not depend on who holds the rows, so they can be rehearsed on pooled ones.
    trains_locally = ALGORITHMS[plan.model].neural and terms.budget is None
    if rehearsal is not None or terms.rule != "sum" or trains_locally:
        runner = InProcess(banks, terms, rehearsal)
        blend, threshold = fit_shared(runner.federation, plan, keep_stages("shared")).fitted
        left = runner.margins()
        fits = [(Fitted(runner.personal(bank, blend), threshold), left[bank]) for bank in banks]
        enter("shared", "federated", fits)
    elif terms.budget is not None:
        enter_pooled("shared", "federated", Pooled(everyone, terms))
    blend_name = "exact" if "shared" in models[terms.banks[0]] else "federated"
    enter_pooled("pooled", blend_name, Pooled.exact(everyone, terms.schema))
    return models, stages


def _test(model: Fitted | Blended, rows: Rows) -> Tested:
    return _verdicts(model.blend.margins(rows.features, rows.around), model)


def _verdicts(margins: np.ndarray, model: Fitted | Blended) -> Tested:
    return Tested(margins, margins >= log_odds(model.threshold))


def _convergence(stages: _Stages, test: Rows) -> list[tuple[int, float]]:
    """(round, AUC-PR over all banks' held-out rows)"""
    if not stages or not 0 < np.count_nonzero(test.labels) < len(test):
        return []
    rounds = np.unique(np.rint(1 + (len(stages) - 1) * np.linspace(0, 1, _CHECKPOINTS) ** 1.5))
    return [
        (
            n,
            float(
                Ranking(
                    test.labels, stages[n - 1]().margins(test.features, test.around)
                ).point_areas()[0]
            ),
        )
        for n in rounds.astype(int).tolist()
    ]


def _joined(results: list[tuple[Rows, dict[str, Tested]]]) -> Outcome:
    rows = Rows.join([held for held, _ in results])
    tested = {
        name: Tested(*map(np.concatenate, zip(*(t[name] for _, t in results), strict=True)))
        for name in results[0][1]
    }
    return Outcome(rows.labels, rows.amounts, tested)
