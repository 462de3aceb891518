"""Honest customers who show the same signs as fraudsters."""

import numpy as np

from ringfence.data.simulator.frauds import (
    ASSETS,
    RESALEABLE,
    buy,
    deposit_cash,
    transfer_to_stranger,
)
from ringfence.data.simulator.world import (
    BUSINESS,
    DISPUTER,
    HOUR,
    MINUTE,
    NEW_SHOP,
    NEWCOMER,
    TRANSFER,
    Episodes,
    World,
)


def traveller(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(4, 14), gap=7 * HOUR)
    buy(world, run, 1.8, "dining", "travel", "clothing")
    country = run.abroad()
    run.set(country=country)
    run.set(run.chance(0.7), ip_country=country)
    return run


def shopping_spree(world: World, n: int) -> Episodes:
    """A sale opens, sometimes at midnight."""
    run = world.episodes(n, length=(3, 7), gap=12 * MINUTE, at_night=0.1)
    buy(world, run, 2)
    return run


def big_purchase(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 1), gap=HOUR)
    buy(world, run, 18, *RESALEABLE, "travel")
    return run


def new_phone(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(2, 6), gap=10 * HOUR)
    run.set(device_age_hours=run.hours_since(2))
    run.set(run.chance(0.6), hours_since_sim_change=run.hours_since(8))
    run.set(run.chance(0.3), hours_since_password_reset=run.hours_since(2))
    return run


def forgotten_password(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 2), gap=HOUR)
    run.set(login_failures=run.shared(run.rng.poisson(3.5, len(run))))
    run.set(hours_since_password_reset=run.hours_since(0.5))
    return run


def poor_signal(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 2), gap=HOUR)
    run.set(otp_failures=run.rng.poisson(1.5, len(run)), otp_seconds=run.around(80, 0.5))
    return run


def new_landlord(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 1), gap=HOUR)
    transfer_to_stranger(world, run, 30)
    return run


def cash_business(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(3, 8), gap=48 * HOUR, who=BUSINESS)
    income = world.facts["monthly_income"][run.columns["account"]]
    deposit_cash(run, run.around(income / 8, 0.6))
    return run


def wedding_gifts(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 2), gap=24 * HOUR)
    deposit_cash(run, run.around(90_000, 0.6))
    return run


def payroll(world: World, n: int) -> Episodes:
    """A firm pays its takings in, and at once out again to its staff."""
    run = world.episodes(n, length=(6, 16), gap=20 * MINUTE, who=BUSINESS)
    transfer_to_stranger(world, run, 12)
    wages = np.bincount(run.episode, run.columns["amount"] * (run.step > 0))[run.episode]
    deposit_cash(run, wages * run.around(1.1, 0.1), run.step == 0)
    return run


def home_purchase(world: World, n: int) -> Episodes:
    """Savings buy property or gold. Now and then a relative has just sent them."""
    run = world.episodes(n, length=(1, 1), gap=HOUR)
    run.set(
        channel=TRANSFER,
        counterparty=world.shops(len(run), *ASSETS),
        amount=run.around(500_000, 0.8),
    )
    helped = run.chance(0.15) & (run.episode % 2 == 1)
    gift = np.roll(helped, -1)
    buyer, price, moment = (np.roll(run.columns[c], -1) for c in ("account", "amount", "time"))
    run.set(gift, account=world.neighbours(buyer), counterparty=buyer, amount=price)
    run.set(gift, time=moment - run.around(48 * HOUR, 1))
    return run


def new_customer(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 4), gap=30 * HOUR, who=NEWCOMER)
    buy(world, run, 5)
    return run


def new_shop(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 2), gap=40 * HOUR)
    buy(world, run, 3)
    run.set(counterparty=run.shared(world.shops(len(run), kind=NEW_SHOP)))
    run.set(run.chance(0.2), amount=np.ceil(run.columns["amount"] / 1000) * 1000)
    return run


def unlucky_shopper(world: World, n: int) -> Episodes:
    """Someone with many disputes, who this time wants the goods."""
    run = world.episodes(n, length=(1, 2), gap=60 * HOUR, who=DISPUTER)
    buy(world, run, 3)
    return run


def tight_month(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(3, 7), gap=20 * HOUR)
    buy(world, run, 2.5)
    run.set(credit_used=run.shared(run.rng.normal(0.86, 0.06, len(run))) + 0.015 * run.step)
    return run
