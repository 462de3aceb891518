"""Gradient inversion on recorded messages: `python -m benchmarks.inversion`.

A model with a constant term gives away a lone row: the gradient of each weight, divided by that of
the constant, is the row's term (Phong et al., "Privacy-Preserving Deep Learning via Additively
Homomorphic Encryption"). Frauds are so rare that one dominates a small batch, so it works on
batches too. Here a bank of 8 rows, one of them a fraud, is attacked through its first gradient.
"""

import numpy as np

from benchmarks.common import CARD, Lines, main
from ringfence.bank.holdings import Holdings
from ringfence.bank.in_process import InProcess, Wire
from ringfence.bank.pooled import Pooled
from ringfence.bank.registry import Request, encode
from ringfence.data.roles import resolve_roles
from ringfence.data.rows import Rows
from ringfence.federation.queries import Step
from ringfence.learn.bins import BINS, Bin
from ringfence.learn.census import take_census
from ringfence.learn.private.descent import Basis, ClippedGradient, SetBasis, SetCurves
from ringfence.learn.private.layout import lay_out
from ringfence.learn.private.terms import line
from ringfence.learn.training import Training
from ringfence.privacy.accounting import Budget
from ringfence.workflows.intake import take_in
from ringfence.workflows.plan import Plan, no_progress

TRIALS, BATCH, CANDIDATES = 100, 8, 1000
ROLES = resolve_roles(**CARD.roles)


def first_round(pooled: Pooled) -> tuple[Step, ...]:
    """The steps before private logistic regression's first gradient."""
    training = Training(federation=pooled)
    census = take_census(training)
    profiles = lay_out(training, census)
    heights = np.array([line(profile)[1] for profile in profiles])
    return (
        Bin(columns=tuple(profile.column for profile in profiles)),
        SetCurves(bias=census.log_odds, heights=np.zeros((len(profiles), BINS))),
        SetBasis(basis=Basis(np.arange(len(heights), dtype="i4"), heights, np.zeros(len(heights)))),
    )


def inversion() -> Lines:
    """How often the recovered row is nearer to the victim than to any of 999 other rows."""
    exact, private = (Plan(roles=ROLES, budget=budget) for budget in (None, Budget()))
    intake = take_in({"all": CARD.split(0)[0]}, exact, None, no_progress)
    rows, schema, rng = intake.rows["all"], intake.schema, np.random.default_rng(0)
    steps = first_round(Pooled(rows, private.terms("abc", schema)))
    query = ClippedGradient(n_terms=len(schema.features), clip=1.0, spend=1.0)  # the whole budget
    frauds, honest = np.flatnonzero(rows.labels), np.flatnonzero(rows.labels == 0)

    def plain(batch: Rows) -> np.ndarray:
        return Holdings(batch, exact.terms("abc", schema)).answer(steps, query)

    def recover(gradient: np.ndarray) -> np.ndarray:
        return gradient[:-1] / (gradient[-1] or 1)

    def recorded(batch: Rows) -> dict[str, np.ndarray]:
        banks = {"a": batch} | {b: rows.take(rng.choice(len(rows), 20_000)) for b in "bc"}
        request = encode(Request(number=0, roster=("a", "b", "c"), steps=steps, query=query))
        doors = InProcess(banks, exact.terms(banks, schema)).doors
        sealed = InProcess(banks, private.terms(banks, schema)).federation
        for step in steps:
            sealed.tell(step)
        return {
            "a plain gradient": plain(batch),
            "its masked message": np.frombuffer(Wire(doors).deliver({"a": request})["a"], np.int64),
            "its private single answer, opened": sealed.each({"a": query})["a"],
        }

    lineup = np.r_[frauds, rng.choice(honest, CANDIDATES - len(frauds), replace=False)]
    known = np.array([recover(plain(rows.take(np.array([row])))) for row in lineup])
    hits: dict[str, int] = {}
    for victim in range(TRIALS):
        batch = rows.take(np.r_[lineup[victim], rng.choice(honest, BATCH - 1)])
        for seen, gradient in recorded(batch).items():
            nearest = np.linalg.norm(known - recover(gradient), axis=1).argmin()
            hits[seen] = hits.get(seen, 0) + int(nearest == victim)
    for seen, n_hits in hits.items():
        yield seen, f"{n_hits} of {TRIALS} rows recovered"


if __name__ == "__main__":
    main(inversion)
