import math
import re
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.data.history import History, from_named, history_values
from ringfence.data.simulator import FRAUDS, simulate
from ringfence.decide.engines import Engines, FactorScore, weighted_risk
from ringfence.decide.factors import FACTORS
from ringfence.decide.facts import FIELDS, FROM_HISTORY, Facts
from ringfence.decide.rules import Rules
from ringfence.errors import RingfenceError

ENGINES = Engines.load()
WORDS = {"channel", "category", "country", "ip_country"}
EVERYDAY = {
    "time": "2026-03-02T12:00:00+05:30",
    "amount": 950.0,
    "channel": "online",
    "category": "groceries",
    "country": "IN",
    "ip_country": "in",
    "device_age_hours": 4000,
    "hours_since_sim_change": 9000,
    "hours_since_password_reset": 2000,
    "otp_failures": 0,
    "otp_seconds": 20,
    "login_failures": 0,
    "account_age_days": 2000,
    "monthly_income": 60_000,
    "identity_mismatches": 0,
    "accounts_on_phone": 1,
    "disputes_last_year": 0,
    "credit_used": 0.3,
    "merchant_age_days": 1500,
    "merchant_refund_share": 0.01,
    "payments_in_hour": 0,
    "hours_since_payment": 30,
    "times_usual": 1,
    "similar_amounts": 0,
    "payments_to_payee": 5,
    "cycle_length": 0,
}
CASH, COSTLY = {"channel": "cash_deposit"}, {"amount": 30_500, "times_usual": 30}
TAKEOVER = COSTLY | {"channel": "transfer", "payments_to_payee": 0, "device_age_hours": 1}


def assess(changes, engines=ENGINES):
    facts = EVERYDAY | changes
    named = {name: facts.pop(fact) for fact, name in FROM_HISTORY.items() if fact in facts}
    return engines.assess(facts, from_named(named))


def scores(result):
    return {factor.name: factor.score for factor in result.factors}


def test_the_papers_worked_example_comes_to_73():
    printed = {
        "amount": 100,
        "off_hours": 85,
        "velocity": 93,
        "geography": 5,
        "device": 75,
        "foreign_ip": 70,
    }
    weights = ENGINES.settings.engines["card"].weights
    assert weighted_risk([FactorScore(n, s, weights[n], None) for n, s in printed.items()]) == 73


@given(st.lists(st.integers(0, 100), min_size=6, max_size=6))
@settings(max_examples=300)
def test_the_weighted_sum_rounds_as_exact_arithmetic_does(factor_scores):
    pairs = list(zip(factor_scores, ENGINES.settings.engines["card"].weights.values(), strict=True))
    exact = sum(score * Fraction(str(weight)) for score, weight in pairs)
    risk = weighted_risk([FactorScore("", score, weight, None) for score, weight in pairs])
    assert risk == math.floor(exact + Fraction(1, 2))


def test_an_everyday_payment_shows_no_sign():
    assert {name: result.risk for name, result in assess({}).items()} == dict.fromkeys(FRAUDS, 0)


@pytest.mark.parametrize(
    ("engine", "factor", "changes"),
    [
        ("card", "velocity", COSTLY | {"payments_in_hour": 28, "hours_since_payment": 0.01}),
        ("card", "geography", COSTLY | {"country": "BR"}),
        ("card", "off_hours", COSTLY | {"time": "2026-03-01T21:30:00Z", "ip_country": "RU"}),
        ("laundering", "placement", CASH | {"amount": 500_000}),
        ("laundering", "structuring", {"amount": 999_999, "similar_amounts": 3}),
        ("laundering", "layering", {"amount": 500_000, "passed_on": 0.95}),
        ("laundering", "integration", {"amount": 5e5, "passed_on": 0.95, "category": "Property"}),
        ("unauthorised", "sim_swap", TAKEOVER | {"hours_since_sim_change": 3}),
        ("unauthorised", "otp_interception", TAKEOVER | {"otp_seconds": 1}),
        ("unauthorised", "stolen_credentials", TAKEOVER | {"login_failures": 5}),
        ("fake", "synthetic_identity", COSTLY | {"account_age_days": 9, "identity_mismatches": 3}),
        ("fake", "ghost_merchant", COSTLY | {"merchant_age_days": 9, "merchant_refund_share": 0.2}),
        ("fake", "chargeback_abuse", COSTLY | {"disputes_last_year": 8}),
        ("fake", "bust_out", COSTLY | {"credit_used": 0.98, "category": "gift_cards"}),
    ],
)
def test_each_pattern_is_flagged_and_explained(engine, factor, changes):
    result = assess(changes)[engine]
    assert result.action != "approve"
    assert [(f.score, bool(f.reason)) for f in result.factors if f.name == factor] == [(100, True)]


def test_an_amount_that_is_reported_is_not_structuring():
    assert scores(assess({"amount": 1_000_000})["laundering"])["structuring"] == 0


