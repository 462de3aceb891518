"""The simulated customers and shops, and the payments that they make on an ordinary day."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
LOCAL_OFFSET = 5.5 * HOUR  # customers live in India, and amounts are rupees
REPORTING_THRESHOLD = 1_000_000.0

COUNTRIES = ("IN", "AE", "SG", "US", "GB", "TH", "DE", "BR", "NG", "RU")
CHANNELS = ("in_store", "online", "transfer", "cash_deposit")
DEVICES = ("phone", "computer", "terminal")
CATEGORIES = (
    *("groceries", "dining", "fuel", "utilities", "clothing", "travel", "services"),
    *("electronics", "gift_cards", "jewellery", "crypto", "property"),
)
IN_STORE, ONLINE, TRANSFER, CASH_DEPOSIT = range(4)
HOME, GAP = 0, -1
_CATEGORY_SHARES = np.array([24, 17, 10, 9, 10, 6, 10, 6, 3, 3, 1, 1]) / 100
_HOUR_SHARES = np.array([2, 1, 1, 1, 1, 2, 5, 9, 14, 18, 20, 21] + [21] * 8 + [18, 14, 9, 4]) / 308

PERSON, BUSINESS, NEWCOMER, SYNTHETIC, DISPUTER = range(5)
ESTABLISHED, NEW_SHOP, GHOST = range(3)

Columns = dict[str, np.ndarray]


@dataclass
class Episodes:
    """Runs of related payments. A scenario starts from ordinary ones and changes what differs."""

    columns: Columns
    episode: np.ndarray  # which run each payment belongs to
    step: np.ndarray  # its place in that run
    rng: np.random.Generator

    def __len__(self) -> int:
        return len(self.episode)

    def set(self, where: Any = True, **values: Any) -> None:
        for name, value in values.items():
            self.columns[name] = np.where(where, value, self.columns[name])

    def shared(self, values: np.ndarray) -> np.ndarray:
        """Give every payment the value of the first in its run."""
        return values[np.arange(len(self)) - self.step]

    def chance(self, share: float) -> np.ndarray:
        """Pick whole runs."""
        return self.shared(self.rng.random(len(self)) < share)

    def around(self, median: Any, spread: float) -> np.ndarray:
        return median * self.rng.lognormal(0, spread, len(self))

    def hours_since(self, median: float, spread: float = 1.0) -> np.ndarray:
        """The age of something that happened about `median` hours before each run began."""
        elapsed = self.columns["time"] - self.shared(self.columns["time"])
        return self.shared(self.around(median, spread)) + elapsed / HOUR

    def abroad(self) -> np.ndarray:
        return self.shared(self.rng.integers(1, len(COUNTRIES), len(self)))


class World:
    """Parties are numbered: accounts first, in order of bank, and then shops."""

    def __init__(
        self, *, n_banks: int, n_accounts: int, days: int, start: float, seed: int
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.n_banks, self.days, self.start = n_banks, days, start
        sizes = np.geomspace(12, 1, n_banks)
        self.bank_sizes = np.maximum(8, np.round(n_accounts * sizes / sizes.sum())).astype(int)
        self.bank = np.repeat(np.arange(n_banks), self.bank_sizes)
        self.n_accounts = len(self.bank)
        self._open_accounts(self.n_accounts)
        self._open_shops(max(200, self.n_accounts // 4))

    def _open_accounts(self, n: int) -> None:
        rng = self.rng
        self.kind = kind = rng.choice(5, n, p=[0.82, 0.05, 0.07, 0.03, 0.03])
        synthetic, young = kind == SYNTHETIC, (kind == SYNTHETIC) | (kind == NEWCOMER)
        wealth = rng.lognormal(0, 0.55, n)
        self.spend = 900 * wealth * np.where(kind == BUSINESS, 4, 1)
        self.activity = rng.lognormal(0, 0.5, n)
        self.age = np.where(young, rng.uniform(1, 150, n), rng.gamma(2, 1100, n))
        self.credit_used = rng.beta(2, 4, n)
        income = np.where(kind == BUSINESS, 2_500_000, 60_000) * wealth * rng.lognormal(0, 0.3, n)
        self.facts = {
            "monthly_income": np.round(income, -3),
            "identity_mismatches": rng.binomial(4, np.where(synthetic, 0.55, 0.03 + 0.04 * young)),
            "accounts_on_phone": 1 + rng.poisson(np.where(synthetic, 3.5, 0.25)),
            "disputes_last_year": rng.poisson(np.where(kind == DISPUTER, 6.5, 0.2)),
        }

    def _open_shops(self, n: int) -> None:
        rng = self.rng
        self.shop_kind = kind = rng.choice(3, n, p=[0.9, 0.06, 0.04])
        self.category = rng.choice(len(CATEGORIES), n, p=_CATEGORY_SHARES)
        self.shop_age = np.where(kind > 0, rng.gamma(2, 15, n), 30 + rng.gamma(2, 900, n))
        self.refund_share = np.where(kind == GHOST, rng.beta(5, 25, n), rng.beta(1.2, 60, n))
        popularity = rng.lognormal(0, 1, n) * (kind == ESTABLISHED)
        self.popularity = popularity / popularity.sum()
        self.favourites = rng.choice(n, (self.n_accounts, 10), p=self.popularity)
        self.friends = self.neighbours(np.repeat(np.arange(self.n_accounts), 3)).reshape(-1, 3)

    def neighbours(self, accounts: np.ndarray) -> np.ndarray:
        """For each account, another at the same bank."""
        size = self.bank_sizes[self.bank[accounts]]
        first = np.searchsorted(self.bank, self.bank[accounts])
        return first + (accounts - first + self.rng.integers(1, size)) % size

    def shops(self, n: int, *categories: str, kind: int = ESTABLISHED) -> np.ndarray:
        wanted = np.isin(self.category, [CATEGORIES.index(c) for c in categories or CATEGORIES])
        return self.n_accounts + self._draw(n, wanted & (self.shop_kind == kind))

    def _draw(self, n: int, weights: np.ndarray) -> np.ndarray:
        weights = weights + 1e-12  # a tiny world may have nobody of the wanted kind
        return self.rng.choice(len(weights), n, p=weights / weights.sum())

    def _moments(self, n: int, at_night: float) -> np.ndarray:
        """Seconds since the start."""
        rng = self.rng
        hour = np.where(
            rng.random(n) < at_night, rng.integers(0, 5, n), rng.choice(24, n, p=_HOUR_SHARES)
        )
        local = rng.integers(0, self.days, n) * DAY + (hour + rng.random(n)) * HOUR
        return (local - LOCAL_OFFSET - self.start) % (self.days * DAY)

    def episodes(
        self,
        n_payments: int,
        *,
        length: tuple[int, int],
        gap: float,
        who: int = PERSON,
        at_night: float = 0.0,
    ) -> Episodes:
        """Runs of `length` payments, about `gap` seconds apart, which hit the banks unevenly."""
        rng = self.rng
        n = max(1, round(n_payments / np.mean(length)))
        exposure = rng.gamma(2, size=self.n_banks)[self.bank]
        accounts = self._draw(n, exposure * (self.kind == who))
        lengths = rng.integers(length[0], length[1] + 1, n)
        episode = np.repeat(np.arange(n), lengths)
        first = (np.cumsum(lengths) - lengths)[episode]
        waited = np.cumsum(rng.exponential(gap, len(episode)))
        times = self._moments(n, at_night)[episode] + waited - waited[first]
        step = np.arange(len(episode)) - first
        return Episodes(self.payments(accounts[episode], times), episode, step, rng)

    def ordinary(self, n: int) -> Columns:
        return self.payments(self._draw(n, self.activity), self._moments(n, 0))

    def payments(self, accounts: np.ndarray, times: np.ndarray) -> Columns:
        rng, n = self.rng, len(accounts)
        channel = rng.choice(4, n, p=[0.45, 0.35, 0.185, 0.015])
        shop = np.where(
            rng.random(n) < 0.8,
            self.favourites[accounts, rng.integers(0, 10, n)],
            rng.choice(len(self.popularity), n, p=self.popularity),
        )
        payee = np.where(
            rng.random(n) < 0.93,
            self.friends[accounts, rng.integers(0, 3, n)],
            self.neighbours(accounts),
        )
        size = np.array([1, 1.1, 2, 5])[channel] * rng.lognormal(0, 0.75, n)

        def sometimes(share: float) -> np.ndarray:
            return rng.random(n) < share

        def foreign(where: np.ndarray) -> np.ndarray:
            return np.where(where, rng.integers(1, len(COUNTRIES), n), HOME)

        return {
            "time": times,
            "account": accounts,
            "counterparty": np.choose(
                channel, [self.n_accounts + shop, self.n_accounts + shop, payee, accounts]
            ),
            "amount": self.spend[accounts] * size,
            "channel": channel,
            "country": foreign((channel == ONLINE) & sometimes(0.03)),
            "ip_country": foreign(sometimes(0.015)),
            "device": sometimes(0.2).astype(int),
            "device_age_hours": rng.gamma(1.3, 5000, n),
            "hours_since_sim_change": rng.gamma(1.5, 12000, n),
            "hours_since_password_reset": rng.gamma(1.2, 4000, n),
            "otp_failures": rng.poisson(0.06, n),
            "otp_seconds": rng.lognormal(np.log(18), 0.45, n),
            "login_failures": rng.poisson(0.1, n),
            "credit_used": self.credit_used[accounts] * rng.uniform(0.6, 1.15, n),
            "scenario": np.zeros(n, dtype=int),
        }
