import msgspec
import numpy as np
import polars as pl
import pytest
from tables import dealt, payments, rows_and_terms, runner_for

from ringfence.bank.door import Door
from ringfence.bank.holdings import Holdings
from ringfence.bank.in_process import InProcess, Tally
from ringfence.bank.policy import Policy
from ringfence.bank.refusals import Reason, RefusalError
from ringfence.bank.registry import QUERIES, STEPS, Request, encode
from ringfence.data.roles import Roles
from ringfence.errors import FederationError
from ringfence.federation.queries import ONE, Query, Step
from ringfence.learn.bins import Bin, Column
from ringfence.learn.boosting.queries import StartBoosting
from ringfence.learn.calibration import ScoreCounts
from ringfence.learn.categories import BucketLabels
from ringfence.learn.census import LabelCounts
from ringfence.learn.fitting import Rescale
from ringfence.learn.private.descent import ClippedGradient
from ringfence.learn.sketch import GridCounts
from ringfence.privacy.accounting import Budget
from ringfence.privacy.keys import Identity, RunKey
from ringfence.privacy.masks import add_up
from ringfence.workflows.plan import Plan

BANKS = dealt(payments(600), 3)


def refusal(action, *arguments, **keywords):
    with pytest.raises(RefusalError) as caught:
        action(*arguments, **keywords)
    return caught.value.reason


def request(query, number=0, roster=tuple(BANKS)):
    return encode(Request(number=number, roster=roster, steps=(), query=query))


def test_every_query_and_step_is_in_the_registry():
    def family(base):
        return {c for child in base.__subclasses__() for c in {child} | family(child)}

    bases = {query for query in family(Query) if query.size is Query.size}
    assert family(Query) - bases == set(QUERIES)
    assert family(Step) == set(STEPS)


@pytest.mark.parametrize(("n_banks", "colluders", "shares"), [(2, 1, 2), (5, 1, 1.25), (5, 3, 2.5)])
def test_the_honest_banks_alone_add_the_whole_noise(n_banks, colluders, shares):
    federation = runner_for(dealt(payments(50), n_banks), colluders=colluders).federation
    empty_cells = federation.sum(ScoreCounts(cuts=np.arange(1.0, 2500), spend=0.25))[2:] / ONE
    # One Gaussian answer at ε = 1 and δ = 1e-6 needs σ = 4.2247 (Balle and Wang's calibration).
    stated = 4.2247 * 2 * shares**0.5
    assert federation.noise(0.25) == pytest.approx(stated, rel=1e-4)
    assert empty_cells.std() == pytest.approx(stated, rel=0.055)


def test_a_run_cannot_spend_more_than_its_budget():
    federation = runner_for(BANKS).federation
    federation.sum(LabelCounts(spend=0.7))
    assert refusal(federation.sum, LabelCounts(spend=0.4)) is Reason.RUN_BUDGET


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (LabelCounts(spend=-1.0), Reason.RUN_BUDGET),
        (LabelCounts(spend=np.nan), Reason.RUN_BUDGET),
        (LabelCounts(spend=1e-30), Reason.OVERFLOW),
        (BucketLabels(features=(1,), seed=0), Reason.NOT_PRIVATE),
        (ClippedGradient(n_terms=10**8, clip=1.0, spend=0.1), Reason.TOO_LARGE),
        *[
            (ClippedGradient(n_terms=1, clip=c, spend=0.1), Reason.MALFORMED)
            for c in (0, -1, np.nan)
        ],
        (GridCounts(features=(99,), grids=(np.zeros(1, "f4"),), spend=0.1), Reason.MALFORMED),
    ],
)
def test_a_private_run_refuses_what_it_cannot_protect(query, reason):
    assert refusal(runner_for(BANKS).federation.sum, query) is reason


def test_a_private_run_refuses_the_steps_of_exact_learners():
    federation = runner_for(BANKS).federation
    federation.tell(StartBoosting(log_odds=0, seed=0))
    assert refusal(federation.flush) is Reason.NOT_PRIVATE


def test_features_that_mix_accounts_cannot_be_asked_for_in_private():
    frames = {
        bank: frame.with_columns(t=pl.int_range(pl.len()), to=pl.col("visits"))
        for bank, frame in BANKS.items()
    }
    roles = Roles(label="fraud", time="t", counterparty="to")
    for budget in (None, Budget()):
        rows, terms = rows_and_terms(frames, Plan(roles=roles, budget=budget))
        mixed = [f.source for f in terms.schema.features].index("network")
        query = GridCounts(features=(mixed,), grids=(np.zeros(1, "f4"),), spend=0.1)
        ask = InProcess(rows, terms).federation.sum
        assert refusal(ask, query) is Reason.MALFORMED if budget else ask(query).sum() == 600 * ONE


