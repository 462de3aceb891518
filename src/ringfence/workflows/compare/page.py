"""A comparison's report.html, and the words that it shares with the terminal."""

import math
from collections.abc import Iterable

from ringfence.metrics import Figure
from ringfence.workflows.compare.grid import MODELS, STRATEGY_TITLES
from ringfence.workflows.compare.report import Finalist, Report, Result
from ringfence.workflows.report_page import render

CRITERIA = {"auc_pr": "AUC-PR", "score": "F1 × (1 − FPR)", "cost": "Cost"}


def title(cell: Result | Finalist) -> str:
    strategy = STRATEGY_TITLES[cell.strategy]
    return f"{MODELS[cell.model].title} with {strategy if strategy.isupper() else strategy.lower()}"


def number(value: float, criterion: str, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if criterion == "cost" else f"{value:{sign}.3f}"


def render_page(report: Report) -> str:
    cells = {(result.model, result.strategy): result for result in report.results}
    return render(
        "compare.html",
        report=report,
        cells=cells,
        models={name: m.title for name, m in MODELS.items() if any(name == c[0] for c in cells)},
        strategies={name: t for name, t in STRATEGY_TITLES.items() if name in report.resampled},
        criterion=CRITERIA[report.rank_by],
        span=_span(result.intervals[report.rank_by] for result in report.results),
        title=title,
        number=lambda value, sign="": number(value, report.rank_by, sign),
    )


def _span(figures: Iterable[Figure | None]) -> tuple[float, float]:
    """The start and the length of an axis that holds all the intervals."""
    ends = [end for figure in figures if figure for end in (figure.low, figure.high)]
    return min(ends), max(ends) - min(ends) or math.inf
