"""Banks that lie: `python -m benchmarks.attacks [rules] [sizes] [private] [poisoned]`."""

from collections import defaultdict
from typing import Any, get_args

import numpy as np
import polars as pl

from benchmarks.common import CARD, Lines, dealt, main
from ringfence.bank.in_process import InProcess
from ringfence.bank.liars import Lie, Rehearsal
from ringfence.data.roles import resolve_roles
from ringfence.errors import FederationError
from ringfence.federation.rules import RULES
from ringfence.learn.blending import Candidate
from ringfence.privacy.accounting import Budget
from ringfence.workflows.fitting import fit_alone, fit_shared, join
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress

LIARS = ("bank-02", "bank-05", "bank-09")
LIES: tuple[Lie | None, ...] = (None, *get_args(Lie))
ROLES = resolve_roles(**CARD.roles)


def unequal(frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Ten banks, the first ten times the size of the last."""
    ends = np.cumsum([0, *np.geomspace(10, 1, 10)]) / np.geomspace(10, 1, 10).sum() * len(frame)
    return {f"bank-{k + 1:02d}": frame[int(ends[k]) : int(ends[k + 1])] for k in range(10)}


class Trial:
    """One split's banks, prepared once for many runs."""

    def __init__(self, seed: int, *, equal: bool = True) -> None:
        training, test = CARD.split(seed)
        plan = Plan(roles=ROLES)
        taken = take_in(
            dealt(training, 10) if equal else unequal(training), plan, None, no_progress
        )
        self.schema, self.banks = taken.schema, taken.rows
        self.test = take_in({"test": test}, plan, None, no_progress).rows["test"]
        self.honest = {bank: rows for bank, rows in self.banks.items() if bank not in LIARS}

    def quality(self, blend: Any) -> float:
        return CARD.metric(self.test.labels, blend.margins(self.test.features))

    def run(self, lie: Lie | None, banks: Any = None, **settings: Any) -> tuple[Any, InProcess]:
        plan, banks = Plan(roles=ROLES, **settings), banks or self.banks
        runner = InProcess(banks, plan.terms(banks, self.schema), lie and Rehearsal(LIARS, lie))
        return fit_shared(runner.federation, plan), runner

    def shared_quality(self, lie: Lie | None, banks: Any = None, **settings: Any) -> float:
        try:
            return self.quality(self.run(lie, banks, **settings)[0].fitted.blend)
        except FederationError:  # an impossible total stopped the run
            return np.nan


def table(rules: tuple[str, ...], seeds: int, *, equal: bool, budget: Budget | None) -> Lines:
    """AUC-PR as a share of what the seven honest banks get by themselves with plain sums."""
    found = defaultdict(list)
    for seed in range(seeds):
        trial = Trial(seed, equal=equal)
        found["honest"].append(trial.shared_quality(None, trial.honest, budget=budget))
        for rule in rules:
            for lie in LIES:
                found[rule, lie].append(trial.shared_quality(lie, budget=budget, rule=rule))
    honest = np.mean(found["honest"])
    yield f"the honest seven: {honest:.3f}", "".join(f"{lie or 'none':>12}" for lie in LIES)
    for rule in rules:
        yield rule, "".join(f"{np.mean(found[rule, lie]) / honest:>12.1%}" for lie in LIES)


def rules() -> Lines:
    return table(RULES, 2, equal=True, budget=None)


def sizes() -> Lines:
    return table(("multi-krum",), 2, equal=False, budget=None)


def private() -> Lines:
    return table(("sum", "multi-krum"), 2, equal=True, budget=Budget())


def poisoned() -> Lines:
    """The honest banks' own models when plain sums let the liars into the shared one."""
    trial, plan = Trial(0), Plan(roles=ROLES)
    alone = {bank: fit_alone(rows, trial.schema, plan) for bank, rows in trial.honest.items()}
    yield "alone", f"{np.mean([trial.quality(own.blend) for own in alone.values()]):.3f}"
    for mode, budget in (("exact", None), ("private", Budget())):
        for lie in get_args(Lie):
            shared, runner = trial.run(lie, budget=budget)
            margins, blend = runner.margins(), shared.fitted.blend
            terms = runner.federation.terms
            blends = [
                join(trial.banks[bank], own, Candidate(blend, margins[bank]), plan, terms).blend
                for bank, own in alone.items()
            ]
            own = np.mean([trial.quality(blend) for blend in blends])
            yield f"{mode}, {lie}", f"{own:.3f}  (the shared model: {trial.quality(blend):.3f})"


if __name__ == "__main__":
    main(rules, sizes, private, poisoned)
