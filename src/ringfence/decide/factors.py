"""The factors that engines weigh. Each says, from 0 to 1, how strongly a payment shows a pattern.

To add one, write a function under `@factor` and give it a weight in the engine file.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ringfence.decide.facts import Facts
from ringfence.decide.rules import Rules

Strength = Callable[[Facts, Rules], float]


class Factor(NamedTuple):
    strength: Strength
    inputs: tuple[str, ...]  # the facts that it reads
    reason: str  # may quote only those facts, as `p`, without which the strength is 0


FACTORS: dict[str, Factor] = {}


def factor(inputs: str, reason: str) -> Callable[[Strength], Strength]:
    def register(strength: Strength) -> Strength:
        FACTORS[strength.__name__] = Factor(strength, tuple(inputs.split()), reason)
        return strength

    return register


@factor(
    "payments_in_hour hours_since_payment",
    "Payments come in quick succession: {p.payments_in_hour:.0f} more in the hour before this one.",
)
def velocity(p: Facts, r: Rules) -> float:
    haste = r.minutes_since_payment(60 * p.hours_since_payment)
    return r.payments_in_hour(p.payments_in_hour) * (0.5 + 0.5 * haste)


@factor("amount times_usual", "{r.currency} {p.amount:,.0f} is unusually much for this account.")
def amount(p: Facts, r: Rules) -> float:
    return _size(p, r, r.times_usual)


@factor("country", "The card was used abroad.")
def geography(p: Facts, r: Rules) -> float:
    return r.is_abroad(p.country)


@factor("time", "The payment was made in the off-hours.")
def off_hours(p: Facts, r: Rules) -> float:
    return r.is_off_hours(p.time)


@factor(
    "device_age_hours", "The account first used this device {p.device_age_hours:.1f} hours ago."
)
def device(p: Facts, r: Rules) -> float:
    return r.device_age_hours(p.device_age_hours)


@factor("ip_country country", "The connection comes from abroad.")
def foreign_ip(p: Facts, r: Rules) -> float:
    """Travellers connect from the country that they pay in."""
    return r.is_abroad(p.ip_country) * (0.25 if p.ip_country == p.country else 1.0)


@factor(
    "amount channel monthly_income",
    "{r.currency} {p.amount:,.0f} in cash is out of line with the declared income.",
)
def placement(p: Facts, r: Rules) -> float:
    large = (p.channel in r.cash_channels) * r.large_cash(p.amount)
    return large * r.cash_months_of_income(_months_of_income(p))


@factor(
    "amount similar_amounts",
    "The amount stays just under the reporting threshold of "
    "{r.currency} {r.reporting_threshold:,.0f}.",
)
def structuring(p: Facts, r: Rules) -> float:
    share = p.amount / r.reporting_threshold
    repeated = r.similar_amounts(p.similar_amounts)
    return (share < 1) * r.share_of_threshold(share) * (0.5 + 0.5 * repeated)


@factor(
    "passed_on cycle_length",
    "The account passes on money that it has just received, or sends it back round a circle.",
)
def layering(p: Facts, r: Rules) -> float:
    return max(_passes_on(p, r), 0.5 * (p.cycle_length > 0))


@factor("category passed_on", "Money that has just arrived buys an asset that can be sold again.")
def integration(p: Facts, r: Rules) -> float:
    return (p.category in r.asset_categories) * _passes_on(p, r)


@factor(
    "amount monthly_income",
    "The amount is large beside a declared income of {r.currency} {p.monthly_income:,.0f} a month.",
)
def beyond_income(p: Facts, r: Rules) -> float:
    return r.months_of_income(_months_of_income(p))


@factor("hours_since_sim_change", "The SIM was changed {p.hours_since_sim_change:.1f} hours ago.")
def sim_swap(p: Facts, r: Rules) -> float:
    return r.sim_age_hours(p.hours_since_sim_change)


@factor(
    "otp_failures otp_seconds",
    "The one-time code was entered wrongly, very slowly, or faster than a person types.",
)
def otp_interception(p: Facts, r: Rules) -> float:
    timing = max(r.otp_slow_seconds(p.otp_seconds), r.otp_fast_seconds(p.otp_seconds))
    return _either(timing, r.otp_failures(p.otp_failures))


@factor(
    "login_failures hours_since_password_reset",
    "Failed logins or a password reset came just before the payment.",
)
def stolen_credentials(p: Facts, r: Rules) -> float:
    reset = r.password_age_hours(p.hours_since_password_reset)
    return _either(reset, r.login_failures(p.login_failures))


@factor(
    "amount times_usual payments_to_payee",
    "An unusually large sum, {r.currency} {p.amount:,.0f}, leaves the account.",
)
def cash_out(p: Facts, r: Rules) -> float:
    return _size(p, r, r.cash_out_times_usual) * (1.0 if p.payments_to_payee == 0 else 0.5)


@factor(
    "identity_mismatches accounts_on_phone account_age_days",
    "The account is young, and its holder failed identity checks or shares a phone number.",
)
def synthetic_identity(p: Facts, r: Rules) -> float:
    mismatched = r.identity_mismatches(p.identity_mismatches)
    doubt = _either(mismatched, r.accounts_on_phone(p.accounts_on_phone))
    return doubt * r.account_age_days(p.account_age_days)


@factor(
    "merchant_age_days merchant_refund_share amount",
    "The merchant is {p.merchant_age_days:.0f} days old, and refunds much or bills a round sum.",
)
def ghost_merchant(p: Facts, r: Rules) -> float:
    refunds = r.merchant_refund_share(p.merchant_refund_share)
    is_round = p.amount % r.round_amount == 0
    return r.merchant_age_days(p.merchant_age_days) * _either(refunds, 0.5 * is_round)


@factor(
    "disputes_last_year", "The customer disputed {p.disputes_last_year:.0f} payments in a year."
)
def chargeback_abuse(p: Facts, r: Rules) -> float:
    return r.disputes_last_year(p.disputes_last_year)


@factor("credit_used category", "The account has used {p.credit_used:.0%} of its credit.")
def bust_out(p: Facts, r: Rules) -> float:
    return r.credit_used(p.credit_used) * (1.0 if p.category in r.resaleable_categories else 0.5)


@factor(
    "amount times_usual category monthly_income",
    "{r.currency} {p.amount:,.0f} is a costly purchase for this account.",
)
def costly_purchase(p: Facts, r: Rules) -> float:
    """Income is a second yardstick, as earlier frauds raise the usual amount."""
    resaleable = p.category in r.resaleable_categories
    size = _size(p, r, r.resaleable_times_usual if resaleable else r.costly_times_usual)
    return _either(size, r.costly_months_of_income(_months_of_income(p)))


def _size(p: Facts, r: Rules, against_usual: Callable[[float], float]) -> float:
    if math.isnan(p.times_usual + p.amount):
        return r.large_amount(p.amount)
    return against_usual(p.times_usual)


def _months_of_income(p: Facts) -> float:
    return p.amount / max(p.monthly_income, 1.0)  # with NaN first, max gives NaN


def _passes_on(p: Facts, r: Rules) -> float:
    return r.passed_on(p.passed_on) * r.beyond_receipts(p.passed_on)


def _either(first: float, second: float) -> float:
    """Two weak signs make a stronger one."""
    return 1 - (1 - first) * (1 - second)
