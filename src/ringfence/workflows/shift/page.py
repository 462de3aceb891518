"""The shift report as one page, with no script and nothing to fetch."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ringfence.learn.shift.findings import BARELY, FeatureShift, verdict
from ringfence.workflows.report_page import render

if TYPE_CHECKING:
    from ringfence.workflows.shift.report import ShiftReport

_MOST_CHARTS = 12
_MOST_BARS = 11
_VISIBLE = 0.002  # of a side's rows


class Bars(NamedTuple):
    """One feature at its most unlike bank and at the others."""

    feature: FeatureShift
    others: str
    lines: list[tuple[str, float, float]]  # a bin's name, and the two shares of rows in it
    top: float


def render_page(report: "ShiftReport") -> str:
    differing = [feature for feature in report.features if feature.differs]
    dropped_first = sorted(differing, key=lambda feature: feature.name not in report.dropped)
    charts = [_bars(report, feature) for feature in dropped_first[:_MOST_CHARTS]]
    return render("shift.html", report=report, charts=charts, barely=BARELY, judged=verdict)


def _bars(report: "ShiftReport", feature: FeatureShift) -> Bars:
    banks, counts = [bank.name for bank in report.banks], np.array(feature.counts)
    own = counts[banks.index(feature.most_unlike)]
    sides = np.array([own, counts.sum(axis=0) - own])
    shares = sides / sides.sum(axis=1, keepdims=True).clip(1)
    by_difference = np.argsort(-np.abs(shares[0] - shares[1]), kind="stable")
    shown = [b for b in by_difference if shares[:, b].max() > _VISIBLE][:_MOST_BARS]
    if feature.edges is not None:
        shown.sort()
    banks.remove(feature.most_unlike)
    lines = [(report.bins[feature.name][b], *shares[:, b].tolist()) for b in shown]
    others = banks[0] if len(banks) == 1 else "the other banks"
    return Bars(feature, others, lines, max(float(shares.max()), _VISIBLE))
