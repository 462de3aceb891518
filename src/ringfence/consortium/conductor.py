"""The coordinator's side of a run between hosts, whatever carries its messages."""

from collections.abc import Iterable, Mapping

import msgspec

from ringfence.bank.coordinator import Coordinator
from ringfence.bank.registry import decode_request
from ringfence.consortium.calls import Heard, Line, call
from ringfence.consortium.checkpoints import Checkpoint, State, Status
from ringfence.consortium.messages import Ask, Finish, Fitting, Join, Meet, Message
from ringfence.errors import FederationError, RingfenceError
from ringfence.learn.shift.findings import Findings
from ringfence.privacy.keys import SignedKey
from ringfence.privacy.ledger import Answered
from ringfence.workflows.fitting import fit_shared, shared_model, watching
from ringfence.workflows.shift.report import build_report
from ringfence.workflows.shift.run import compare_banks

_RESERVE = 0.01  # of the budget, for a retry of the very last sum


class _AbsentError(FederationError):
    """The run cannot go on without these banks, but has lost nothing."""

    def __init__(self, banks: Iterable[str]) -> None:
        super().__init__(f"No answer came from {', '.join(sorted(banks))}.")


class Conductor:
    def __init__(self, checkpoint: Checkpoint, line: Line) -> None:
        self._checkpoint, self._line = checkpoint, line
        order = checkpoint.order
        self._job, self._terms = order.job, order.terms
        self._present = set(checkpoint.remaining())
        self._round_trips = 0
        self._answered: list[Answered] = []  # by one bank, for a shift test's report

    def run(self) -> None:
        """Start or resume the run. However it ends, the checkpoint's status says so."""
        with self._checkpoint.claimed():
            try:
                self._report("done", message=self._conduct())
            except _AbsentError as error:
                self._report("waiting", message=str(error))
            except RingfenceError as error:
                self._report("failed", message=str(error))
            except Exception as error:
                self._report("failed", message=f"The coordinator failed ({type(error).__name__}).")
                raise

    def _conduct(self) -> str:
        key, keys = self._checkpoint.key, self._gather_keys()
        self._to_all(Meet(keys, key.public))
        reserve = _RESERVE * self._job.survives_dropouts
        federation = Coordinator(self._terms, self._deliver, key, keys, reserve=reserve)
        if self._job.trains:
            return self._train(federation)
        self._keep_shift_report(compare_banks(federation, self._job.plan, self._progress))
        return ""

    def _keep_shift_report(self, findings: Findings) -> None:
        """It holds each bank's own counts, so it is not sent to the others."""
        build_report(findings, self._terms, self._answered).save(self._checkpoint.folder)

    def _progress(self, task: str, done: int, total: int) -> None:
        self._report("running", done=done, total=total)

    def _train(self, federation: Coordinator) -> str:
        plan = self._job.plan
        found = fit_shared(federation, plan, watching(self._progress, self._job.task))
        if found.shift is not None:
            self._keep_shift_report(found.shift)
        federation.flush()
        model = shared_model(found, self._terms.schema, plan)
        model.save(self._checkpoint.model_file)
        heard = self._call(dict.fromkeys(federation.banks, Finish(model.to_bytes())))
        if missed := ", ".join(sorted(set(self._terms.banks) - heard.answers.keys())):
            return f"These banks dropped out, and did not get the model: {missed}."
        return ""

    def _gather_keys(self) -> tuple[SignedKey, ...]:
        keys = self._checkpoint.banks_keys()
        answers = self._to_all(Join(self._terms, Fitting.of(self._job.plan)), needs_all=not keys)
        for bank, answer in answers.items():
            try:
                keys[bank] = msgspec.msgpack.decode(answer, type=SignedKey)
            except msgspec.DecodeError:
                raise FederationError(f"{bank} sent no usable key. Leave it out.") from None
        self._checkpoint.keep_banks_keys(keys)
        return tuple(keys.values())

    def _deliver(self, requests: Mapping[str, bytes]) -> dict[str, bytes]:
        """The transport. A round from the checkpoint is sent too, so that the banks catch up."""
        number, self._round_trips = self._round_trips, self._round_trips + 1
        stored = self._checkpoint.recall(number, requests)
        answers = self._ask({b: Ask(r) for b, r in requests.items() if b in self._present})
        if stored is None:
            self._checkpoint.keep(number, requests, answers)
        else:
            answers = stored
        if self._job.plan.drop_shifted and answers:
            self._note(requests[min(answers)], answers[min(answers)])
        return answers

    def _note(self, message: bytes, answer: bytes) -> None:
        """What the bank's own ledger will say, for the report."""
        request = decode_request(message)
        spend = getattr(request.query, "spend", 0.0) if self._terms.budget else 0.0
        name = type(request.query).__name__
        self._answered.append(Answered(request.number, name, spend, b"", "", len(answer)))

    def _to_all(self, message: Message, *, needs_all: bool = False) -> dict[str, bytes]:
        return self._ask(dict.fromkeys(sorted(self._present), message), needs_all=needs_all)

    def _ask(self, messages: Mapping[str, Message], *, needs_all: bool = False) -> dict[str, bytes]:
        answers, refusals = self._call(messages)
        # Under a robust rule, a bank that fails in mid-run is one more fault to withstand.
        robust = self._terms.rule != "sum" and not needs_all
        tolerable = robust and len(self._terms.banks) - len(answers) <= self._terms.faulty
        if refusals and not tolerable:
            raise FederationError("\n".join(sorted(map(str, refusals))))
        can_go_on = tolerable or (self._job.survives_dropouts and not robust and not needs_all)
        if (absent := messages.keys() - answers.keys()) and not (can_go_on and len(answers) > 1):
            raise _AbsentError(absent)
        self._present = set(answers)
        return answers

    def _call(self, messages: Mapping[str, Message]) -> Heard:
        return call(self._line, messages, self._job.patience)

    def _report(self, state: State, *, done: int = 0, total: int = 1, message: str = "") -> None:
        self._checkpoint.report(
            Status(
                state=state, round=done, of=total, round_trips=self._round_trips, message=message
            )
        )