def test_unknown_queries_and_reused_numbers_are_refused():
    door = runner_for(BANKS).doors["bank-01"]
    unknown = {"number": 0, "roster": list(BANKS), "steps": [], "query": {"type": "SendRows"}}
    assert refusal(door.respond, msgspec.msgpack.encode(unknown)) is Reason.MALFORMED
    door.respond(request(LabelCounts(spend=0.1)))
    assert refusal(door.respond, request(LabelCounts(spend=0.2))) is Reason.OUT_OF_ORDER


def test_steps_of_a_failed_request_cannot_set_one_bank_apart():
    door = runner_for(BANKS, budget=None).doors["bank-01"]
    failing = GridCounts(features=(99,), grids=(np.zeros(1, "f4"),), spend=0.1)
    steps = (Rescale(slope=0.0, shift=-100.0),)
    refusal(
        door.respond, encode(Request(number=0, roster=tuple(BANKS), steps=steps, query=failing))
    )
    assert refusal(door.respond, request(LabelCounts(spend=0.1))) is Reason.OUT_OF_ORDER


def test_no_step_bins_the_rows_over_and_over():
    door = next(iter(runner_for(BANKS).doors.values()))
    steps = (Bin(columns=(Column(feature=0),) * 1000),)
    with pytest.raises(RefusalError, match="could not read or run"):
        door.respond(encode(Request(number=0, roster=tuple(BANKS), steps=steps, query=None)))


def test_a_period_that_the_ledger_could_not_store_is_no_part_of_any_terms():
    with pytest.raises(ValueError, match="finite"):
        msgspec.structs.replace(runner_for(BANKS).federation.terms, period=(0.0, np.inf))


def test_masks_do_not_cancel_if_banks_are_asked_different_things():
    doors = runner_for(BANKS, budget=None).doors.values()
    asked = [request(LabelCounts(spend=spend)) for spend in (0.1, 0.1, 0.2)]
    answers = (door.respond(message) for door, message in zip(doors, asked, strict=True))
    total = add_up(np.frombuffer(answer, np.int64) for answer in answers)
    assert np.abs(total).max() > 2**40


def test_a_key_that_the_coordinator_made_up_is_refused():
    runner = runner_for(BANKS)
    forged = RunKey().signed("bank-02", Identity(), encode(runner.federation.terms))
    for identities in ({"bank-02": Identity().public}, {}):
        assert (
            refusal(runner.doors["bank-01"].meet, [forged], identities, RunKey().public)
            is Reason.KEY
        )


@pytest.mark.parametrize(
    ("policy", "settings", "reason"),
    [
        (Policy(), {"budget": None}, Reason.EXACT),
        (Policy(), {"budget": Budget(epsilon=2)}, Reason.EPSILON),
        (Policy(), {"budget": Budget(delta=1e-4)}, Reason.EPSILON),
        (Policy(), {"colluders": 0}, Reason.COLLUDERS),
        (Policy(allow_exact_sums=True), {"budget": None, "rule": "median"}, Reason.SINGLE),
        (Policy(fewest_members=4), {}, Reason.MEMBERS),
        (Policy(allow_exact_sums=True), {"budget": None, "colluders": 2}, Reason.SINGLE),
    ],
)
def test_a_bank_enforces_its_own_policy(policy, settings, reason):
    rows, terms = rows_and_terms(BANKS, Plan(roles=Roles(label="fraud"), **settings))
    holdings = Holdings(rows["bank-01"], terms)
    options = {"policy": policy, "identity": Identity(), "journal": Tally(), "key": RunKey()}
    assert refusal(Door, "bank-01", terms, holdings, **options) is reason


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda answer: answer[:-8], "bank-02 sent an answer of the wrong length"),
        (lambda answer: np.full(len(answer) // 8, np.nan).tobytes(), "impossible total"),
        (lambda answer: answer[:160].ljust(len(answer), b"\0"), "impossible total"),
    ],
)
def test_a_spoiled_answer_stops_the_run(spoil, message, monkeypatch):
    runner = runner_for(BANKS, budget=None)
    respond = runner.doors["bank-02"].respond
    monkeypatch.setattr(runner.doors["bank-02"], "respond", lambda asked: spoil(respond(asked)))
    with pytest.raises(FederationError, match=message):
        runner.federation.sum(ScoreCounts(cuts=np.arange(20.0), spend=1.0))
