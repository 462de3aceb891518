"""A bank's side of a run between hosts, whatever carries its messages."""

import hashlib
import logging
import re
from dataclasses import dataclass

import msgspec

from ringfence.bank.door import Door
from ringfence.bank.refusals import Reason, RefusalError, only_codes
from ringfence.bank.registry import encode
from ringfence.consortium.house_rules import HouseRules, read_rules
from ringfence.consortium.kits import write_secret
from ringfence.consortium.messages import VERSION, Ask, Envelope, Finish, Join, Meet, Message, Reply
from ringfence.consortium.outcome import OwnSide
from ringfence.consortium.own_rows import OwnRows
from ringfence.consortium.site import Site
from ringfence.errors import RingfenceError
from ringfence.federation.terms import Terms
from ringfence.learn.catalog import ALGORITHMS
from ringfence.learn.neural.task import require_device
from ringfence.privacy.keys import RunKey
from ringfence.privacy.ledger import Answered, Ledger, require_room
from ringfence.workflows.intake import Intake
from ringfence.workflows.plan import Plan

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
    rules: HouseRules
    own: OwnSide
    door: Door
    paid: bool = False


class Member:
    def __init__(self, site: Site) -> None:
        self._kit, self._out, self._bank = site.kit, site.out, site.kit.about.name
        self._rows = OwnRows(site)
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

    def close(self) -> None:
        """Let go of the run's rows."""
        self._run = None
        self._rows.close()

    def _act(self, message: Message) -> bytes:
        if isinstance(message, Join):
            self.close()
            self._run = self._join(message.terms, message.fitting.plan(message.terms))
            return encode(self._run.door.key)
        if (run := self._run) is None:
            raise RefusalError(self._bank, Reason.OUT_OF_ORDER)
        if isinstance(message, Meet):
            run.door.meet(message.keys, run.rules.identities(), message.coordinator)
        elif isinstance(message, Ask):
            self._pay(run)
            return run.door.respond(message.request)
        elif isinstance(message, Finish):
            if not (run.paid and self._kit.ledger.answers(run.own.terms.run, self._bank)):
                raise RefusalError(self._bank, Reason.OUT_OF_ORDER)
            self._finish(run.own, message.shared_model)
        return b""

    def _join(self, terms: Terms, plan: Plan) -> _Run:
        rules = self._admit(terms, plan)
        own = OwnSide.of(self._bank, terms, plan, self._rows.take_in(terms, plan))
        door = Door(
            self._bank,
            terms,
            own.holdings,
            policy=rules,
            identity=self._kit.identity(),
            journal=_Journal(self._kit.ledger, terms.run, self._bank),
            key=self._run_key(terms, own.intake),
        )
        log.info("Joined run %s with %s.", terms.run, ", ".join(terms.banks))
        return _Run(rules, own, door)

    def _admit(self, terms: Terms, plan: Plan) -> HouseRules:
        """The refusals that need no look at the rows."""
        if not re.fullmatch(r"[0-9a-f]{16}", terms.run):  # it names a folder
            raise RefusalError(self._bank, Reason.MALFORMED)
        rules = read_rules(self._kit.policy_file)
        rules.admit(self._bank, terms)
        # The door would refuse the shift test's single answers too, but only once the run is paid.
        if plan.drop_shifted and (reason := rules.objection_to_answer(terms, (), sealed=True)):
            raise RefusalError(self._bank, reason)
        if not self._is_paid(terms):
            debits = [*self._kit.ledger.debits(), terms.debit(self._bank)]
            require_room(debits, [self._bank], rules.most_epsilon_in_total)
        if ALGORITHMS[plan.model].neural:
            self._require_pytorch(plan.device)
        return rules

    def _require_pytorch(self, device: str) -> None:
        try:
            require_device(device)
        except RingfenceError as error:
            raise RefusalError(self._bank, Reason.NEURAL) from error

    def _run_key(self, terms: Terms, intake: Intake) -> RunKey:
        """A resumed run gets its key back, if its terms and rows are what they were."""
        digest = hashlib.sha256(encode(terms) + self._rows.fingerprint(intake)).digest()
        path = self._kit.folder / "run-keys" / terms.run
        if not path.exists():
            write_secret(path, digest + RunKey().private)
        stored = path.read_bytes()
        if stored[:32] != digest:
            raise RefusalError(self._bank, Reason.DATA_CHANGED)
        return RunKey(stored[32:])

    def _is_paid(self, terms: Terms) -> bool:
        return any(
            (d.run, d.budget) == (terms.run, terms.budget) for d in self._kit.ledger.debits()
        )

    def _pay(self, run: _Run) -> None:
        """Not before the first query, so that a run which another bank refuses costs nothing."""
        if not (run.paid or self._is_paid(run.own.terms)):
            debit = run.own.terms.debit(self._bank)
            self._kit.ledger.debit([debit], cap=run.rules.most_epsilon_in_total)
        run.paid = True

    def _finish(self, own: OwnSide, shared_model: bytes) -> None:
        """How this goes depends on the rows, so the coordinator is not told."""
        run = own.terms.run
        try:
            folder = own.keep(shared_model, self._kit.ledger, self._out)
            log.info("Run %s is done. The models and the report are in %s.", run, folder)
        except Exception:
            log.exception("Run %s ended, but this bank's own model could not be made.", run)
