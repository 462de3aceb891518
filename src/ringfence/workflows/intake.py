"""From the tables that a user names to each bank's rows."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from ringfence.bank.holdings import Spread
from ringfence.data.columns import blaming
from ringfence.data.duplicates import require_single_export, without_duplicates
from ringfence.data.inference import infer_schema
from ringfence.data.labels import require_known_classes, require_positives_occur
from ringfence.data.mapping import BankMapping
from ringfence.data.mapping_file import MappingSource, read_mapping
from ringfence.data.preparation import FileSummary, prepare
from ringfence.data.reading import as_frame
from ringfence.data.roles import Roles
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.data.screening import suspect_columns
from ringfence.data.splitting import MOST_BANKS, deal
from ringfence.data.strays import find_strays, require_few_strays
from ringfence.errors import RingfenceError
from ringfence.kernels import threaded
from ringfence.models.model import Table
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

Sources: TypeAlias = "Mapping[str, Table] | Sequence[str | PathLike[str]] | Table"
# Each bank's mapping by the bank's name, or one file for all banks.
Mappings: TypeAlias = "Mapping[str, MappingSource] | str | PathLike[str] | None"

MOST_STRAYS = 0.05  # of a column's cells
_MANY_DUPLICATES = 0.05
_UNFIT_FOR_A_FILE_NAME = re.compile(r'[\\/:*?"<>|\x00-\x1f]|^\.|^$')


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
    notes = [note for bank in frames for note in _screened(bank, frames[bank], plan.roles)]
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


def mappings_by_bank(
    given: Mappings, banks: Collection[str], roles: Roles
) -> dict[str, BankMapping]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(banks, read_mapping(given, roles))
    if strangers := given.keys() - set(banks):
        raise RingfenceError(
            f"--mapping names {min(strangers)}, which is none of the banks: {', '.join(banks)}."
        )
    return {bank: read_mapping(given.get(bank), roles) for bank in banks}


def in_agreed_terms(frame: pl.DataFrame, mapping: BankMapping) -> tuple[pl.DataFrame, BankMapping]:
    """The rows to train on, and the mapping as the bank's own model will remember it.

    Every column of the mapping must be there, or a misspelt one would go unconverted.
    """
    agreed = mapping.apply(frame, [rule.agreed for rule in mapping.rules])
    return agreed, mapping.remembering(frame)


def misfit_notes(frame: pl.DataFrame, roles: Roles) -> list[str]:
    """What `take_in` might refuse, for a bank at its own host.

    A refusal there would tell the coordinator whether the bank has the values that a job names.
    """
    notes = [strays.describe() for strays in find_strays(frame, roles)]
    for check in (require_known_classes, _require_own_positives, require_single_export):
        try:
            check(frame, roles)
        except RingfenceError as error:
            notes.append(str(error))
    return notes


def _require_own_positives(frame: pl.DataFrame, roles: Roles) -> None:
    require_positives_occur([frame], roles)


def _screened(bank: str, frame: pl.DataFrame, roles: Roles) -> list[str]:
    """Refuse what would spoil the run, and return notes on the rest."""
    with blaming(bank):
        require_single_export(frame, roles)
        return [f"{bank}: {s.describe()}" for s in require_few_strays(frame, roles, MOST_STRAYS)]


def many_duplicates(summaries: Iterable[FileSummary], n_read: int) -> list[str]:
    n_distinct = sum(summary.rows + summary.unlabelled for summary in summaries)
    if n_distinct >= (1 - _MANY_DUPLICATES) * n_read:
        return []
    return [
        f"{1 - n_distinct / n_read:.0%} of the rows repeat another and were dropped. If they "
        "are separate cases that look alike, the probabilities are now wrong: "
        "use --duplicates keep."
    ]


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


def require_rows(n_labelled: int, n_within_period: int) -> None:
    if not n_labelled:
        raise RingfenceError("No row has a label. Fill in the labels, or leave the file out.")
    if not n_within_period:
        raise RingfenceError("No labelled row is within --period. Widen it.")


def within(rows: Rows, period: Period | None) -> Rows:
    if period is None or rows.times is None:
        return rows
    return rows.take(np.flatnonzero((period[0] <= rows.times) & (rows.times < period[1])))


def require_bank_names(names: Sequence[str]) -> None:
    """A bank's name becomes its model's file name."""
    if len(names) > MOST_BANKS:
        raise RingfenceError(f"A run can have {MOST_BANKS} banks at most, not {len(names)}.")
    taken = {"shared"}
    for name in names:
        if not isinstance(name, str) or len(name) > 100 or _UNFIT_FOR_A_FILE_NAME.search(name):
            raise RingfenceError(f"{name!r} cannot name a bank. Use a short, plain file name.")
        if name.casefold() in taken:
            raise RingfenceError(
                f"Two models would be named {name}.model. A bank takes its file's name, so give "
                "each file a name of its own, other than 'shared'."
            )
        taken.add(name.casefold())


def named_sources(sources: Sources) -> "dict[str, Table]":
    if isinstance(sources, Mapping):
        named = list(sources.items())
    elif isinstance(sources, str | PathLike):
        named = [(bank_name(sources), sources)]
    elif not isinstance(sources, Sequence):
        named = [("bank", sources)]
    elif all(isinstance(source, str | PathLike) for source in sources):
        named = [(bank_name(source), source) for source in sources]
    else:
        raise RingfenceError('Frames need the names of their banks, as in {"north": frame}.')
    require_bank_names([name for name, _ in named])
    return dict(named)


def bank_name(path: str | PathLike[str]) -> str:
    """A pattern such as north/*.csv or north-*.csv is named after what comes before its star."""
    before, star, _ = str(path).partition("*")
    return Path(before.rstrip("-_.") if star else before).stem or "bank"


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
