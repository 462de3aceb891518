"""History features against a slow, obvious twin, and the promises that privacy rests on."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from payment_streams import DAY, HOUR, ROLES, replay, stream

from ringfence.data.history import NAMES, History, batch, history_features, history_values
from ringfence.data.history.features import DEFINITIONS
from ringfence.data.history.kernels import DEPTH
from ringfence.data.roles import Roles

OWN = np.array([definition.source == "account" for definition in DEFINITIONS])
seeds = st.integers(0, 2**32)
quick = settings(max_examples=15, deadline=None)


def ratio(value, base):
    return value / base if base else math.nan


def by_brute_force(row, earlier, delay):
    now, amount, payer, payee = row["time"], row["amount"], row["from"], row["to"]

    def rows(days=math.inf, until=now, **wanted):
        inside = (r for r in earlier if until - days * DAY < r["time"] <= until)
        return [r for r in inside if all(r[key.strip("_")] == v for key, v in wanted.items())]

    def amounts(days=math.inf, **wanted):
        return [r["amount"] for r in rows(days, **wanted)]

    def fraud_rate(days):
        known = rows(days, now - delay, to=payee)
        return ratio(sum(r["fraud"] == 1 for r in known), len(known))

    paid, week = amounts(from_=payer), amounts(7, from_=payer)
    usual = math.prod(a ** (1 / len(paid)) for a in paid) if paid else math.nan
    older = amounts(until=now - 14 * DAY, from_=payer)
    onward, inward = rows(7, from_=payee), rows(7, to=payer)
    direct = any(r["to"] == payer for r in onward)
    indirect = any(a["to"] == b["from"] and a["time"] <= b["time"] for a in onward for b in inward)
    frauds = [r["time"] for r in rows(30, now - delay, to=payee, fraud=1)]
    return [
        *(len(rows(days, from_=payer)) for days in (1 / 24, 1, 7, 30, math.inf)),
        min(((now - r["time"]) / HOUR for r in rows(from_=payer)), default=math.nan),
        sum(amounts(1, from_=payer)),
        sum(week),
        min(paid, default=math.nan),
        amount / usual,
        ratio(amount * len(older), sum(older)),
        amount / max(paid, default=math.nan),
        max(week, default=math.nan) / usual,
        sum(abs(a - amount) <= 0.15 * amount for a in week),
        len(rows(from_=payer, to=payee)),
        len({r["to"] for r in rows(7, from_=payer)}),
        len(rows(30, to=payer)),
        len({r["from"] for r in inward}),
        min(amounts(to=payer), default=math.nan),
        ratio(amount, sum(amounts(3, to=payer))),
        0 if payer == payee else 2 if direct else 3 if indirect else 0,
        len(rows(1, to=payee)),
        len(rows(30, to=payee)),
        len({r["from"] for r in rows(7, to=payee)}),
        fraud_rate(7),
        fraud_rate(30),
        (now - min(frauds, default=math.nan)) / DAY,
        sum(r["time"] > max(frauds) for r in rows(until=now - delay, to=payee))
        if frauds
        else math.nan,
    ]


@pytest.mark.parametrize("delay", [0.0, 2 * DAY])
def test_every_feature_agrees_with_brute_force(delay):
    frame = stream(0, n=300)
    rows = frame.to_dicts()
    expected = np.array([by_brute_force(row, rows[:i], delay) for i, row in enumerate(rows)]).T
    values = history_values(frame, Roles(**ROLES, label_delay=delay))
    for name, actual, wanted in zip(NAMES, values, expected, strict=True):
        assert np.nanstd(wanted) > 0, name
        assert_allclose(actual, wanted, rtol=1e-6, err_msg=name)


@quick
@given(seed=seeds, n_parties=st.sampled_from([2, 12]), delay=st.sampled_from([0, 2 * DAY]))
def test_live_values_equal_those_of_the_table_bit_for_bit(seed, n_parties, delay):
    frame = stream(seed, n=600, n_parties=n_parties, gaps=0.05)
    roles = Roles(**ROLES, label_delay=delay)
    expected = history_values(frame, roles)[:, 200:]
    assert replay(History(roles, frame[:200]), frame[200:]).tobytes() == expected.tobytes()
    assert history_values(frame[200:], roles, frame[:200]).tobytes() == expected.tobytes()


@quick
@given(seed=seeds, n_parties=st.sampled_from([2, 12]))
def test_no_other_account_can_change_an_account_feature(seed, n_parties):
    frame = stream(seed, n=500, n_parties=n_parties, gaps=0.05).sample(
        fraction=1, shuffle=True, seed=0
    )
    own = frame["from"].eq_missing("p0")
    among_others = history_values(frame, Roles(**ROLES))[:, own.to_numpy()]
    alone = history_values(frame.filter(own), Roles(**ROLES))
    assert among_others[OWN].tobytes() == alone[OWN].tobytes()


def test_every_network_feature_does_depend_on_other_accounts():
    frame = stream(1, n=600)
    own = frame["from"] == "p0"
    among_others = history_values(frame, Roles(**ROLES))[:, own.to_numpy()]
    alone = history_values(frame.filter(own), Roles(**ROLES))
    same = np.isclose(among_others, alone, equal_nan=True).all(axis=1)
    assert_array_equal(same, OWN)


@quick
@given(seed=seeds, cut=st.integers(1, 199))
def test_nothing_looks_ahead_or_at_its_own_label(seed, cut):
    frame = stream(seed, n=200)
    flipped = pl.when(pl.int_range(cut) == cut - 1).then(1 - pl.col("fraud").fill_null(0))
    shorter = frame[:cut].with_columns(fraud=flipped.otherwise("fraud"))
    roles = Roles(**ROLES)
    assert_array_equal(history_values(shorter, roles), history_values(frame, roles)[:, :cut])


def test_rows_may_come_in_any_order_and_any_number_of_blocks(monkeypatch):
    frame = stream(2, n=400).unique("time", maintain_order=True)
    expected = history_values(frame, Roles(**ROLES))
    order = np.random.default_rng(0).permutation(frame.height)
    monkeypatch.setattr(batch, "_BLOCK_ROWS", 50)
    assert_array_equal(history_values(frame[order], Roles(**ROLES)), expected[:, order])


def test_a_busy_merchants_fraud_rate_outlives_its_log():
    n = 20_000  # one payment in five minutes, of which one in a hundred is a fraud
    frame = stream(0, n=n).with_columns(
        time=pl.int_range(n) * 300.0, to=pl.lit("shop"), fraud=pl.int_range(n) % 100 == 0
    )
    roles = Roles(**ROLES, label_delay=7 * DAY)
    last = dict(zip(NAMES, history_values(frame, roles)[:, -1], strict=True))
    assert last["counterparty's payments in the last day"] == DEPTH
    assert last["counterparty's known fraud rate over 30 days"] == pytest.approx(0.01, rel=0.03)


@pytest.mark.parametrize("absent", ["amount", "account", "counterparty", "label"])
def test_exactly_the_features_that_the_roles_allow_have_values(absent):
    roles, frame = Roles(**(ROLES | {absent: None})), stream(3, n=300)
    values = history_values(frame, roles)
    filled = [name for name, row in zip(NAMES, values, strict=True) if not np.isnan(row).all()]
    assert filled == [feature.name for feature in history_features(roles)]
    assert 0 < len(filled) < len(NAMES)
    assert_array_equal(replay(History(roles), frame), values)


def test_an_empty_table_has_no_values_and_is_no_history():
    frame, roles = stream(4, n=20), Roles(**ROLES)
    assert history_values(frame[:0], roles).shape == (len(NAMES), 0)
    assert_array_equal(history_values(frame, roles, frame[:0]), history_values(frame, roles))
    assert History(roles, frame[:0]).to_bytes() == History(roles).to_bytes()
