import json
import math

import msgspec
import numpy as np
import pytest

from ringfence.data.history import History, from_named, to_named
from ringfence.data.inference import infer_schema
from ringfence.data.simulator import ROLES, simulate
from ringfence.decide.decision import Decider
from ringfence.decide.engines import Engines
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
