"""The whole test: tell the banks apart, drop the most telling features, and try again.

After the third and fourth experiments of the federated credit-risk paper (docs/shift.md), which
pools the banks' rows for it. Here no row moves.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtri

from ringfence.errors import RingfenceError
from ringfence.learn.shift import correlation
from ringfence.learn.shift.adversary import Adversary, Area
from ringfence.learn.shift.correlation import Pair
from ringfence.learn.shift.findings import (
    BARELY,
    Attempt,
    BankShift,
    FeatureShift,
    Findings,
    PairShift,
)
from ringfence.learn.shift.panel import Contests, Panel
from ringfence.learn.shift.statistics import cramers_v, denoised, independence, stability_indices
from ringfence.learn.shift.tables import Tables, agree_on_bins
from ringfence.learn.training import Training
from ringfence.metrics import Figure

MOST_BANKS = 100  # each answers for every other, so the work grows with the square
STAGES = 4
_LEVEL = 0.01  # the chance that any feature of like banks is found to differ
_MOST_PAIRS_SHOWN = 20

# Shares of the test's budget. The tables get what these and the bins leave.
_FOR_SIZES, _FOR_PAIRS, _FOR_AUCS = 0.01, 0.12, 0.22
_FOR_CONTROL_TABLES, _FOR_CONTROL_AUC = 0.02, 0.06


def find_shift(
    training: Training, *, spend: float = 1.0, watch: Callable[[int], None] = lambda stage: None
) -> Findings:
    """Spend at most this share of the run's budget, and add it to `training.spent`.

    `watch` is told how many of the `STAGES` are done.
    """
    n_features = sum(len(training.features(categories=kind)) for kind in (False, True))
    require_testable(len(training.federation.banks), n_features)
    end = training.spent + spend
    watch(0)
    panel = Panel(training, spend=_FOR_SIZES * spend)
    columns, n_banks = agree_on_bins(panel, share=spend), len(panel.banks)
    watch(1)

    n_numbers = sum(column.edges is not None for column in columns)
    for_pairs = _FOR_PAIRS * correlation.is_affordable(panel, n_numbers, spend=_FOR_PAIRS * spend)
    later = (for_pairs + _FOR_AUCS + _FOR_CONTROL_TABLES + _FOR_CONTROL_AUC) * spend
    between = Contests.between(n_banks)
    tables = Tables.count(panel, columns, between, spend=end - training.spent - later)
    pairs = []
    if for_pairs:
        pairs = correlation.unlike_pairs(panel, tables, spend=for_pairs * spend, level=_LEVEL)
    watch(2)

    within = Contests.within(n_banks)
    halves = Tables.count(panel, columns, within, spend=_FOR_CONTROL_TABLES * spend)
    controls = Adversary(panel, halves).test((), spend=_FOR_CONTROL_AUC * spend)
    watch(3)

    features = [_feature(panel, tables, column) for column in range(len(columns))]
    order = _most_telling(tables, [feature.differs for feature in features], pairs)
    n_dropped, tried = _fewest_to_drop(Adversary(panel, tables, pairs), order, _FOR_AUCS * spend)
    watch(STAGES)
    return Findings(
        auc_before=_overall(tried[0]).auc,
        auc_after=_overall(tried[n_dropped]).auc,
        dropped=tuple(features[column].name for column in order[:n_dropped]),
        dropped_features=tuple(columns[column].feature for column in order[:n_dropped]),
        attempts=tuple(Attempt(n, _figure(_overall(tried[n]))) for n in sorted(tried)),
        banks=_banks(panel, tables, tried[0], tried[n_dropped], controls),
        features=tuple(sorted(features, key=lambda feature: (-feature.cramers_v, feature.p))),
        pairs=_pairs(panel, features, pairs) if for_pairs else None,
        silent=tuple(sorted(panel.silent)),
    )


def require_testable(n_banks: int, n_features: int = 1) -> None:
    if not 2 <= n_banks <= MOST_BANKS:
        raise RingfenceError(
            f"The shift test compares from 2 to {MOST_BANKS} banks, not {n_banks}. Give one file "
            "for each, and test more banks in groups."
        )
    if not n_features:
        raise RingfenceError("There is no feature to compare. Ignore fewer columns.")


def _most_telling(tables: Tables, differs: Sequence[bool], pairs: Sequence[Pair]) -> list[int]:
    """The columns that differ, in the order in which to drop them. One column always stays.

    The order is that of Cramér's V for the most unlike bank, as if it were as large as the others:
    plain V would overlook a small bank. A pair counts for both its columns until one has gone.
    """
    excess = np.array([found.excess for found in tables.contrasts(slice(None))])
    alone = excess * np.array(differs)[:, None]
    joint = np.zeros((len(pairs), excess.shape[1]))
    members = np.array([pair.columns for pair in pairs], int).reshape(-1, 2)
    joint[:] = np.reshape([pair.excess for pair in pairs], joint.shape)
    order: list[int] = []
    while len(order) < len(alone) - 1:
        telling = alone.copy()
        np.add.at(telling, members, joint[:, None])
        if not telling.any():
            break
        order.append(int(telling.max(axis=1).argmax()))
        alone[order[-1]] = joint[(members == order[-1]).any(axis=1)] = 0
    return order


def _fewest_to_drop(
    adversary: Adversary, order: Sequence[int], spend: float
) -> tuple[int, dict[int, list[Area]]]:
    """By bisection, so that the budget is divided among few tests. Also, what each test found."""
    tried: dict[int, list[Area]] = {}
    for_each = spend / (1 + len(order).bit_length())

    def is_enough(n_dropped: int) -> bool:
        tried[n_dropped] = adversary.test(order[:n_dropped], spend=for_each)
        return _overall(tried[n_dropped]).auc < BARELY

    if is_enough(0):
        return 0, tried
    return min(bisect_left(range(len(order) + 1), True, lo=1, key=is_enough), len(order)), tried


def _overall(areas: Sequence[Area]) -> Area:
    """That of the bank most easily told from the rest or, if none surely can be, the mean.

    The highest of many AUCs would be above 0.5 by luck alone.
    """
    sure = -ndtri(_LEVEL / len(areas))
    if told_apart := [area for area in areas if area.auc - sure * area.error > 0.5]:
        return max(told_apart)
    aucs, weights = np.array([(area.auc, 1 / max(area.error, 1e-3) ** 2) for area in areas]).T
    # Each bank's rows are among the others in every other contest, so the errors are not apart.
    error = math.sqrt(min(2, len(areas)) / weights.sum())
    return Area(float(np.average(aucs, weights=weights)), error)


def _figure(area: Area) -> Figure:
    reach = 1.96 * area.error
    return Figure(area.auc, max(area.auc - reach, 0.0), min(area.auc + reach, 1.0))


def _banks(panel: Panel, tables: Tables, *tests: Sequence[Area]) -> tuple[BankShift, ...]:
    def bank(index: int) -> BankShift:
        before, after, control = (_figure(areas[index % len(areas)]) for areas in tests)
        rows = float(max(round(tables.rows[index].sum()), 0))
        name = panel.banks[index]
        return BankShift(name=name, rows=rows, before=before, after=after, control=control)

    return tuple(map(bank, range(len(panel.banks))))


def _feature(panel: Panel, tables: Tables, index: int) -> FeatureShift:
    column, (table, noise) = tables.columns[index], tables.whole(index)
    feature = panel.training.federation.terms.schema.features[column.feature]
    found, counts = independence(table, noise), denoised(table, noise)
    stability = stability_indices(counts, noise)
    buckets = None
    if (ranking := column.ranking) is not None:
        buckets = tuple(np.argsort(ranking)[np.count_nonzero(ranking == 1) :].tolist())
    return FeatureShift(
        name=feature.name,
        kind=feature.kind,
        chi_square=found.chi_square,
        df=found.df,
        p=tables.p_value(index),
        cramers_v=float(cramers_v(counts)),
        stability_index=float(stability.max()),
        most_unlike=panel.banks[stability.round(9).argmax()],
        # As if there were a row of noise, or one rare value at a small bank would be enough.
        differs=tables.p_value(index, least_noise=1.0) < _LEVEL / len(tables.columns),
        edges=None if column.edges is None else tuple(column.edges.tolist()),
        buckets=buckets,
        counts=tuple(map(tuple, counts.round(1).tolist())),
    )


def _pairs(
    panel: Panel, features: Sequence[FeatureShift], pairs: Sequence[Pair]
) -> tuple[PairShift, ...]:
    def described(pair: Pair) -> PairShift:
        contest, (first, second) = int(pair.excess.argmax()), pair.columns
        at_bank, at_others = pair.correlations[contest].tolist()
        names = features[first].name, features[second].name
        bank = panel.banks[contest]
        return PairShift(features=names, bank=bank, at_bank=at_bank, at_others=at_others)

    return tuple(map(described, pairs[:_MOST_PAIRS_SHOWN]))
