import json
import math

import msgspec
import numpy as np
import polars as pl
import pytest
from tables import payments

import ringfence
from ringfence.data.history import History, from_named, to_named
from ringfence.data.inference import infer_schema
from ringfence.data.simulator import ROLES, simulate
from ringfence.decide.decision import Decider
from ringfence.decide.engines import Engines
from ringfence.errors import RingfenceError
from ringfence.models.additive import Additive, Curve
from ringfence.models.blend import Blend
from ringfence.models.file import Contents
from ringfence.models.model import Model
from ringfence.models.record import Protection, Record

PAYMENTS = simulate(n_payments=1_500, seed=3)
SCHEMA = infer_schema({"bank": PAYMENTS}, ROLES)
STRUCTURED = {"amount": 990_000, "channel": "cash_deposit", "monthly_income": 50_000}
STRUCTURED["category"] = "none"  # the laundering engine scores it 25 + 8 + 26


def model(probability):
    """Gives `probability`, at twice the odds once the account has paid in the last 7 days."""
    feature = [f.name for f in SCHEMA.features].index("payments in the last 7 days")
    curve = Curve.steps(feature, np.array([0.5]), np.array([0, 0, math.log(2)]))
    blend = Blend(math.log(probability / (1 - probability)), (Additive.of([curve]),))
    alone = Protection(mode="alone", banks=("bank",))
    record = Record(kind="logistic", owner="bank", protection=alone, goal="f1")
    return Model(Contents(schema=SCHEMA, record=record, threshold=0.5, blend=blend))


def applicants(n_rows, seed=0):
    return payments(n_rows, seed).with_columns(owner=pl.col("amount") > 50)


@pytest.fixture(scope="module")
def card():
    options = {"model": "scorecard", "special": {"z": [-999]}, "compare": False}
    return ringfence.train(applicants(3000), label="fraud", **options).models["bank"]


@pytest.mark.parametrize(
    ("combine", "probability", "risk", "action", "decided_by"),
    [
        ("higher", 0.5, 61, "block", "model"),
        ("higher", 0.001, 59, "review", "laundering"),
        ("model", 0.001, 0, "approve", "model"),
        ("engines", 0.5, 59, "review", "laundering"),
    ],
)
def test_the_file_says_whose_risk_stands(combine, probability, risk, action, decided_by):
    decider = Decider(Engines.from_toml(f'combine = "{combine}"'), model(probability))
    decision = decider.decide(STRUCTURED)
    assert (decision.risk, decision.action, decision.decided_by) == (risk, action, decided_by)
    assert decision.probability == pytest.approx(probability)


def test_engines_decide_alone_and_give_the_weightiest_reason_first():
    decision = Decider(Engines.from_toml('combine = "model"')).decide(STRUCTURED)
    assert (decision.probability, decision.model, decision.risk) == (None, None, 59)
    assert decision.reasons == [
        "The amount is large beside a declared income of INR 50,000 a month.",
        "INR 990,000 in cash is out of line with the declared income.",
        "The amount stays just under the reporting threshold of INR 1,000,000.",
    ]


def test_a_flag_that_no_field_explains_says_so():
    flagged, approved = (Decider(Engines.load(), model(p)).decide({}) for p in (0.5, 0.001))
    assert flagged.reasons[0].startswith("The model gives a probability of 50%")
    assert approved.reasons == ["Nothing unusual was found."]


def test_an_account_s_first_payment_is_judged_though_it_has_no_past():
    engines = Engines.load()
    record = {"time": "2026-03-02T11:00:00Z", "account": "new", "counterparty": "shop"}
    record |= {"amount": 150_000, "device_age_hours": 1, "otp_failures": 3}
    decision = Decider(engines).decide(record, History(engines.roles).observe(record))
    assert (decision.risk, decision.decided_by) == (27 + 26 + 14, "unauthorised")


def test_a_payment_that_nothing_can_judge_says_so():
    decision = Decider(Engines.load()).decide({})
    assert (decision.risk, decision.decided_by) == (0, None)
    assert decision.reasons[0].startswith("Nothing was checked")


def test_missing_lists_the_fields_that_a_caller_could_send():
    decision = Decider(Engines.load(), model(0.5)).decide(STRUCTURED)
    absent = {f.name for f in SCHEMA.features if f.source == "column"} - STRUCTURED.keys()
    assert set(decision.missing) == absent | {"time", "account", "counterparty"}


@pytest.mark.parametrize("with_model", [model(0.5), None])
def test_an_absent_party_is_listed_but_not_one_in_other_letter_case(with_model):
    record = {"time": 0, "ACCOUNT": "a", "counterparty": None}
    missing = Decider(Engines.load(), with_model).decide(record).missing
    assert {"time", "account", "counterparty"} & set(missing) == {"counterparty"}


def test_beside_a_model_the_fields_of_engines_that_abstain_are_not_missing(card):
    decision = Decider(Engines.load(), card).decide({"x": 1, "z": 0, "visits": 2, "owner": True})
    assert decision.missing == ["amount", "channel"]
    assert "otp_failures" in decision.engines["unauthorised"].missing
    assert "otp_failures" in Decider(Engines.load()).decide({"x": 1}).missing


def test_true_is_a_number_only_in_a_column_that_was_trained_from_it(card):
    decider = Decider(Engines.load(), card)
    assert decider.decide({"owner": True, "channel": True, "unknown": True}).probability > 0
    assert decider.decide({"owner": True}) == decider.decide({"owner": 1})
    for name in ("VISITS", "otp_failures"):
        with pytest.raises(RingfenceError, match=f"'{name}' must be a number"):
            decider.decide({name: True})


def test_a_card_s_points_and_reason_codes_are_those_of_the_file(card):
    rows, decider = applicants(200, seed=1), Decider(Engines.load(), card)
    scores = [decider.decide(row).model.scorecard for row in rows.to_dicts()]
    found = [(s.points, " ".join(reason.code for reason in s.reason_codes)) for s in scores]
    assert found == card.score_table(rows).select("points", "reason_codes").rows()
    assert len(set(found)) > 20


def test_live_decisions_match_the_file_and_replay_exactly_from_json():
    decider, history = Decider(Engines.load(), model(0.01)), History(ROLES)
    probabilities = []
    for record in PAYMENTS.iter_rows(named=True):
        values = history.observe(record)
        decision = decider.decide(record, values)
        probabilities.append(decision.probability)
        stored, named = json.loads(msgspec.json.encode([record, to_named(values)]))
        assert decider.decide(stored, from_named(named)) == decision
        assert record["account"].lower() not in msgspec.json.encode(decision).decode().lower()
    assert len(set(probabilities)) == 2
    assert probabilities == decider.model.predict_proba(PAYMENTS)[:, 1].tolist()
