from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from ringfence.data.simulator import FRAUDS, LOOK_ALIKES, ROLES, simulate
from ringfence.errors import RingfenceError


@pytest.fixture(scope="module")
def payments():
    return simulate(n_payments=50_000, seed=1)


def test_the_seed_decides_the_payments(payments):
    assert payments.equals(simulate(n_payments=50_000, seed=1))
    assert not payments.equals(simulate(n_payments=50_000, seed=2))


@pytest.mark.parametrize(("n_banks", "n_payments", "days"), [(1, 500, 1), (30, 777, 400)])
def test_size_and_period_are_as_asked(n_banks, n_payments, days):
    end = datetime(2027, 3, 4, 15, 30, tzinfo=UTC)
    frame = simulate(n_banks=n_banks, n_payments=n_payments, days=days, end=end)
    assert frame.height == frame["payment_id"].n_unique() == n_payments
    assert frame["time"].is_sorted()
    assert end - timedelta(days=days) <= frame["time"].min() < frame["time"].max() < end


def test_roles_name_columns_without_gaps(payments):
    named = [ROLES.label, ROLES.id, ROLES.time, ROLES.amount, ROLES.account, ROLES.counterparty]
    assert payments.select(*named, *ROLES.ignore).drop_nulls().height == payments.height


def test_an_account_stays_at_one_bank(payments):
    assert payments.group_by("account").agg(pl.col("bank").n_unique())["bank"].max() == 1


def test_banks_differ_in_size(payments):
    sizes = payments["bank"].value_counts()["count"]
    assert len(sizes) == 10
    assert sizes.max() > 5 * sizes.min()


@pytest.mark.parametrize("kind", sorted(FRAUDS))
def test_every_pattern_occurs_and_look_alikes_outnumber_frauds(payments, kind):
    frauds = payments.filter(pl.col("scenario").is_in(FRAUDS[kind]))
    honest = payments.filter(pl.col("scenario").is_in(LOOK_ALIKES[kind]))
    assert set(frauds["scenario"]) == set(FRAUDS[kind])
    assert set(honest["scenario"]) == set(LOOK_ALIKES[kind])
    assert (frauds["is_fraud"].min(), honest["is_fraud"].max()) == (1, 0)
    assert honest.height >= frauds.height


def test_customers_sleep_at_night_whenever_the_period_ends():
    frame = simulate(n_payments=5_000, end=datetime(2027, 3, 4, 15, 30, tzinfo=UTC))
    hours = frame["time"].dt.convert_time_zone("Asia/Kolkata").dt.hour()
    assert hours.is_between(0, 4).mean() < 0.06


def test_too_few_payments_are_refused():
    with pytest.raises(RingfenceError, match="at least"):
        simulate(n_payments=10)
