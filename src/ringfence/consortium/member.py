"""A bank's side of a run between hosts, whatever carries its messages."""

import hashlib
import logging
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from ringfence.bank.door import Door
from ringfence.bank.holdings import Holdings, RowSource
from ringfence.bank.refusals import Reason, RefusalError, only_codes
from ringfence.bank.registry import encode
from ringfence.consortium.house_rules import HouseRules, named_columns, read_rules
from ringfence.consortium.kits import Kit, write_secret
from ringfence.consortium.messages import VERSION, Ask, Envelope, Finish, Join, Meet, Message, Reply
from ringfence.consortium.outcome import keep_outcome
from ringfence.data.columns import header
from ringfence.data.graph.edges import read_edges
from ringfence.data.mapping import BankMapping
from ringfence.data.mapping_file import read_mapping
from ringfence.data.preparation import prepare
from ringfence.data.reading import read_table
from ringfence.errors import RingfenceError
from ringfence.federation.terms import Terms
from ringfence.learn.catalog import ALGORITHMS
from ringfence.learn.neural.task import require_device
from ringfence.privacy.keys import RunKey
from ringfence.privacy.ledger import Answered, Ledger, require_room
from ringfence.workflows.cards import names_for_card
from ringfence.workflows.intake import Intake, in_agreed_terms, misfit_notes, within
from ringfence.workflows.on_spark import spark_intake
from ringfence.workflows.plan import Plan
from ringfence.workflows.trials import from_date

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Journal:
    ledger: Ledger
    run: str
    bank: str

    def record(self, answered: Answered) -> None:
        self.ledger.record(self.run, [(self.bank, answered)])

    def recall(self, number: int) -> Answered | None:
        return self.ledger.recall(self.run, self.bank, number)


@dataclass
class _Run:
    terms: Terms
    plan: Plan
    rules: HouseRules
    intake: Intake
    holdings: RowSource
    door: Door
    paid: bool = False


