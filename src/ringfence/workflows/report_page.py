"""report.html: one file, with no script and nothing to fetch, that also prints well."""

from functools import cache

import jinja2

from ringfence.metrics import Figure
from ringfence.workflows.report import Quality, Report

NAMES = {
    "alone": "Alone",
    "federated": "Federated",
    "undropped": "Without the drop",
    "shared": "Shared only",
    "exact": "Exact",
    "pooled": "Pooled",
}
DROP_WORDS = {
    "better": "helped",
    "worse": "hurt",
    "unclear": "made no clear difference",
    "unknown": "could not be judged",
}


def render_report(report: Report) -> str:
    return render("report.html", report=report, names=NAMES, drop_words=DROP_WORDS)


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)


def score(figure: Figure | None) -> str:
    return "undefined" if figure is None else f"{figure.value:.3f}"


def signed(figure: Figure | None) -> str:
    return "undefined" if figure is None else f"{figure.value:+.3f}"


def interval(figure: Figure | None, sign: str = "") -> str:
    return "" if figure is None else f"{figure.low:{sign}.3f} to {figure.high:{sign}.3f}"


def verdict(gain: Quality | None) -> str:
    """Whether the gain in AUC-PR is more than the luck of which rows were tested."""
    if gain is None or gain.auc_pr is None:
        return "unknown"
    return "better" if gain.auc_pr.low > 0 else "worse" if gain.auc_pr.high < 0 else "unclear"


def _percent(share: float | None, digits: int = 0) -> str:
    return "undefined" if share is None else f"{share:.{digits}%}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ringfence.workflows"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": score,
        "signed": signed,
        "interval": interval,
        "verdict": verdict,
        "percent": _percent,
        "decimal": lambda value: "undefined" if value is None else f"{value:.3f}",
        "whole": "{:,.0f}".format,
        "point": lambda round_: (round_.number, round_.loss),
    }
    return environment
