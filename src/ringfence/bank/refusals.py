"""Why a bank says no. Only the code leaves the bank, so no message can quote its data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum

from ringfence.errors import FederationError
from ringfence.learn.neural.queries import DivergedError
from ringfence.privacy.ledger import BudgetSpentError, LedgerError


class Reason(Enum):
    MALFORMED = "it could not read or run the request. Check that all run the same version"
    TOO_LARGE = "the query is past its size limit. Use fewer columns"
    OVERFLOW = "the sum could overflow 64 bits. Use a larger ε, or fewer rows"
    MEMORY = "the request needs more memory than it can spare. Drop --imbalance, or some columns"
    DIVERGED = "its weights grew without bound. Lower learning_rate, or the strategy's own settings"
    OUT_OF_ORDER = "the request's number is out of order, or was used for another request"
    NOT_PRIVATE = "the query has no privacy guarantee. Only a run with --exact may ask it"
    RUN_BUDGET = "the run has spent its whole budget"
    TOTAL_BUDGET = "the run would pass its cap on ε. Use a smaller ε or a new period"
    LEDGER = "its privacy ledger is locked, damaged or cannot be written. Its own log says which"
    EPSILON = "ε or δ is larger than its policy allows for one run"
    EXACT = "its policy does not allow exact sums. Drop --exact, or ask it to opt in"
    SINGLE = (
        "the answer would show its own exact figures, which needs a second opt-in. Add banks, "
        "drop --exact or --aggregate, or ask it to opt in"
    )
    PEERS = (
        "the strategy shows its model to the other banks, which its policy does not allow. "
        "Choose another strategy, or ask it to set allow_model_to_peers"
    )
    MEMBERS = "the roster has too few members, or one that it does not trust"
    COLLUDERS = "the run allows for fewer colluders than its policy asks"
    KEY = "a mask key is not signed by the member that it claims to be from"
    COLUMNS = "its policy does not offer these columns"
    ABSENT = "its file does not have these columns"
    ROLES = "the job's account or time is not the column that its policy names"
    VERSION = "it runs another version of Ringfence"
    NEURAL = "it lacks Ringfence's neural extra, or the GPU that the job asks for"
    SPARK = "its rows are on Spark, where only trees and regression by sums can be trained"
    DATA = "its file does not fit the job. Its own log says why"
    DATA_CHANGED = "its data or the run's terms have changed since the run began. Start a new run"


class RefusalError(FederationError):
    def __init__(self, bank: str, reason: Reason, names: Sequence[str] = ()) -> None:
        """`names` may hold only what the job or the policy says, never anything from a row."""
        super().__init__(f"{bank} refused: {reason.value}{': ' * bool(names)}{', '.join(names)}.")
        self.names = tuple(names)
        self.bank = bank
        self.reason = reason


@contextmanager
def only_codes(bank: str) -> Iterator[None]:
    """Turn any failure into a refusal. Its cause stays attached, for the bank's own log."""
    try:
        yield
    except RefusalError:
        raise
    except Exception as error:
        known = (reason for kind, reason in _CAUSES.items() if isinstance(error, kind))
        raise RefusalError(bank, next(known, Reason.MALFORMED)) from error


_CAUSES = {
    OverflowError: Reason.OVERFLOW,
    MemoryError: Reason.MEMORY,
    DivergedError: Reason.DIVERGED,
    LedgerError: Reason.LEDGER,
    BudgetSpentError: Reason.TOTAL_BUDGET,
}
