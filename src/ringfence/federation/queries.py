"""The three things that a coordinator can send: a step, a query, and a query fit for noise."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from ringfence.federation.partition import Partition
from ringfence.federation.vote import Vote

ONE = 1 << 20  # answers are integers, and this is their 1.0
MOST_CELLS = 1 << 23
_MOST_ROWS = 2**30


class Step(msgspec.Struct, frozen=True, kw_only=True, tag=True, forbid_unknown_fields=True):
    """A change to the run's state. What it does to a row may depend on that row alone."""

    needs_all_rows: ClassVar[bool] = False  # in one partition, to train on; only in exact runs
    changes_rows: ClassVar[bool] = False  # so it is taken again if partitions are joined

    @property
    def shows_peers(self) -> bool:
        """Whether it starts a method that passes a bank's model on to the other banks."""
        return False

    def apply(self, part: Partition) -> None:
        raise NotImplementedError


class Query(msgspec.Struct, frozen=True, kw_only=True, tag=True, forbid_unknown_fields=True):
    """A sum over rows. Banks answer it only in exact runs, unless it is a `PrivateQuery`.

    The first line of a subclass's docstring is what reports and ledgers show of it.
    """

    # Whether the answer says which bank gave it, so that masks would hide nothing. A bank then
    # treats it as a single answer, however it was asked.
    singles_out: ClassVar[bool] = False

    @property
    def size(self) -> int:
        """The length of the answer."""
        raise NotImplementedError

    @property
    def own_steps(self) -> tuple[Step, ...]:
        """Steps that only the banks which are asked take, before they answer."""
        return ()

    @property
    def row_limit(self) -> float:
        """The most that one row can add to one cell."""
        return ONE

    @property
    def never_negative(self) -> slice:
        """The cells that hold counts or the like. By default, all."""
        return slice(None)

    def is_possible(self, answer: np.ndarray, noise: float) -> bool:
        """Whether rows could have given this answer or total, under noise of this deviation."""
        most = _MOST_ROWS * self.row_limit + 10 * noise
        within = -most <= int(answer.min()) and int(answer.max()) <= most
        return within and int(answer[self.never_negative].min(initial=0)) >= -10 * noise

    def answer(self, part: Partition) -> np.ndarray:
        """A new int64 vector."""
        raise NotImplementedError

    def robust_total(self, vote: Vote) -> np.ndarray:
        """What stands for the sum when banks may lie. A query for an update applies the rule."""
        return vote.total()


class Shares(NamedTuple):
    """An answer before its rows are added up, so that the bank can clip each one's share.

    Row i adds `weights[c, i]` times its own pattern to channel c of the answer.
    """

    weights: np.ndarray  # (n_channels, n_rows) float64, scaled by ONE
    lengths: np.ndarray | float  # the Euclidean length of each row's pattern
    add_up: Callable[[np.ndarray], np.ndarray]  # from int64 weights to the answer


class PrivateQuery(Query, frozen=True, kw_only=True):
    """A query whose sensitivity the bank enforces by clipping, whatever the query's fields say."""

    spend: float  # the share of the run's budget; exact runs ignore it

    @property
    def bound(self) -> float:
        """The length to which a row's or an account's share is clipped, before scaling by ONE."""
        return 1.0

    @property
    def sensitivity(self) -> float:
        """The clipping bound, plus room for floating point and for rounding each cell."""
        return self.bound * ONE * (1 + 1e-5) + math.sqrt(self.size)

    def shares(self, part: Partition) -> Shares:
        raise NotImplementedError

    def answer(self, part: Partition) -> np.ndarray:
        weights, _, add_up = self.shares(part)
        return add_up(weights.astype(np.int64))


def to_integers(values: np.ndarray) -> np.ndarray:
    """Round to int64, refusing what would not fit rather than clipping it."""
    if not (np.abs(values) < 2.0**62).all():  # NaN fails too
        raise OverflowError("the answer does not fit in 64 bits")
    return np.rint(values).astype(np.int64).ravel()