@pytest.mark.parametrize(
    ("time", "score"),
    [
        ("2026-01-15T22:30:00Z", 0),
        ("2026-07-15T22:30:00Z", 100),  # 23:30 in summer time
        ("2026-01-15T04:59:59Z", 100),
        ("2026-01-15T05:00:00Z", 0),
    ],
)
def test_off_hours_follow_the_time_zone_and_may_span_midnight(time, score):
    engines = Engines.from_toml('time_zone = "Europe/London"\noff_hours = [23, 5]')
    assert scores(assess({"time": time}, engines)["card"])["off_hours"] == score


def test_an_engine_abstains_without_most_of_its_inputs_and_says_so():
    bare = {"time": EVERYDAY["time"], "account": "a", "counterparty": "b", "amount": 10}
    history = History(ENGINES.roles)
    history.observe(bare)
    results = ENGINES.assess(bare, history.observe(bare))
    assert results["card"].risk is not None
    assert results["unauthorised"].risk is None
    assert results["unauthorised"].abstained == "It lacks 6 of its 9 inputs."
    assert "hours_since_sim_change" in results["unauthorised"].missing


def test_the_card_engine_leaves_cash_alone():
    assert "channel" in assess(CASH)["card"].abstained


@pytest.mark.parametrize("field", FIELDS)
def test_a_wrong_type_names_the_field_but_not_the_value(field):
    with pytest.raises(RingfenceError, match=f"'{field}'") as error:
        ENGINES.assess({field: {"card": "4111"}})
    assert "4111" not in str(error.value)


numbers = st.sampled_from([math.nan, -1.0, 0.0, 0.9, 1.0, 3.0, 90.0, 9e5, 3e38]) | st.floats(0, 50)
words = st.sampled_from([math.nan, "in", "cash_deposit", "jewellery", "4111111111111111"])


@settings(max_examples=300, deadline=None)
@given(st.tuples(*(words if name in WORDS else numbers for name in Facts._fields)))
def test_every_factor_is_in_range_reads_only_its_inputs_and_quotes_no_text(values):
    facts, rules = Facts(*values), Rules(ENGINES.settings)
    for name, (strength, inputs, reason) in FACTORS.items():
        declared = facts._replace(**dict.fromkeys(set(Facts._fields) - set(inputs), math.nan))
        assert 0 <= strength(facts, rules) == strength(declared, rules) <= 1, name
        if strength(facts, rules) > 0:
            assert not re.search(r"\bnan\b|4111111", reason.format(p=facts, r=rules)), name


def test_each_engine_finds_most_of_its_simulated_frauds_and_spares_honest_payments():
    payments = simulate(n_payments=20_000, seed=5)
    values = history_values(payments, ENGINES.roles).T
    results = [ENGINES.assess(*pair) for pair in zip(payments.to_dicts(), values, strict=True)]
    for kind, scenarios in FRAUDS.items():
        flagged = payments.filter([(result[kind].risk or 0) > 35 for result in results])
        caught = flagged["scenario"].is_in(scenarios).sum()
        assert caught > 0.7 * payments["scenario"].is_in(scenarios).sum(), kind
        assert (flagged["is_fraud"] == 0).sum() < 0.3 * caught, kind


def test_fields_can_be_renamed():
    engines = Engines.from_toml('fields = { disputes_last_year = "Chargebacks", account = "pan" }')
    assert scores(assess({"chargebacks": 9}, engines)["fake"])["chargeback_abuse"] == 100
    assert engines.roles.account == "pan"


def test_the_version_follows_the_settings_and_not_their_spelling():
    assert Engines.from_toml('# a comment\ncurrency = "INR"').version == ENGINES.version
    assert Engines.from_toml("limits.times_usual = [3, 9]").version != ENGINES.version
    stored = msgspec.json.encode(ENGINES.settings)
    assert (
        Engines(msgspec.json.decode(stored, type=type(ENGINES.settings))).version == ENGINES.version
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("engines.card.weights = { velocity = 0.5, amount = 0.4 }", "card engine add up to 0.9"),
        ("engines.card.weights = { velocity = 0.5, moon = 0.5 }", "'moon' is no factor"),
        ("engines.card.weights = { velocity = 1.5, amount = -0.5 }", "<= 1"),
        ("engines.card.weights = { velocity = nan }", "weights"),
        ("engines.card.wieghts = {}", "wieghts"),
        ("engines.model.weights = { velocity = 1 }", "'model' is no key"),
        ("curency = 'EUR'", "curency"),
        ("limits.speed = [1, 2]", "'speed' is no key"),
        ("limits.times_usual = [2, 2]", "times_usual"),
        ("limits.times_usual = [2, inf]", "times_usual"),
        ("fields.colour = 'c'", "'colour' is no key"),
        ("fields.amount = 'Time'", "alike"),
        ("time_zone = 'Mars/Olympus'", "time zone"),
        ("reporting_threshold = 0", "reporting_threshold"),
        ("combine = 'sum'", "combine"),
        ("currency = ", "not TOML"),
    ],
)
def test_a_faulty_file_is_refused_on_load(tmp_path, text, message):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(RingfenceError, match=rf"mine\.toml.*{message}"):
        Engines.load(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RingfenceError, match=r"Cannot read .*absent\.toml"):
        Engines.load(tmp_path / "absent.toml")
