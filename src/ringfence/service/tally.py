"""Running totals of the log, so that statistics cost the same however large the store is."""

from datetime import datetime

import msgspec

from ringfence.models.risk import BANDS, band
from ringfence.service.store.log import Labelled, Stored, moment

ACTIONS = tuple(band.action for band in BANDS)

_HOUR = 3600 * 10**6
_HOURS_KEPT = 24
_BANKS_AN_HOUR = 200
_OTHER_BANKS = "(other)"


def _no_actions() -> dict[str, int]:
    return dict.fromkeys(ACTIONS, 0)


class Volume(msgspec.Struct):
    actions: dict[str, int] = msgspec.field(default_factory=_no_actions)
    risk_sum: int = 0
    amount: float = 0.0
    blocked_amount: float = 0.0
    flagged_by: dict[str, int] = {}

    def add(self, row: Stored) -> None:
        self.actions[row.action] += 1
        self.risk_sum += row.risk
        self.amount += row.amount or 0.0
        if row.action != "approve" and row.decided_by:
            self.flagged_by[row.decided_by] = self.flagged_by.get(row.decided_by, 0) + 1
            self.blocked_amount += (row.amount or 0.0) * (row.action != "review")

    def merge(self, other: "Volume") -> None:
        for mine, theirs in ((self.actions, other.actions), (self.flagged_by, other.flagged_by)):
            mine.update({name: mine.get(name, 0) + count for name, count in theirs.items()})
        self.risk_sum += other.risk_sum
        self.amount += other.amount
        self.blocked_amount += other.blocked_amount


class Outcomes(msgspec.Struct):
    """Labelled decisions. Review counts as flagged."""

    caught: int = 0
    false_alarms: int = 0
    missed: int = 0
    cleared: int = 0

    def add(self, action: str, verdict: str | None, count: int = 1) -> None:
        names = {"fraud": ("missed", "caught"), "genuine": ("cleared", "false_alarms")}
        if verdict in names:
            name = names[verdict][action != "approve"]
            setattr(self, name, getattr(self, name) + count)


class Agreement(msgspec.Struct):
    """`actions[live][candidate]` counts the payments that got this pair of actions."""

    actions: dict[str, dict[str, int]] = msgspec.field(
        default_factory=lambda: {action: _no_actions() for action in ACTIONS}
    )
    unreadable: int = 0  # the candidate would have refused a field's type

    def add(self, action: str, risk: int | None) -> None:
        if risk is None:
            self.unreadable += 1
        else:
            self.actions[action][band(risk).action] += 1


class Hour(msgspec.Struct, frozen=True):
    start: datetime
    actions: dict[str, int]


class Statistics(msgspec.Struct, frozen=True, kw_only=True):
    """`day`, `hours` and `banks` cover the present hour and the 23 before it."""

    now: datetime
    simulated: bool
    currency: str
    decisions: int
    open_reviews: int
    outcomes: Outcomes
    day: Volume
    hours: list[Hour]
    banks: dict[str, Volume]  # payments with no `bank` field are under ""


class Tally(msgspec.Struct):
    decisions: int = 0
    labels: int = 0
    open_reviews: int = 0
    outcomes: Outcomes = msgspec.field(default_factory=Outcomes)
    hours: dict[int, dict[str, Volume]] = {}
    shadow: Agreement | None = None  # since the latest release

    def add(self, row: Stored) -> None:
        self.decisions += 1
        self.open_reviews += row.action != "approve"
        if self.shadow is not None:
            self.shadow.add(row.action, row.shadow_risk)
        if (hour := row.at // _HOUR) not in self.hours:
            self.hours = {h: v for h, v in self.hours.items() if h > hour - _HOURS_KEPT}
            self.hours[hour] = {}
        banks, bank = self.hours[hour], row.bank or ""
        if bank not in banks:
            bank = bank if len(banks) < _BANKS_AN_HOUR else _OTHER_BANKS
            banks.setdefault(bank, Volume())
        banks[bank].add(row)

    def label(self, row: Stored, label: Labelled) -> None:
        self.labels += 1
        self.open_reviews -= label.was == "open"
        self.outcomes.add(row.action, label.was, -1)
        self.outcomes.add(row.action, label.verdict)

    def statistics(self, now: int, *, currency: str, simulated: bool) -> Statistics:
        day, hours, banks = Volume(), [], dict[str, Volume]()
        for hour in range(now // _HOUR - _HOURS_KEPT + 1, now // _HOUR + 1):
            total = Volume()
            for bank, volume in self.hours.get(hour, {}).items():
                total.merge(volume)
                banks.setdefault(bank, Volume()).merge(volume)
            day.merge(total)
            hours.append(Hour(moment(hour * _HOUR), total.actions))
        return Statistics(
            now=moment(now),
            simulated=simulated,
            currency=currency,
            decisions=self.decisions,
            open_reviews=self.open_reviews,
            outcomes=self.outcomes,
            day=day,
            hours=hours,
            banks=dict(sorted(banks.items())),
        )
