"""From the raw file to the answer, one more row or account moves a private query only so far."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from tables import PRIVATE_MODELS, payments

from ringfence.bank.holdings import Holdings
from ringfence.bank.pooled import Pooled
from ringfence.bank.registry import QUERIES
from ringfence.data.formats.reading import read_table
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import prepare
from ringfence.data.roles import Roles
from ringfence.federation.queries import PrivateQuery
from ringfence.learn.bins import Bin, Column
from ringfence.learn.fitting import fit
from ringfence.learn.resampling import Restore, Undersample
from ringfence.learn.shift.detection import find_shift
from ringfence.learn.thresholds import Tuning
from ringfence.learn.training import Training
from ringfence.privacy.accounting import Budget
from ringfence.workflows.plan import Plan

COMMON = {"label": "fraud", "amount": "amount", "time": "time", "counterparty": "payee"}
ROLES = {"row": Roles(**COMMON, ignore=("card",)), "account": Roles(**COMMON, account="card")}


class Recording(Pooled):
    def __init__(self, rows, terms):
        super().__init__(rows, terms)
        self.script = []

    def sum(self, query):
        self.script.append((list(self._steps), query))
        return super().sum(query)

    def each(self, queries):
        """As if every bank had these rows, and was asked what the first is."""
        return dict.fromkeys(queries, self.sum(next(iter(queries.values()))))


def table(n_rows, seed, cards):
    rng = np.random.default_rng(seed)
    minutes = rng.integers(20_000, size=n_rows).tolist()
    return payments(n_rows, seed).with_columns(
        time=pl.Series([datetime(2025, 1, 1) + timedelta(minutes=m) for m in minutes]),
        card=rng.choice(cards, n_rows),
        payee=rng.choice([f"c{k}" for k in range(30)], n_rows),
    )


def newcomer(unit, seed):
    """One row, or one busy account, that is often as extreme as can be."""
    rows = table(1 if unit == "row" else 40, 100 + seed, ["new"])
    if seed % 2:
        return rows
    wild = [1e30, -1e30][seed // 2 % 2]
    return rows.with_columns(x=wild, z=-wild, amount=wild, channel=pl.lit("?"), fraud=1 - seed // 4)


@pytest.fixture(scope="module", params=sorted(ROLES))
def recorded(request, tmp_path_factory):
    """A bank's file, and every step and query of each private model and the shift test."""
    base, path = (
        table(1500, 0, [f"c{k}" for k in range(500)]),
        tmp_path_factory.mktemp("f") / "b.csv",
    )
    base.write_csv(path)
    plan = Plan(roles=ROLES[request.param], budget=Budget(epsilon=30))
    terms = plan.terms(["a", "b", "c"], infer_schema({"a": read_table(path)}, plan.roles))

    def rows_of(frame):
        frame.write_csv(path)
        return prepare(read_table(path), terms.schema)[0]

    scripts = []
    for model in PRIVATE_MODELS:
        federation = Recording(rows_of(base), terms)
        fit(model, Training(federation=federation), Tuning(goal="money"))
        scripts.append(federation.script)
    federation = Recording(rows_of(base), terms)
    fit("trees", Training(federation=federation, imbalance="undersample"), Tuning())
    scripts.append(federation.script)
    federation = Recording(rows_of(base), terms)
    find_shift(Training(federation=federation))
    scripts.append(federation.script)
    return base, terms, rows_of, scripts


@pytest.mark.parametrize("seed", range(6))
def test_a_newcomer_moves_no_answer_past_its_sensitivity(recorded, seed):
    base, terms, rows_of, scripts = recorded
    at = np.random.default_rng(seed).integers(len(base))
    larger = pl.concat([base[:at], newcomer(terms.unit, seed), base[at:]], how="vertical_relaxed")
    for script in scripts:
        before, after = (Holdings(rows_of(frame), terms) for frame in (base, larger))
        moves = [
            np.linalg.norm(after.answer(steps, query) - before.answer(steps, query))
            / query.sensitivity
            for steps, query in script
        ]
        assert 0.5 < max(moves) <= 1


@pytest.mark.parametrize("n_rows", [0, 1])
def test_no_private_query_fails_for_want_of_rows(recorded, n_rows):
    """A period or a sample may leave none, and a refusal would say so with no noise."""
    base, terms, rows_of, scripts = recorded
    rows = rows_of(base).take(np.arange(n_rows))
    for script in scripts:
        holdings = Holdings(rows, terms)
        for steps, query in script:
            assert np.linalg.norm(holdings.answer(steps, query)) <= n_rows * query.sensitivity


def test_the_scripts_hold_every_private_query_in_the_registry(recorded):
    _, terms, _, scripts = recorded
    asked = {type(query).__name__ for script in scripts for _, query in script}
    private = {query.__name__ for query in QUERIES if issubclass(query, PrivateQuery)}
    assert private - asked == (set() if terms.unit == "account" else {"PositiveAccounts"})


def test_each_model_spends_the_whole_budget_and_no_more(recorded):
    for script in recorded[-1]:
        assert sum(query.spend for _, query in script) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_nor_does_any_other_order_of_the_steps(recorded, seed):
    """A coordinator need not follow a learner's script, and may rebin between any two steps."""
    base, terms, rows_of, scripts = recorded
    larger = pl.concat([base, newcomer(terms.unit, 2 * seed)], how="vertical_relaxed")
    both, rng = [rows_of(base), rows_of(larger)], np.random.default_rng(seed)
    for script in scripts:
        steps = {type(step): step for told, _ in script for step in told}
        binned = steps.get(Bin, Bin(columns=(Column(feature=0),)))  # a network has no bins
        blind = Bin(columns=tuple(Column(feature=0) for _ in binned.columns))
        before, after = (Holdings(rows, terms) for rows in both)
        pool = [step for step in steps.values() if not isinstance(step, Undersample | Restore)]
        told = [blind, *(step for step in pool if not isinstance(step, Bin)), binned]
        for _, query in script[::-3]:
            moved = after.answer(told, query) - before.answer(told, query)
            assert np.linalg.norm(moved) <= query.sensitivity
            told = [[blind, *pool][i] for i in rng.integers(len(pool) + 1, size=3)]
