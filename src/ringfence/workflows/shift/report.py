"""The shift report: the findings, how they were protected, and what to know before using them."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Literal

import msgspec

from ringfence.federation.terms import Terms
from ringfence.files import write_together
from ringfence.learn.shift.correlation import MOST_COLUMNS
from ringfence.learn.shift.findings import BARELY, Findings, verdict
from ringfence.models.record import Protection
from ringfence.privacy.ledger import Answered
from ringfence.workflows.fitting import protection_of
from ringfence.workflows.intake import Intake
from ringfence.workflows.report import Disclosure, disclosures
from ringfence.workflows.shift.naming import Values, bin_names, values_declared
from ringfence.workflows.shift.page import render_page

_WIDE = 0.15  # of an interval around an AUC
_ODD_CONTROL = 1.8  # times the reach of its interval


class ShiftReport(Findings, frozen=True, kw_only=True):
    confidential: bool  # whether it holds anything that ε does not cover
    created: str
    compared: Literal["banks", "periods"]
    protection: Protection | None  # None for two periods, as nothing left the bank
    bins: dict[str, list[str]]  # by feature: the names of the bins in its counts
    left_each_bank: list[Disclosure]
    notes: list[str]

    @property
    def headline(self) -> str:
        return {
            "unlike": f"The {self.compared} can be told apart",
            "alike": f"The {self.compared} can barely be told apart",
            "unclear": f"There are too few rows to say whether the {self.compared} differ",
        }[verdict(self.before)]

    @property
    def privacy(self) -> str:
        if self.protection is None:
            return "Both periods are one bank's. Nothing was shared, and no noise was added."
        if (budget := self.protection.budget) is None:
            return (
                "Exact: the coordinator saw each bank's own counts, sealed on their way, with no "
                "noise. What they imply about the rows is not hidden."
            )
        return (
            "Private: the coordinator saw each bank's own counts, sealed on their way, with the "
            f"full noise. ε = {budget.epsilon:g} and δ = {budget.delta:g} for the whole run "
            f"protect each {self.protection.unit}. They do not hide how a bank differs."
        )

    def save(self, out: str | PathLike[str]) -> None:
        files = {
            "report.json": msgspec.json.encode(self),
            "report.html": render_page(self).encode(),
        }
        write_together(Path(out), files)


def build_report(
    findings: Findings,
    terms: Terms,
    answered: Sequence[Answered],
    intake: Intake | None = None,
    values: Values | None = None,
) -> ShiftReport:
    """Only a user who holds every file has an `intake`, and the `values` in them."""
    values = values or values_declared(terms.schema)
    of_periods = intake is not None and len(intake.rows) == 1
    return ShiftReport(
        **msgspec.structs.asdict(findings),
        confidential=intake is not None or terms.budget is None,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        compared="periods" if of_periods else "banks",
        protection=None if of_periods else protection_of(terms),
        bins={f.name: bin_names(f, values[f.name]) for f in findings.features},
        left_each_bank=[] if of_periods else disclosures(answered),
        notes=[*(_on_files(intake) if intake else ()), *_on_test(findings, terms)],
    )


def _on_files(intake: Intake) -> Iterator[str]:
    yield from intake.notes
    for bank, summary in intake.summaries.items():
        if summary.unlabelled:
            yield f"{bank}: rows with no label, which were not compared: {summary.unlabelled:,}."
        if cells := ", ".join(f"{n:,} in '{c}'" for c, n in summary.unreadable_cells.items()):
            yield f"{bank}: cells that could not be read, and count as missing: {cells}."


def _on_test(findings: Findings, terms: Terms) -> Iterator[str]:
    if findings.silent:
        yield f"Stopped answering, so their figures mean little: {', '.join(findings.silent)}."
    if few := [bank.name for bank in findings.banks if bank.before.high - bank.before.low > _WIDE]:
        remedy = "Bring more rows" + (", or a larger ε." if terms.budget else ".")
        yield f"Too few rows for a sharp test, so a shift may go unseen: {', '.join(few)}. {remedy}"
    for bank in findings.banks:
        if bank.control.value - 0.5 > _ODD_CONTROL * (bank.control.value - bank.control.low) > 0:
            yield (
                f"{bank.name} can be told from itself, so these AUCs are too high. Rows that are "
                "near copies do that: name whose they are with --account."
            )
    if findings.auc_after >= BARELY and verdict(findings.after) == "unlike":
        yield "They can still be told apart. No other feature surely differs, or only one is left."
    if n_mixed := len(terms.schema.features) - len(terms.shared_features):
        yield f"{n_mixed} features mix accounts, and a private run cannot compare them."
    n_numbers = sum(feature.edges is not None for feature in findings.features)
    if findings.pairs is None and n_numbers > 1:
        yield "Correlations were not compared: with so few rows, the noise would drown them."
    elif n_numbers > MOST_COLUMNS:
        yield f"Correlations were compared among the first {MOST_COLUMNS} number columns only."
