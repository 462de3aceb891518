"""The models that a run's report sets side by side, trained on one trial's rows.

These runs need all files in one place. Nothing from them reaches a model or leaves the process.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from ringfence.bank.in_process import InProcess
from ringfence.bank.liars import Rehearsal
from ringfence.bank.pooled import Pooled
from ringfence.data.rows import Rows
from ringfence.federation.terms import Terms
from ringfence.kernels import threaded
from ringfence.learn.blending import Blended, Candidate
from ringfence.learn.fitting import Fitted
from ringfence.learn.training import Watcher
from ringfence.models.blend import Blend
from ringfence.workflows.fitting import fit_alone, fit_pooled, fit_shared, join
from ringfence.workflows.plan import Plan

Contestants = dict[str, dict[str, Fitted | Blended]]  # by bank, and then by name
Stages = list[Callable[[], Blend]]  # a shared model, round by round

_Fits = Iterable[tuple[Fitted, np.ndarray]]  # for each bank: its model, and its rows' margins


class Rivals:
    def __init__(
        self,
        banks: Mapping[str, Rows],
        terms: Terms,
        plan: Plan,
        rehearsal: Rehearsal | None,
        known: Contestants | None = None,
    ) -> None:
        """`known` are the run's own models, if it trained on just these rows."""
        self._banks, self._terms, self._plan, self._rehearsal = banks, terms, plan, rehearsal
        self.stages: dict[str, Stages] = defaultdict(list)
        self.models = {bank: dict(own) for bank, own in (known or self._alone()).items()}
        if len(banks) > 1:
            self._train_together()

    def _alone(self) -> Contestants:
        schema = self._terms.schema
        alone = threaded(lambda rows: fit_alone(rows, schema, self._plan), [*self._banks.values()])
        return {bank: {"alone": model} for bank, model in zip(self._banks, alone, strict=True)}

    def _train_together(self) -> None:
        plan, private = self._plan, self._terms.budget is not None
        everyone = Rows.join(list(self._banks.values()))
        unlike_pooled = private or self._needs_banks
        known = "federated" in self.models[self._terms.banks[0]]
        if unlike_pooled and not known:
            self._enter(
                "federated", self._as_agreed(everyone, plan, "shared"), self._terms, "shared"
            )
        if known and not unlike_pooled:
            for models in self.models.values():
                models["pooled"] = models.pop("shared")
        else:
            exact = Pooled.exact(everyone, self._terms.schema)
            pooled = self._pooled(exact, plan, "pooled")
            self._enter("exact" if unlike_pooled else "federated", pooled, exact.terms, "pooled")
        if plan.shifted:
            undropped = replace(plan, drop_shifted=False, shifted=None)
            self._enter("undropped", self._as_agreed(everyone, undropped, None), self._terms, None)

    @property
    def _needs_banks(self) -> bool:
        """Honest sums do not depend on who holds the rows, so they can be rehearsed pooled."""
        by_holder = self._terms.budget is None and self._plan.depends_on_holders
        return self._rehearsal is not None or self._terms.rule != "sum" or by_holder

    def _as_agreed(self, everyone: Rows, plan: Plan, name: str | None) -> _Fits:
        if not self._needs_banks:
            return self._pooled(Pooled(everyone, self._terms), plan, name)
        runner = InProcess(self._banks, self._terms, self._rehearsal)
        blend, threshold = fit_shared(runner.federation, plan, self._watcher(name)).fitted
        left = runner.margins()
        return [(Fitted(runner.personal(b, blend), threshold), left[b]) for b in self._banks]

    def _pooled(self, pooled: Pooled, plan: Plan, name: str | None) -> _Fits:
        fitted, margins = fit_pooled(pooled, plan, watcher=self._watcher(name))
        ends = np.cumsum([len(rows) for rows in self._banks.values()])[:-1]
        return [(fitted, left) for left in np.split(margins, ends)]

    def _watcher(self, name: str | None) -> Watcher | None:
        return None if name is None else lambda _, __, model: self.stages[name].append(model)

    def _enter(self, blend_name: str, fits: _Fits, terms: Terms, name: str | None) -> None:
        for (bank, rows), (fitted, left) in zip(self._banks.items(), fits, strict=True):
            models = self.models[bank]
            if isinstance(own := models["alone"], Blended):
                shared = Candidate(fitted.blend, left)
                models[blend_name] = join(rows, own, shared, self._plan, terms)
            if name is not None:
                models[name] = fitted
