"""Reading a bank's rows for a run, at its own host."""

import hashlib
import logging
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from ringfence.bank.refusals import Reason, RefusalError
from ringfence.consortium.house_rules import named_columns
from ringfence.consortium.site import Site
from ringfence.data.agreed.mapping import BankMapping
from ringfence.data.agreed.mapping_file import read_entries, read_mapping
from ringfence.data.columns import header
from ringfence.data.formats.reading import read_table
from ringfence.data.graph.edges import read_edges
from ringfence.data.preparation import prepare
from ringfence.errors import RingfenceError
from ringfence.federation.terms import Terms
from ringfence.workflows.cards import names_for_card
from ringfence.workflows.graphs import require_room
from ringfence.workflows.intake import Intake, in_agreed_terms, within
from ringfence.workflows.on_spark import spark_intake
from ringfence.workflows.plan import Plan
from ringfence.workflows.vetting import misfit_notes

log = logging.getLogger(__name__)


class OwnRows:
    def __init__(self, site: Site) -> None:
        self._site, self._bank = site, site.kit.about.name
        self._on_spark = ExitStack()

    def count(self) -> int:
        """It reads every file, so that a bad one is refused now and not at the first job."""
        site = self._site
        if site.spark and site.edges:
            raise RingfenceError("--edges needs a bank's rows in one place. Leave out --spark.")
        read_edges(site.edges)
        read_entries(site.mapping or {})
        if site.spark:
            return spark_intake().count_rows(site.spark, site.data)
        return read_table(site.data).height

    def take_in(self, terms: Terms, plan: Plan) -> Intake:
        """Read once, so that the rows stay as they are for the whole run."""
        read = self._read_on_spark if self._site.spark else self._read
        try:
            intake = read(terms, plan, read_mapping(self._site.mapping, terms.schema.roles))
        except RefusalError:
            raise
        except (RingfenceError, OSError) as error:
            raise RefusalError(self._bank, Reason.DATA) from error
        for note in intake.notes:
            log.warning("%s", note)
        return intake

    def close(self) -> None:
        """Spark's workers let go of the rows."""
        self._on_spark.close()

    def fingerprint(self, intake: Intake) -> bytes:
        """It changes with the run's rows, and also with any others.

        Or a coordinator could join twice, with a narrow period, and learn if that one has changed.
        """
        rows, digest = intake.rows[self._bank], hashlib.sha256()
        digest.update(msgspec.msgpack.encode(intake.summaries))
        edges = rows.around.graph.edges if rows.around else ()
        for array in (rows.keys, rows.features, *edges):
            digest.update(np.ascontiguousarray(array).data)
        if spread := intake.spread.get(self._bank):
            digest.update(spread.digest.to_bytes(8))
        else:
            with Path(self._site.data).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.digest()

    def _read(self, terms: Terms, plan: Plan, mapping: BankMapping) -> Intake:
        frame, mapping = in_agreed_terms(read_table(self._site.data), mapping)
        self._require_columns(frame, terms)
        rows, summary = prepare(frame, terms.schema, edges=self._read_edges(terms))
        # An empty period is no refusal, or refusals would tell when the bank has rows.
        bank, rows = self._bank, within(rows, terms.period)
        notes = misfit_notes(frame, terms.schema.roles)
        try:
            require_room({bank: rows})
        except RingfenceError as error:
            if terms.budget is None:
                raise
            notes.append(str(error))  # a refusal would tell of its size, with no noise
        names = names_for_card(frame, terms.schema, plan)
        return Intake(
            terms.schema, {bank: rows}, {bank: summary}, notes, {bank: mapping}, {bank: names}
        )

    def _read_on_spark(self, terms: Terms, plan: Plan, mapping: BankMapping) -> Intake:
        if plan.depends_on_holders or terms.schema.relations:
            raise RefusalError(self._bank, Reason.SPARK)
        cluster = self._on_spark.enter_context(spark_intake().Cluster(self._site.spark))
        table, mapping = cluster.open(self._site.data, mapping)
        self._require_columns(table.columns, terms)
        return cluster.take_in_own(self._bank, table, terms, plan, mapping)

    def _require_columns(self, frame: pl.DataFrame, terms: Terms) -> None:
        named = named_columns(terms.schema.roles, terms.schema.relations)
        if absent := [name for name in named if name not in header(frame)]:
            raise RefusalError(self._bank, Reason.ABSENT, absent)

    def _read_edges(self, terms: Terms) -> pl.DataFrame | None:
        """Those of the relations that the job names."""
        if not (wanted := terms.schema.relations.edges if terms.schema.relations else ()):
            return None
        if (edges := read_edges(self._site.edges, self._site.data)) is None:
            raise RingfenceError("The job reads edges. Start the bank with --edges.")
        return edges.filter(pl.col("relation").is_in(wanted))
