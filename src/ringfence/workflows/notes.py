"""What a reader of the report should know before trusting its figures."""

from collections.abc import Iterator

import numpy as np

from ringfence.models.record import Protection
from ringfence.workflows.intake import Intake

_POSITIVES_NEEDED = 150  # at ε = 1


def notes_on(intake: Intake, protection: Protection) -> list[str]:
    return [*intake.notes, *_members(protection), *_files(intake), *_privacy(intake, protection)]


def _members(protection: Protection) -> Iterator[str]:
    if protection.aggregate != "sum":
        names = ", ".join(protection.set_aside) or "none"
        yield f"Banks that {protection.aggregate} set aside for unlike answers: {names}."
    if protection.dropped:
        yield f"Banks that dropped out during the run: {', '.join(protection.dropped)}."


def _files(intake: Intake) -> Iterator[str]:
    summaries = intake.summaries.values()
    if duplicates := sum(summary.duplicates for summary in summaries):
        yield f"Duplicate rows dropped for training: {duplicates:,}."
    if unlabelled := sum(summary.unlabelled for summary in summaries):
        yield f"Rows with no label, not trained on: {unlabelled:,}."
    for bank, summary in intake.summaries.items():
        n_rows, positives = intake.counts(bank)
        if n_rows < summary.rows:
            yield f"{bank}: {n_rows:,} of its {summary.rows:,} rows are within the period."
        if cells := ", ".join(f"{n:,} in '{c}'" for c, n in summary.unreadable_cells.items()):
            yield f"{bank}: cells that could not be read, and count as missing: {cells}."
        if not positives:
            yield f"{bank} has no positives: its AUC is undefined, and it gets the shared model."


def _privacy(intake: Intake, protection: Protection) -> Iterator[str]:
    if protection.budget is None:
        return
    if n_mixed := sum(f.source in ("network", "graph") for f in intake.schema.features):
        yield (
            f"{n_mixed} features mix accounts, such as a counterparty's fraud rate. In a private "
            "run only each bank's own model may use them."
        )
    units = sum(len(np.unique(rows.units[rows.labels == 1])) for rows in intake.rows.values())
    has_all_banks = len(intake.rows) == len(protection.banks)
    if (
        has_all_banks
        and not intake.is_sampled
        and units * protection.budget.epsilon < _POSITIVES_NEEDED
    ):
        yield (
            f"Only {units:,} {protection.unit}s are positive, so the shared model is mostly noise. "
            "Use each bank's own model, or bring more rows."
        )
