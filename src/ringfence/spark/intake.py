"""`--spark` for `train` and for a bank: the rows stay on the workers, and a sample comes here.

Every model is trained by queries over all rows. What the workflow does with rows at hand (the
blend's weights, the threshold, the report) it does with the sample, which has a fixed largest size.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import polars as pl
from pyspark.sql import SparkSession

from ringfence.bank.refusals import RefusalError
from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.columns import blaming
from ringfence.data.rows import Rows
from ringfence.data.schema import Schema
from ringfence.data.screening import suspect_columns
from ringfence.errors import RingfenceError
from ringfence.federation.terms import Terms
from ringfence.learn.scorecard.settings import ScorecardSettings
from ringfence.spark.checks import misfit_notes, require_one_style_to_scale, stray_notes
from ringfence.spark.holdings import SparkRows, sampled
from ringfence.spark.inference import glimpse, schema_of
from ringfence.spark.keeping import digest
from ringfence.spark.reading import Prepared, prepare_table
from ringfence.spark.session import plain_errors, session
from ringfence.spark.table import Table, opened
from ringfence.workflows.cards import names_for_card
from ringfence.workflows.intake import Intake, require_both_labels, within
from ringfence.workflows.plan import Plan, Progress
from ringfence.workflows.sources import Mappings, Sources, mappings_by_bank, named_sources
from ringfence.workflows.trials import from_date
from ringfence.workflows.vetting import MOST_STRAYS, many_duplicates, require_rows

SAMPLE_ROWS = 1_000_000  # over all banks
_SAMPLE_CELLS = 2**25
_ROWS_AS_WRITTEN = 50_000  # for a mapping's usual sizes, and for the names on a scorecard
_LEAST_SHARE = 0.1  # of that, for each bank, however many banks there are


class Cluster(ExitStack):
    """The tables on a Spark master. When it is closed, the workers keep nothing of them."""

    def __init__(self, master: str | SparkSession) -> None:
        super().__init__()
        self.spark = session(master)
        self._repeats: list[str] = []

    def open(self, source: Any, mapping: BankMapping) -> tuple[Table, BankMapping]:
        """The table in agreed terms, and the mapping as the bank's own model will remember it."""
        table = self.enter_context(opened(self.spark, source))
        if not mapping:
            return table, mapping
        require_one_style_to_scale(table, mapping)
        agreed = table.mapped(partial(mapping.apply, needed=[r.agreed for r in mapping.rules]))
        return agreed, mapping.remembering(table.sample(_ROWS_AS_WRITTEN))

    def prepare(self, bank: str, table: Table, schema: Schema) -> Prepared:
        prepared = prepare_table(table, schema)
        self.callback(prepared.release)
        self._repeats += [f"{bank}: {prepared.repeats}"] if prepared.repeats else []
        return prepared

    def require_single_exports(self) -> None:
        if self._repeats:
            raise RingfenceError(self._repeats[0])

    def take_in_own(
        self, bank: str, table: Table, terms: Terms, plan: Plan, mapping: BankMapping
    ) -> Intake:
        """For a bank at its own host, where what does not fit the job is noted and not refused."""
        intake = self.take_in({bank: table}, terms, plan, {bank: mapping})
        intake.notes.extend([*misfit_notes(table, terms.schema.roles), *self._repeats])
        return intake

    def take_in(
        self,
        tables: Mapping[str, Table],
        terms: Terms,
        plan: Plan,
        mappings: dict[str, BankMapping],
    ) -> Intake:
        intake = Intake(terms.schema, {}, {}, [], mappings)
        most_rows = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(terms.schema.features))
        most_rows = int(most_rows * max(1 / len(tables), _LEAST_SHARE))
        for bank, table in tables.items():
            with blaming(bank), plain_errors():
                self._add(bank, table, terms, most_rows, intake)
                is_card = isinstance(plan.checked_settings(), ScorecardSettings)
                written = table.sample(_ROWS_AS_WRITTEN) if is_card else table.columns
                intake.names[bank] = names_for_card(written, terms.schema, plan)
        return intake

    def _add(self, bank: str, table: Table, terms: Terms, most_rows: int, intake: Intake) -> None:
        prepared = self.prepare(bank, table, terms.schema)
        timely = prepared.partitions.map(partial(within, period=terms.period))
        taught = timely.map(partial(_taught, terms=terms))
        counts = timely.map(partial(_counts, terms=terms)).collect()
        sizes, positives, digests = zip(*counts, strict=True)
        share = min(most_rows / max(sum(sizes), 1), 1.0)
        sample = Rows.join(timely.map(lambda rows: rows.take(sampled(rows.keys, share))).collect())
        spread = SparkRows(taught, digests, share, n_rows=sum(sizes), positives=sum(positives))
        self.callback(spread.release)
        intake.rows[bank] = sample.take(np.argsort(sample.keys, kind="stable"))
        intake.summaries[bank], intake.spread[bank] = prepared.summary, spread
        if share < 1:
            intake.notes.append(
                f"{bank}: the models were trained on Spark, on all rows. A sample of "
                f"{len(sample):,} of its {sum(sizes):,} rows, drawn by their hashes, chose its "
                "blend and its threshold. Its quality here is measured within that sample too."
            )


