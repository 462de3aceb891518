"""The default runner: all banks in this process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ringfence.bank.coordinator import Coordinator
from ringfence.bank.door import Door
from ringfence.bank.holdings import Holdings, RowSource, Spread
from ringfence.bank.liars import Plot, Rehearsal
from ringfence.bank.policy import OWNER_OF_ALL_FILES
from ringfence.data.rows import Rows
from ringfence.federation.terms import Terms
from ringfence.kernels import THREADS, threaded
from ringfence.models.blend import Blend
from ringfence.privacy.keys import Identity, RunKey
from ringfence.privacy.ledger import Answered, Ledger


class Tally(list[Answered]):
    """A journal that keeps no messages, as nothing in one process is ever asked twice."""

    def record(self, answered: Answered) -> None:
        if answered.query:
            self.append(answered._replace(message=None))

    def recall(self, number: int) -> None:
        return None


class InProcess:
    """Every bank behind its own door, with the same bytes, noise and masks as between hosts."""

    def __init__(
        self, banks: Mapping[str, Rows | Spread], terms: Terms, rehearsal: Rehearsal | None = None
    ) -> None:
        threads = -(-THREADS // len(banks))
        at_hand = {bank: rows for bank, rows in banks.items() if isinstance(rows, Rows)}
        self._holdings: dict[str, RowSource] = {
            bank: Holdings(rows, terms, threads=threads)
            if isinstance(rows, Rows)
            else rows.holdings(terms)
            for bank, rows in banks.items()
        }
        if rehearsal is not None:
            self._holdings |= Plot(at_hand, terms, rehearsal).holdings()
        self.answered = {bank: Tally() for bank in banks}
        identities, own_key = {bank: Identity() for bank in banks}, RunKey()
        self.doors = {
            bank: Door(
                bank,
                terms,
                holdings,
                policy=OWNER_OF_ALL_FILES,
                identity=identities[bank],
                journal=self.answered[bank],
                key=RunKey(),
            )
            for bank, holdings in self._holdings.items()
        }
        keys = [door.key for door in self.doors.values()]
        known = {bank: identity.public for bank, identity in identities.items()}
        threaded(lambda door: door.meet(keys, known, own_key.public), list(self.doors.values()))
        self.federation = Coordinator(terms, Wire(self.doors).deliver, own_key, keys)

    def margins(self) -> dict[str, np.ndarray]:
        """What the run left at each bank. This stands for each bank reading its own."""
        self.federation.flush()
        return {bank: holdings.margins() for bank, holdings in self._holdings.items()}

    def personal(self, bank: str, shared: Blend) -> Blend:
        """The shared model as one bank uses it, once `margins` has ended the run."""
        return self._holdings[bank].personal(shared)

    @contextmanager
    def charged_to(self, ledger: Ledger | None) -> Iterator[None]:
        """Debit the whole run first. What was asked is written once, however the run ends."""
        terms = self.federation.terms
        if ledger is not None:
            ledger.debit([terms.debit(bank) for bank in terms.banks])
        try:
            yield
        finally:
            if ledger is not None:
                asked = [(bank, a) for bank, answers in self.answered.items() for a in answers]
                ledger.record(terms.run, asked)


class Wire:
    """The transport. It stands apart so that no cycle keeps the banks' memory after a run."""

    def __init__(self, doors: Mapping[str, Door]) -> None:
        self._doors = doors

    def deliver(self, messages: Mapping[str, bytes]) -> dict[str, bytes]:
        answers = threaded(lambda bank: self._doors[bank].respond(messages[bank]), list(messages))
        return dict(zip(messages, answers, strict=True))