class Member:
    def __init__(
        self,
        kit: Kit,
        data: Path | str,
        out: Path,
        edges: Path | None = None,
        mapping: Path | None = None,
        spark: str | None = None,
    ) -> None:
        self._kit, self._data, self._out, self._edges = kit, data, out, edges
        self._mapping, self._spark, self._on_spark = mapping, spark, ExitStack()
        self._bank = kit.about.name
        self._run: _Run | None = None

    def handle(self, envelope: bytes) -> Reply:
        """Why something failed goes to the bank's own log. Only a code goes back."""
        try:
            with only_codes(self._bank):
                opened = msgspec.msgpack.decode(envelope, type=Envelope)
                if opened.version != VERSION:
                    raise RefusalError(self._bank, Reason.VERSION, [VERSION])
                return Reply(answer=self._act(msgspec.msgpack.decode(opened.message, type=Message)))
        except RefusalError as refusal:
            cause = refusal.__cause__
            unexpected = None if isinstance(cause, RingfenceError) else cause
            log.warning("%s %s", refusal, cause or "", exc_info=unexpected)
            return Reply(refusal=refusal.reason.name, names=refusal.names)

    def _act(self, message: Message) -> bytes:
        if isinstance(message, Join):
            self._run = self._join(message.terms, message.plan)
            return encode(self._run.door.key)
        if (run := self._run) is None:
            raise RefusalError(self._bank, Reason.OUT_OF_ORDER)
        if isinstance(message, Meet):
            run.door.meet(message.keys, run.rules.identities(), message.coordinator)
        elif isinstance(message, Ask):
            self._pay(run)
            return run.door.respond(message.request)
        elif isinstance(message, Finish):
            if not (run.paid and self._kit.ledger.answers(run.terms.run, self._bank)):
                raise RefusalError(self._bank, Reason.OUT_OF_ORDER)
            self._finish(run, message.shared_model)
        return b""

    def _join(self, terms: Terms, plan: Plan) -> _Run:
        if not re.fullmatch(r"[0-9a-f]{16}", terms.run):  # it names a folder
            raise RefusalError(self._bank, Reason.MALFORMED)
        rules, ledger = read_rules(self._kit.policy_file), self._kit.ledger
        rules.admit(self._bank, terms)
        # The door would refuse the shift test's single answers too, but only once the run is paid.
        if plan.drop_shifted and (reason := rules.objection_to_answer(terms, (), sealed=True)):
            raise RefusalError(self._bank, reason)
        if not self._is_paid(terms):
            debits = [*ledger.debits(), terms.debit(self._bank)]
            require_room(debits, [self._bank], rules.most_epsilon_in_total)
        if self._spark and (plan.depends_on_holders or terms.schema.relations):
            raise RefusalError(self._bank, Reason.SPARK)
        if ALGORITHMS[plan.model].neural:
            self._require_pytorch(plan.device)
        intake = self._take_in(terms, plan)
        dated = from_date(intake.rows, terms)
        rows, spread = (dated.taught if dated else intake.rows)[self._bank], intake.spread
        holdings = spread[self._bank].holdings(terms) if spread else Holdings(rows, terms)
        door = Door(
            self._bank,
            terms,
            holdings,
            policy=rules,
            identity=self._kit.identity(),
            journal=_Journal(ledger, terms.run, self._bank),
            key=self._run_key(terms, intake),
        )
        log.info("Joined run %s with %s.", terms.run, ", ".join(terms.banks))
        return _Run(terms, plan, rules, intake, holdings, door)

    def _require_pytorch(self, device: str) -> None:
        try:
            require_device(device)
        except RingfenceError as error:
            raise RefusalError(self._bank, Reason.NEURAL) from error

    def _take_in(self, terms: Terms, plan: Plan) -> Intake:
        """Read once, so that the rows stay as they are for the whole run."""
        read = self._read_on_spark if self._spark else self._read
        try:
            intake = read(terms, plan, read_mapping(self._mapping, terms.schema.roles))
        except RefusalError:
            raise
        except (RingfenceError, OSError) as error:
            raise RefusalError(self._bank, Reason.DATA) from error
        for note in intake.notes:
            log.warning("%s", note)
        return intake

    def _read(self, terms: Terms, plan: Plan, mapping: BankMapping) -> Intake:
        frame, mapping = in_agreed_terms(read_table(self._data), mapping)
        self._require_columns(frame, terms)
        rows, summary = prepare(frame, terms.schema, edges=self._read_edges(terms))
        notes = misfit_notes(frame, terms.schema.roles)
        names = names_for_card(frame, terms.schema, plan)
        # An empty period is no refusal, or refusals would tell when the bank has rows.
        bank, rows = self._bank, within(rows, terms.period)
        return Intake(
            terms.schema, {bank: rows}, {bank: summary}, notes, {bank: mapping}, {bank: names}
        )

    def _read_on_spark(self, terms: Terms, plan: Plan, mapping: BankMapping) -> Intake:
        self._run = None
        self._on_spark.close()  # the workers let go of any earlier run's rows
        cluster = self._on_spark.enter_context(spark_intake().Cluster(self._spark))
        table, mapping = cluster.open(self._data, mapping)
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
        if (edges := read_edges(self._edges, self._data)) is None:
            raise RingfenceError("The job reads edges. Start the bank with --edges.")
        return edges.filter(pl.col("relation").is_in(wanted))

    def _run_key(self, terms: Terms, intake: Intake) -> RunKey:
        """A resumed run gets its key back, if its terms and rows are what they were."""
        rows, digest = intake.rows[self._bank], hashlib.sha256(encode(terms))
        edges = rows.around.graph.edges if rows.around else ()
        for array in (rows.keys, rows.features, *edges):
            digest.update(np.ascontiguousarray(array).data)
        for spread in intake.spread.values():
            digest.update(spread.digest.to_bytes(8))
        path = self._kit.folder / "run-keys" / terms.run
        if not path.exists():
            write_secret(path, digest.digest() + RunKey().private)
        stored = path.read_bytes()
        if stored[:32] != digest.digest():
            raise RefusalError(self._bank, Reason.DATA_CHANGED)
        return RunKey(stored[32:])

    def _is_paid(self, terms: Terms) -> bool:
        return any(
            (d.run, d.budget) == (terms.run, terms.budget) for d in self._kit.ledger.debits()
        )

    def _pay(self, run: _Run) -> None:
        """Not before the first query, so that a run which another bank refuses costs nothing."""
        if not (run.paid or self._is_paid(run.terms)):
            debit = run.terms.debit(self._bank)
            self._kit.ledger.debit([debit], cap=run.rules.most_epsilon_in_total)
        run.paid = True

    def _finish(self, run: _Run, shared_model: bytes) -> None:
        """How this goes depends on the rows, so the coordinator is not told."""
        try:
            folder = keep_outcome(
                shared_model,
                run.terms,
                run.plan,
                run.intake,
                run.holdings,
                self._kit.ledger,
                self._out,
            )
            log.info("Run %s is done. The models and the report are in %s.", run.terms.run, folder)
        except Exception:
            log.exception(
                "Run %s ended, but this bank's own model could not be made.", run.terms.run
            )
