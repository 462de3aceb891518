"""What each bank gains: the verdicts of its model, and of that model's rivals, on held-out rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ringfence.bank.liars import Rehearsal
from ringfence.data.rows import Rows
from ringfence.federation.terms import Terms
from ringfence.learn.blending import Blended
from ringfence.learn.fitting import Fitted
from ringfence.learn.sampling import FOLDS
from ringfence.metrics import Ranking
from ringfence.models.blend import log_odds
from ringfence.workflows.plan import Plan, Progress
from ringfence.workflows.rivals import Contestants, Rivals, Stages
from ringfence.workflows.trials import LATEST_SHARE, Trial, enough_folds, latest

_CHECKPOINTS = 16
_USUAL_ROWS = 10_000  # of a bank's training rows, against which stability is measured


class Tested(NamedTuple):
    """A model's verdicts on rows that it never saw."""

    margins: np.ndarray
    flagged: np.ndarray
    usual: np.ndarray  # its margins of some of the rows that it was trained on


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
    """Train everything again without some of the rows."""
    by_time = plan.roles.time is not None
    trials = [latest(banks, plan.roles.label_delay)] if by_time else [*enough_folds(banks, plan)]
    comparison = Comparison(
        f"each bank's latest {LATEST_SHARE:.0%} of rows, by models trained again on earlier ones"
        if by_time
        else f"{len(trials)} of {FOLDS} folds, each by models trained again on the other folds"
    )
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    for number, masks in enumerate(trials):
        progress("Comparing", number, len(trials))
        trial = Trial.of(banks, masks)
        rivals = Rivals(trial.taught, terms, plan, rehearsal)
        for bank, outcome in _outcomes(trial, rivals.models).items():
            outcomes[bank].append(outcome)
        if number == 0:
            comparison.convergence = _convergence(rivals.stages, trial)
    progress("Comparing", len(trials), len(trials))
    comparison.outcomes = {bank: _joined(parts) for bank, parts in outcomes.items()}
    return comparison


def on_later_rows(trial: Trial, models: Contestants, stages: Mapping[str, Stages]) -> Comparison:
    """With --test-from, the very models that the run saves are measured."""
    return Comparison(
        "each bank's rows from --test-from on, which no model of this run has seen",
        _outcomes(trial, models),
        _convergence(stages, trial),
    )


def without_rivals(
    banks: Mapping[str, Rows], models: Contestants, dated: Trial | None
) -> Comparison:
    """With no later rows either, there are only the scores by which each bank chose its blend."""
    if dated is not None:
        return on_later_rows(dated, models, {})
    outcomes = {
        bank: Outcome(
            rows.labels,
            rows.amounts,
            {
                name: Tested(model.margins, _flagged(model.margins, model), np.empty(0))
                for name, model in models[bank].items()
                if isinstance(model, Blended)
            },
        )
        for bank, rows in banks.items()
    }
    return Comparison(
        "the scores that also tuned the model, as no rows were set aside. They flatter it, and a "
        "private shared model most, so they are a rough guide only",
        outcomes,
        held_out=False,
    )


def _outcomes(trial: Trial, models: Contestants) -> dict[str, Outcome]:
    outcomes = {}
    for bank, held in trial.held.items():
        taught = trial.taught[bank]
        usual = taught.take(np.arange(0, len(taught), len(taught) // _USUAL_ROWS + 1))
        tested = {name: _test(model, held, usual) for name, model in models[bank].items()}
        outcomes[bank] = Outcome(held.labels, held.amounts, tested)
    return outcomes


def _test(model: Fitted | Blended, held: Rows, usual: Rows) -> Tested:
    margins, before = (model.blend.margins(rows.features, rows.around) for rows in (held, usual))
    return Tested(margins, _flagged(margins, model), before)


def _flagged(margins: np.ndarray, model: Fitted | Blended) -> np.ndarray:
    return margins >= log_odds(model.threshold)


def _convergence(stages: Mapping[str, Stages], trial: Trial) -> dict[str, list[tuple[int, float]]]:
    """For each shared model, (round, AUC-PR over all banks' held-out rows)."""
    test = Rows.join(list(trial.held.values()))
    if not 0 < np.count_nonzero(test.labels) < len(test):
        return {}

    def point(rounds: Stages, number: int) -> tuple[int, float]:
        margins = rounds[number - 1]().margins(test.features, test.around)
        return number, float(Ranking(test.labels, margins).point_areas()[0])

    spread = np.linspace(0, 1, _CHECKPOINTS) ** 1.5
    return {
        name: [point(rounds, int(n)) for n in np.unique(np.rint(1 + (len(rounds) - 1) * spread))]
        for name, rounds in stages.items()
    }


def _joined(parts: list[Outcome]) -> Outcome:
    amounts = [part.amounts for part in parts if part.amounts is not None]
    tested = {
        name: Tested(*map(np.concatenate, zip(*(p.tested[name] for p in parts), strict=True)))
        for name in parts[0].tested
    }
    labels = np.concatenate([part.labels for part in parts])
    return Outcome(labels, np.concatenate(amounts) if amounts else None, tested)
