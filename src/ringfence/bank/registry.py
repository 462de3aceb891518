"""Everything that a coordinator can ask of a bank. Whatever is not listed here is refused."""

import operator
from functools import reduce
from typing import TYPE_CHECKING

import msgspec

from ringfence.arrays import pack_array, unpack_array
from ringfence.federation.queries import Query, Step
from ringfence.federation.terms import Roster
from ringfence.learn import (
    bins,
    calibration,
    categories,
    census,
    fitting,
    resampling,
    sketch,
)
from ringfence.learn.boosting import queries as boosting
from ringfence.learn.logistic import fedavg, newton
from ringfence.learn.neural import private as private_network
from ringfence.learn.neural import queries as network
from ringfence.learn.private import descent, trees
from ringfence.learn.scorecard import cells as scorecard
from ringfence.learn.shift import queries as shift

QUERIES: tuple[type[Query], ...] = (
    census.LabelCounts,
    census.PositiveAccounts,
    sketch.GridCounts,
    categories.BucketCounts,
    categories.BucketLabels,
    boosting.Histograms,
    boosting.LeafUpdates,
    newton.NewtonSums,
    fedavg.LocalDescent,
    scorecard.BinLabels,
    descent.ClippedGradient,
    trees.LeafSums,
    network.ModelUpdate,
    network.HeldOutLoss,
    network.FraudDistances,
    private_network.NetworkGradient,
    calibration.ScoreCounts,
    calibration.PositiveAmounts,
    shift.BankRows,
    shift.BankBins,
    shift.BankProducts,
    shift.HeldOutScores,
    shift.WhichBankGradient,
)
# What these do to a row provably depends on no other row, not even through rounding.
PRIVATE_STEPS: tuple[type[Step], ...] = (
    bins.Bin,
    descent.SetBasis,
    descent.SetCurves,
    trees.AddTrees,
    private_network.SetInputs,
    private_network.SetNetwork,
    fitting.Rescale,
    resampling.Undersample,
    resampling.Restore,
)
STEPS: tuple[type[Step], ...] = (
    *PRIVATE_STEPS,
    resampling.Repeat,
    resampling.Synthesise,
    boosting.StartBoosting,
    boosting.PlantTrees,
    boosting.SplitLevel,
    boosting.AddFoldTrees,
    boosting.FinishBoosting,
    newton.SetFoldWeights,
    fedavg.PrepareDescent,
    network.StartNetwork,
    network.TrainLocally,
    network.Adopt,
    network.KeepBest,
    network.FinishNetwork,
)

if TYPE_CHECKING:
    AnyQuery = Query
    AnyStep = Step
else:
    AnyQuery = reduce(operator.or_, QUERIES)
    AnyStep = reduce(operator.or_, STEPS)


class Request(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One round trip. Steps ride along with the next query."""

    number: int
    roster: Roster
    steps: tuple[AnyStep, ...]
    query: AnyQuery | None  # only the roster's banks answer it
    sealed: bool = False  # a single answer for the coordinator to read, not one to mask


encode = msgspec.msgpack.Encoder(enc_hook=pack_array).encode
decode_request = msgspec.msgpack.Decoder(Request, dec_hook=unpack_array).decode


def describe(query_name: str) -> str:
    """What a query asks, in words."""
    docs = {query.__name__: query.__doc__ or "" for query in QUERIES}
    return docs.get(query_name, "").partition("\n")[0]