@contextmanager
def take_in(
    master: str | SparkSession,
    sources: Sources,
    plan: Plan,
    progress: Progress,
    mapping: Mappings,
) -> Iterator[Intake]:
    """`workflows.intake.take_in`, on Spark."""
    named = named_sources(sources)
    plan.require_guarantee(len(named))
    mappings = mappings_by_bank(mapping, named, plan.roles)
    with Cluster(master) as cluster:
        tables, glimpses = {}, {}
        for bank, source in named.items():
            tables[bank], mappings[bank] = cluster.open(source, mappings[bank])
            glimpses[bank] = glimpse(tables[bank], plan.roles)
            progress("Reading", len(tables), len(named))
        schema = plan.with_graph(schema_of(glimpses, plan.roles))
        intake = cluster.take_in(tables, plan.terms(named, schema), plan, mappings)
        cluster.require_single_exports()
        _screen(intake, tables, {bank: seen.rows for bank, seen in glimpses.items()}, schema)
        try:
            yield intake
        except RefusalError as refusal:  # here the user is the bank, and may know the cause
            if isinstance(refusal.__cause__, RingfenceError):
                raise refusal.__cause__ from None
            raise


def count_rows(master: str, source: str) -> int:
    """In a process of its own, so that no JVM is left to wait with a bank for its first job."""
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        return apart.submit(_count_rows, master, source).result()


def _count_rows(master: str, source: str) -> int:
    with session(master) as spark, opened(spark, source) as table:
        return table.n_rows


def _screen(
    intake: Intake, tables: Mapping[str, Table], frames: Mapping[str, pl.DataFrame], schema: Schema
) -> None:
    for bank, spread in intake.spread.items():
        with blaming(bank):
            require_rows(intake.summaries[bank].rows, spread.n_rows)
            strays = stray_notes(tables[bank], schema.roles, MOST_STRAYS)
        intake.notes.extend(f"{bank}: {note}" for note in strays)
    require_both_labels(intake)
    summaries = intake.summaries.values()
    intake.notes.extend(many_duplicates(summaries, sum(s.rows_read for s in summaries)))
    intake.notes.extend(suspect_columns(frames, schema, intake.rows))


def _taught(rows: Rows, terms: Terms) -> Rows:
    dated = from_date({"": rows}, terms)
    return dated.taught[""] if dated else rows


def _counts(rows: Rows, terms: Terms) -> tuple[int, int, int]:
    return len(rows), int(np.count_nonzero(rows.labels)), digest(_taught(rows, terms))
