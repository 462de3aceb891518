"""The default runner: all banks in this process."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np

from ringfence.bank.coordinator import Coordinator
from ringfence.bank.door import Door
from ringfence.bank.holdings import Holdings
from ringfence.bank.policy import OWNER_OF_ALL_FILES
from ringfence.data.rows import Rows
from ringfence.federation.terms import Roster, Terms
from ringfence.kernels import THREADS, threaded
from ringfence.privacy.keys import Identity
from ringfence.privacy.ledger import Answered, Ledger
from ringfence.privacy.spending import Debit


class InProcess:
    """Every bank behind its own door, with the same bytes, noise and masks as between hosts."""

    def __init__(self, banks: Mapping[str, Rows], terms: Terms) -> None:
        threads = -(-THREADS // len(banks))
        self._holdings = {b: Holdings(rows, terms, threads=threads) for b, rows in banks.items()}
        self.answered: dict[str, list[Answered]] = defaultdict(list)
        identities = {bank: Identity() for bank in banks}
        self.doors = {
            bank: Door(
                bank,
                terms,
                holdings,
                policy=OWNER_OF_ALL_FILES,
                identity=identities[bank],
                record=self.answered[bank].append,
            )
            for bank, holdings in self._holdings.items()
        }
        keys = [door.key for door in self.doors.values()]
        for door in self.doors.values():
            door.meet(keys, {bank: identity.public for bank, identity in identities.items()})
        self.federation = Coordinator(terms, self.deliver)

    def deliver(self, request: bytes, roster: Roster) -> dict[str, np.ndarray]:
        answers = threaded(lambda bank: self.doors[bank].respond(request), roster)
        return dict(zip(roster, answers, strict=True))

    def margins(self) -> dict[str, np.ndarray]:
        """What the run left at each bank. This stands for each bank reading its own."""
        self.federation.flush()
        return {bank: holdings.margins() for bank, holdings in self._holdings.items()}

    @contextmanager
    def charged_to(self, ledger: Ledger | None) -> Iterator[None]:
        """Debit the whole run first. What was asked is written once, however the run ends."""
        terms = self.federation.terms
        if ledger is not None:
            ledger.debit([debit_for(bank, terms) for bank in terms.banks])
        try:
            yield
        finally:
            if ledger is not None:
                asked = [(bank, a) for bank, answers in self.answered.items() for a in answers]
                ledger.record(terms.run, asked)


def debit_for(bank: str, terms: Terms) -> Debit:
    return Debit(
        run=terms.run,
        bank=bank,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        budget=terms.budget,
        unit=terms.unit,
        period=terms.period,
    )
