"""Why a bank says no. Only the code leaves the bank, so no message can quote its data."""

from enum import Enum

from ringfence.errors import FederationError


class Reason(Enum):
    MALFORMED = "it could not read or run the request. Check that all run the same version"
    TOO_LARGE = "the query is past its size limit. Use fewer columns"
    OVERFLOW = "the sum could overflow 64 bits. Use a larger ε, or fewer rows"
    OUT_OF_ORDER = "the request's number is out of order, or was used for another request"
    NOT_PRIVATE = "the query has no privacy guarantee. Only a run with --exact may ask it"
    RUN_BUDGET = "the run has spent its whole budget"
    TOTAL_BUDGET = "the run would pass its cap on ε. Use a smaller ε or a new period"
    LEDGER = "its privacy ledger is damaged or cannot be written. Its operator must restore it"
    EPSILON = "ε or δ is larger than its policy allows for one run"
    EXACT = "its policy does not allow exact sums. Drop --exact, or ask it to opt in"
    SINGLE = (
        "the answer would show its own exact figures, which needs a second opt-in. Add banks, "
        "drop --exact or --aggregate, or ask it to opt in"
    )
    MEMBERS = "the roster has too few members, or one that it does not trust"
    COLLUDERS = "the run allows for fewer colluders than its policy asks"
    KEY = "a mask key is not signed by the member that it claims to be from"


class RefusalError(FederationError):
    def __init__(self, bank: str, reason: Reason) -> None:
        super().__init__(f"{bank} refused: {reason.value}.")
        self.bank = bank
        self.reason = reason
