"""Simulated payments at several banks: four kinds of fraud, and honest payments that look alike."""

from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import polars as pl

from ringfence.data.roles import Roles
from ringfence.data.simulator import frauds, look_alikes
from ringfence.data.simulator.world import (
    CASH_DEPOSIT,
    CATEGORIES,
    CHANNELS,
    COUNTRIES,
    DAY,
    DEVICES,
    GAP,
    HOME,
    IN_STORE,
    ONLINE,
    TRANSFER,
    Columns,
    Episodes,
    World,
)
from ringfence.errors import RingfenceError

ROLES = Roles(
    label="is_fraud",
    id="payment_id",
    time="time",
    amount="amount",
    account="account",
    counterparty="counterparty",
    ignore=("bank", "scenario"),
    label_delay=7 * DAY,
)

Scenario = Callable[[World, int], Episodes]

# Each scenario with its payments in every 10,000.
_FRAUDS: dict[str, dict[Scenario, int]] = {
    "card": {frauds.card_testing: 20, frauds.card_not_present: 25, frauds.cloned_card: 15},
    "laundering": {
        frauds.placement: 8,
        frauds.front_business: 2,
        frauds.structuring: 12,
        frauds.layering: 15,
        frauds.integration: 8,
    },
    "unauthorised": {
        frauds.sim_swap: 15,
        frauds.otp_interception: 15,
        frauds.stolen_credentials: 15,
    },
    "fake": {
        frauds.synthetic_identity: 12,
        frauds.ghost_merchant: 14,
        frauds.chargeback_abuse: 10,
        frauds.bust_out: 14,
    },
}
_LOOK_ALIKES: dict[str, dict[Scenario, int]] = {
    "card": {look_alikes.traveller: 60, look_alikes.shopping_spree: 40},
    "laundering": {
        look_alikes.cash_business: 35,
        look_alikes.payroll: 35,
        look_alikes.wedding_gifts: 8,
        look_alikes.home_purchase: 8,
    },
    "unauthorised": {
        look_alikes.new_phone: 40,
        look_alikes.forgotten_password: 20,
        look_alikes.poor_signal: 20,
        look_alikes.new_landlord: 20,
    },
    "fake": {
        look_alikes.big_purchase: 25,
        look_alikes.new_customer: 25,
        look_alikes.new_shop: 25,
        look_alikes.unlucky_shopper: 10,
        look_alikes.tight_month: 25,
    },
}

# The values of the `scenario` column, by the kind of fraud that they are or resemble.
FRAUDS = {kind: [s.__name__ for s in shares] for kind, shares in _FRAUDS.items()}
LOOK_ALIKES = {kind: [s.__name__ for s in shares] for kind, shares in _LOOK_ALIKES.items()}

_SHARES = {s: n for kind in (*_FRAUDS.values(), *_LOOK_ALIKES.values()) for s, n in kind.items()}
_SCENARIOS = ("ordinary", *(scenario.__name__ for scenario in _SHARES))
_QUIET_SHARE = 0.03  # of episodes show no sign at all, so some frauds cannot be found
_LOST_SHARE = 0.01  # of the cells that come from a bank's other systems
_DEFAULT_END = datetime(2026, 1, 1, tzinfo=UTC)


