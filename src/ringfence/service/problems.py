"""Why a request was refused. Any other `RingfenceError` is answered with 422."""

import msgspec

from ringfence.errors import RingfenceError


class UnauthorisedError(RingfenceError):
    status = 401


class ForbiddenError(RingfenceError):
    status = 403


class NotFoundError(RingfenceError):
    status = 404


class ConflictError(RingfenceError):
    status = 409


class TooLargeError(RingfenceError):
    status = 413


class TooOftenError(RingfenceError):
    status = 429

    def __init__(self, rate: int, wait: int) -> None:
        super().__init__(f"This key's rate is {rate:,} a second. Send it again in {wait} s.")
        self.wait = wait


class InternalError(RingfenceError):
    status = 500


class UnavailableError(RingfenceError):
    status = 503


class Problem(msgspec.Struct, frozen=True):
    """The cause and the remedy. It never quotes the request's data."""

    status: int
    detail: str

    @classmethod
    def of(cls, error: RingfenceError) -> "Problem":
        return cls(getattr(error, "status", 422), str(error))
