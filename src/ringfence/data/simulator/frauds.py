"""How each fraud goes. No sign is shown by every episode, and each is shown by honest ones too."""

import numpy as np

from ringfence.data.simulator.world import (
    BUSINESS,
    CASH_DEPOSIT,
    DISPUTER,
    GHOST,
    HOUR,
    IN_STORE,
    MINUTE,
    ONLINE,
    PERSON,
    REPORTING_THRESHOLD,
    SYNTHETIC,
    TRANSFER,
    Episodes,
    World,
)

RESALEABLE = ("electronics", "gift_cards", "jewellery")
ASSETS = ("property", "jewellery", "crypto")


def buy(world: World, run: Episodes, times_usual: float, *categories: str) -> None:
    """Turn the payments into purchases of about `times_usual` the account's usual amount."""
    run.set(
        channel=np.where(run.chance(0.6), ONLINE, IN_STORE),
        counterparty=world.shops(len(run), *categories),
        amount=run.around(world.spend[run.columns["account"]] * times_usual, 0.5),
    )


def transfer_to_stranger(world: World, run: Episodes, times_usual: float) -> None:
    accounts = run.columns["account"]
    run.set(
        channel=TRANSFER,
        counterparty=world.neighbours(accounts),
        amount=run.around(world.spend[accounts] * times_usual, 0.6),
    )


def deposit_cash(run: Episodes, amounts: np.ndarray, where: np.ndarray | bool = True) -> None:
    run.set(where, channel=CASH_DEPOSIT, counterparty=run.columns["account"], amount=amounts)


def _from_elsewhere(run: Episodes, *, new_device: float, foreign_ip: float) -> None:
    run.set(run.chance(new_device), device_age_hours=run.hours_since(0.5))
    run.set(run.chance(foreign_ip), ip_country=run.abroad())


def card_testing(world: World, n: int) -> Episodes:
    """A script tries a stolen number with small sums, and then spends."""
    run = world.episodes(n, length=(6, 16), gap=0.7 * MINUTE, at_night=0.5)
    buy(world, run, 10)
    run.set(channel=ONLINE)
    run.set(run.step < 4, amount=run.around(40, 0.7))
    run.set(run.chance(0.8), country=run.abroad())
    _from_elsewhere(run, new_device=0.97, foreign_ip=0.8)
    return run


def card_not_present(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(2, 7), gap=5 * MINUTE, at_night=0.5)
    buy(world, run, 16, *RESALEABLE, "travel")
    run.set(channel=ONLINE)
    run.set(run.chance(0.7), country=run.abroad())
    _from_elsewhere(run, new_device=0.95, foreign_ip=0.75)
    return run


def cloned_card(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(3, 8), gap=7 * MINUTE, at_night=0.5)
    buy(world, run, 14, *RESALEABLE, "fuel")
    run.set(channel=IN_STORE)
    run.set(run.chance(0.9), country=run.abroad())
    return run


def placement(world: World, n: int) -> Episodes:
    """Cash far beyond the income that the customer declared."""
    run = world.episodes(n, length=(1, 4), gap=14 * HOUR)
    deposit_cash(run, run.around(500_000, 0.6))
    return run


def front_business(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(2, 4), gap=20 * HOUR, who=BUSINESS)
    deposit_cash(run, run.around(900_000, 0.5))
    return run


def structuring(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(3, 7), gap=10 * HOUR)
    deposit_cash(run, REPORTING_THRESHOLD * (1 - run.rng.beta(1.2, 14, len(run))))
    return run


def relay(world: World, run: Episodes, median: float) -> np.ndarray:
    """Pay a sum in, and hand it from account to account. Return where each run ends."""
    payers = run.columns["account"]
    payers = np.where(run.step < 2, payers, world.neighbours(payers))
    last = np.append(run.step[1:] == 0, True)
    kept = run.shared(run.rng.uniform(0.88, 0.995, len(run))) ** run.step
    run.set(account=payers, channel=TRANSFER, amount=run.shared(run.around(median, 0.6)) * kept)
    run.set(counterparty=np.where(last, world.neighbours(payers), np.roll(payers, -1)))
    deposit_cash(run, run.columns["amount"], run.step == 0)
    return last


def layering(world: World, n: int) -> Episodes:
    """Money hops through mules, and half of the time comes back to where it began."""
    run = world.episodes(n, length=(4, 6), gap=5 * HOUR)
    last = relay(world, run, 600_000)
    run.set(last & run.chance(0.5), counterparty=run.shared(run.columns["account"]))
    return run


def integration(world: World, n: int) -> Episodes:
    """Money that has just arrived buys something that can be sold again."""
    run = world.episodes(n, length=(2, 3), gap=12 * HOUR)
    last = relay(world, run, 900_000)
    run.set(last, counterparty=world.shops(len(run), *ASSETS))
    return run


def _takeover(world: World, n: int, *, new_device: float) -> Episodes:
    run = world.episodes(n, length=(1, 4), gap=8 * MINUTE, at_night=0.35)
    transfer_to_stranger(world, run, 40)
    _from_elsewhere(run, new_device=new_device, foreign_ip=0.3)
    return run


def sim_swap(world: World, n: int) -> Episodes:
    run = _takeover(world, n, new_device=0.95)
    run.set(hours_since_sim_change=run.hours_since(6))
    run.set(run.chance(0.6), hours_since_password_reset=run.hours_since(1))
    return run


def otp_interception(world: World, n: int) -> Episodes:
    """A caller talks the code out of the customer, which is slow, or malware reads it at once."""
    run = _takeover(world, n, new_device=0.7)
    run.set(otp_failures=run.rng.poisson(1.8, len(run)))
    run.set(otp_seconds=run.around(np.where(run.chance(0.6), 110, 2), 0.4))
    return run


def stolen_credentials(world: World, n: int) -> Episodes:
    run = _takeover(world, n, new_device=0.95)
    run.set(login_failures=run.shared(run.rng.poisson(4, len(run))))
    run.set(run.chance(0.7), hours_since_password_reset=run.hours_since(1))
    return run


def synthetic_identity(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 4), gap=30 * HOUR, who=SYNTHETIC)
    buy(world, run, 25, *RESALEABLE)
    return run


def ghost_merchant(world: World, n: int) -> Episodes:
    """A shop that sells nothing bills round sums."""
    run = world.episodes(n, length=(1, 3), gap=20 * HOUR)
    buy(world, run, 25)
    run.set(counterparty=run.shared(world.shops(len(run), kind=GHOST)))
    run.set(run.chance(0.7), amount=np.ceil(run.columns["amount"] / 1000) * 1000)
    return run


def chargeback_abuse(world: World, n: int) -> Episodes:
    run = world.episodes(n, length=(1, 2), gap=60 * HOUR, who=DISPUTER)
    buy(world, run, 20, *RESALEABLE, "clothing")
    run.set(channel=ONLINE)
    return run


def bust_out(world: World, n: int) -> Episodes:
    """A customer in good standing runs the credit line to its end within a day or two."""
    run = world.episodes(n, length=(3, 8), gap=4 * HOUR, who=PERSON)
    buy(world, run, 28, *RESALEABLE)
    run.set(credit_used=run.shared(run.rng.normal(0.9, 0.06, len(run))) + 0.03 * run.step)
    return run