def simulate(
    *,
    n_banks: int = 10,
    n_payments: int = 200_000,
    days: int = 60,
    seed: int = 0,
    end: datetime | None = None,
) -> pl.DataFrame:
    """Payments of the `days` before `end`, sorted by time. About 2% are frauds.

    The first bank is the largest, and twelve times the size of the last.
    """
    if n_banks < 1 or days < 1 or n_payments < 500:
        raise RingfenceError(
            "A simulation needs at least 1 bank, 1 day and 500 payments, "
            f"but got {n_banks}, {days} and {n_payments}."
        )
    end = end or _DEFAULT_END
    start = int(end.replace(tzinfo=end.tzinfo or UTC).timestamp()) - days * DAY
    n_accounts = round(n_payments / (0.6 * days))
    world = World(n_banks=n_banks, n_accounts=n_accounts, days=days, start=start, seed=seed)
    parts = [_play(world, s, n_payments * share // 10_000) for s, share in _SHARES.items()]
    parts.append(world.ordinary(n_payments - sum(len(part["time"]) for part in parts)))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.argsort(columns["time"], kind="stable")
    return _frame(world, {name: values[order] for name, values in columns.items()})


def _play(world: World, scenario: Scenario, n_payments: int) -> Columns:
    run = scenario(world, n_payments)
    everyday = world.payments(run.columns["account"], run.columns["time"])
    run.set(run.chance(_QUIET_SHARE), **everyday)
    run.set(scenario=_SCENARIOS.index(scenario.__name__))
    inside = (run.columns["time"] >= 0) & (run.columns["time"] < world.days * DAY)
    return {name: values[inside] for name, values in run.columns.items()}


def _frame(world: World, columns: Columns) -> pl.DataFrame:
    accounts, channel = columns["account"], columns["channel"]
    shop = columns["counterparty"] - world.n_accounts
    at_shop, elapsed_days = shop >= 0, columns["time"] / DAY
    shop = np.maximum(shop, 0)
    remote = (channel == ONLINE) | (channel == TRANSFER)
    by_card = (channel == ONLINE) | (channel == IN_STORE)
    parties = [f"A{n:07d}" for n in range(world.n_accounts)]
    parties += [f"M{n:06d}" for n in range(len(world.category))]
    scenario = _named(_SCENARIOS, columns["scenario"])

    def known(values: np.ndarray, where: np.ndarray | bool = True, digits: int = 0) -> pl.Series:
        kept = where & (world.rng.random(len(values)) >= _LOST_SHARE)
        return pl.Series(np.where(kept, np.round(values, digits), np.nan), nan_to_null=True)

    session = ("device_age_hours", "hours_since_sim_change", "hours_since_password_reset")
    return pl.DataFrame(
        {
            "payment_id": "P" + pl.int_range(len(shop), eager=True).cast(pl.String).str.zfill(8),
            "bank": _named(
                [f"bank-{n + 1:02d}" for n in range(world.n_banks)], world.bank[accounts]
            ),
            "time": pl.Series((world.start + columns["time"]).astype(np.int64) * 1_000_000).cast(
                pl.Datetime("us", "UTC")
            ),
            "account": _named(parties, accounts),
            "counterparty": _named(parties, columns["counterparty"]),
            "amount": np.maximum(1, np.round(columns["amount"], 2)),
            "channel": _named(CHANNELS, channel),
            "category": _named(CATEGORIES, np.where(at_shop, world.category[shop], GAP)),
            "country": _named(COUNTRIES, np.where(by_card, columns["country"], HOME)),
            "ip_country": _named(COUNTRIES, np.where(remote, columns["ip_country"], GAP)),
            "device": _named(DEVICES, np.where(remote, columns["device"], len(DEVICES) - 1)),
            **{name: known(columns[name], remote, 1) for name in session},
            "otp_failures": known(columns["otp_failures"], remote),
            "otp_seconds": known(columns["otp_seconds"], remote, 1),
            "login_failures": known(columns["login_failures"], remote),
            "account_age_days": known(world.age[accounts] + elapsed_days),
            **{name: known(values[accounts]) for name, values in world.facts.items()},
            "credit_used": known(columns["credit_used"], channel != CASH_DEPOSIT, 2),
            "merchant_age_days": known(world.shop_age[shop] + elapsed_days, at_shop),
            "merchant_refund_share": known(world.refund_share[shop], at_shop, 3),
            "is_fraud": scenario.is_in([s for kind in FRAUDS.values() for s in kind]).cast(pl.Int8),
            "scenario": scenario,
        }
    )


def _named(names: tuple[str, ...] | list[str], codes: np.ndarray) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(codes % (len(names) + 1))
