"""From the tables that a user names to each bank's rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ringfence.bank.holdings import Spread
from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.columns import blaming
from ringfence.data.duplicates import without_duplicates
from ringfence.data.formats.reading import as_frame
from ringfence.data.inference import infer_schema
from ringfence.data.preparation import FileSummary, prepare
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.data.screening import suspect_columns
from ringfence.data.splitting import MOST_BANKS, deal
from ringfence.errors import RingfenceError
from ringfence.kernels import threaded
from ringfence.models.scorecard.card import Names
from ringfence.privacy.spending import Period
from ringfence.workflows.cards import names_for_card
from ringfence.workflows.graphs import (
    edges_by_bank,
    require_links,
    require_room,
    stray_edges,
    with_edges,
)
from ringfence.workflows.plan import Plan, Progress
from ringfence.workflows.sources import Mappings, Sources, mappings_by_bank, named_sources
from ringfence.workflows.vetting import many_duplicates, require_rows, vetted


@dataclass(frozen=True)
class Intake:
    schema: Schema
    rows: dict[str, Rows]
    summaries: dict[str, FileSummary]
    notes: list[str]
    mappings: dict[str, BankMapping] = field(default_factory=dict)
    names: dict[str, dict[int, Names]] = field(default_factory=dict)  # for a bank's own scorecard
    spread: dict[str, Spread] = field(default_factory=dict)  # on Spark; `rows` are then samples

    @property
    def is_sampled(self) -> bool:
        return any(spread.share < 1 for spread in self.spread.values())

    def counts(self, bank: str) -> tuple[int, int]:
        """The bank's rows within the period, and the positive ones among them."""
        if (spread := self.spread.get(bank)) is not None:
            return spread.n_rows, spread.positives
        return len(self.rows[bank]), int(np.count_nonzero(self.rows[bank].labels))


def take_in(
    sources: Sources,
    plan: Plan,
    simulate_banks: int | None,
    progress: Progress,
    edges: Any = None,
    mapping: Mappings = None,
    *,
    keep_unlabelled: bool = False,
) -> Intake:
    named = named_sources(sources)
    plan.require_guarantee(simulate_banks or len(named))
    if simulate_banks is not None and len(named) > 1:
        raise RingfenceError("--simulate-banks deals one file to many banks. Give just one file.")
    frames, mappings = {}, mappings_by_bank(mapping, named, plan.roles)
    for bank, source in named.items():
        frames[bank] = as_frame(source)
        with blaming(bank):
            frames[bank], mappings[bank] = in_agreed_terms(frames[bank], mappings[bank])
        progress("Reading", len(frames), len(named))
    require_links(frames, plan.links)
    joined = edges_by_bank(edges, named)
    schema = with_edges(plan, joined.values()).with_graph(infer_schema(frames, plan.roles))
    n_read = sum(frame.height for frame in frames.values())
    notes = [note for bank in frames for note in vetted(bank, frames[bank], plan.roles)]
    if simulate_banks is not None:
        frames, dealt = _simulated(frames.popitem()[1], simulate_banks, plan)
        notes += dealt
        mappings = dict.fromkeys(frames, mappings.popitem()[1])
        joined = dict.fromkeys(frames, joined.popitem()[1])

    def prepared(bank: str) -> tuple[Rows, FileSummary]:
        with blaming(bank):
            return prepare_rows(frames[bank], schema, plan.period, joined[bank], keep_unlabelled)

    rows, summaries = (
        dict(zip(frames, values, strict=True))
        for values in zip(*threaded(prepared, list(frames)), strict=True)
    )
    notes += many_duplicates(summaries.values(), n_read)
    require_room(rows)
    notes += stray_edges(joined, rows)
    names = {bank: names_for_card(frame, schema, plan) for bank, frame in frames.items()}
    intake = Intake(schema, rows, summaries, notes, mappings, names)
    if not keep_unlabelled:
        require_both_labels(intake)
    notes += suspect_columns(frames, schema, rows)
    return intake


def in_agreed_terms(frame: pl.DataFrame, mapping: BankMapping) -> tuple[pl.DataFrame, BankMapping]:
    """The rows to train on, and the mapping as the bank's own model will remember it.

    Every column of the mapping must be there, or a misspelt one would go unconverted.
    """
    agreed = mapping.apply(frame, [rule.agreed for rule in mapping.rules])
    return agreed, mapping.remembering(frame)


def prepare_rows(
    frame: pl.DataFrame,
    schema: Schema,
    period: Period | None,
    edges: pl.DataFrame | None = None,
    keep_unlabelled: bool = False,
) -> tuple[Rows, FileSummary]:
    rows, summary = prepare(frame, schema, edges=edges, keep_unlabelled=keep_unlabelled)
    require_rows(len(rows), len(timely := within(rows, period)))
    return timely, summary


def within(rows: Rows, period: Period | None) -> Rows:
    if period is None or rows.times is None:
        return rows
    return rows.take(np.flatnonzero((period[0] <= rows.times) & (rows.times < period[1])))


def _simulated(
    frame: pl.DataFrame, n_banks: int, plan: Plan
) -> tuple[dict[str, pl.DataFrame], list[str]]:
    if not 2 <= n_banks <= MOST_BANKS:
        raise RingfenceError(f"--simulate-banks must be from 2 to {MOST_BANKS}, got {n_banks}.")
    # First, or a row and its copy could land at two banks and both be kept.
    distinct = without_duplicates(frame, plan.roles)
    note = (
        f"The {n_banks} banks are simulated: one file was dealt at random, after "
        f"{frame.height - distinct.height:,} duplicate rows were dropped."
    )
    return deal(distinct, n_banks, roles=plan.roles, seed=plan.seed), [note]


def require_both_labels(intake: Intake) -> None:
    n_rows, positives = map(sum, zip(*map(intake.counts, intake.rows), strict=True))
    if positives in (0, n_rows):
        raise RingfenceError(
            f"{'Every' if positives else 'No'} row is positive, so there is nothing to tell apart. "
            "Check --label and --positive."
        )
