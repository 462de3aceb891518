"""What a training run found: the contents of report.json, which report.html shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import msgspec
import numpy as np

from ringfence.bank.registry import describe
from ringfence.data.preparation import FileSummary
from ringfence.kernels import threaded
from ringfence.metrics import Areas, Calibration, Catch, Confusion, Figure, Ranking, score_stability
from ringfence.models.blend import probabilities
from ringfence.models.model import Model
from ringfence.models.record import Protection, Round
from ringfence.privacy.ledger import Answered
from ringfence.privacy.spending import Spent
from ringfence.workflows.comparison import Comparison, Outcome, Tested
from ringfence.workflows.intake import Intake
from ringfence.workflows.notes import notes_on
from ringfence.workflows.plan import Plan

CONTESTANTS = ("alone", "federated", "undropped", "shared", "exact", "pooled")


class Quality(msgspec.Struct, frozen=True, kw_only=True):
    """None is "undefined": the rows tested had only one label."""

    auc_pr: Figure | None
    auc_roc: Figure | None
    gini: Figure | None


class Result(Quality, frozen=True, kw_only=True):
    confusion: Confusion  # at the model's own threshold
    f1: float | None
    recall_at_80_precision: float | None
    ks: float | None
    calibration: Calibration
    stability: float | None  # of the scores, from the training rows to the tested ones
    catch: Catch  # within the alert budget
    curve: list[tuple[float, float]]  # (recall, precision)


class BankReport(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    file: FileSummary
    threshold: float
    shared_weight: float
    tested_rows: int
    tested_positives: int
    tested_money: float | None  # in the positive rows
    results: dict[str, Result]
    gain: Quality | None  # federated less alone, on the same rows
    gain_from_drop: Quality | None  # federated less undropped
    epsilon_in_total: float | None  # over all runs in the ledger
    exact_runs: int | None


class Disclosure(msgspec.Struct, frozen=True, kw_only=True):
    """One kind of message that left each bank."""

    query: str
    description: str
    messages: int
    bytes: int
    budget_share: float


class Report(msgspec.Struct, frozen=True, kw_only=True):
    confidential: bool = True  # it holds figures without noise, from every bank's rows
    created: str
    model: str
    versions: list[str]  # of the models that this run made
    label: str | None
    features: list[str]
    imbalance: str
    dropped: list[str] | None  # by --drop-shifted, from the shared model
    protection: Protection
    basis: str
    held_out: bool  # whether the figures are from rows that no model or choice had seen
    alert_budget: float
    notes: list[str]
    mean: dict[str, Quality]  # over the banks for which it is defined
    mean_gain: Quality | None
    banks: list[BankReport]
    convergence: dict[str, list[tuple[int, float]]]  # (round, held-out AUC-PR)
    rounds: tuple[Round, ...]
    left_each_bank: list[Disclosure]


def build_report(
    intake: Intake,
    plan: Plan,
    shared: Model | None,
    models: Mapping[str, Model],
    comparison: Comparison,
    answered: Sequence[Answered],
    spent: Mapping[str, Spent],
) -> Report:
    measured = threaded(
        lambda item: _measure(*item, plan), list(enumerate(comparison.outcomes.values()))
    )
    banks = [
        _bank_report(name, intake.summaries[name], models[name], outcome, *found, spent.get(name))
        for (name, outcome), found in zip(comparison.outcomes.items(), measured, strict=True)
    ]
    mean = _mean_areas([areas for _, areas in measured])
    record = next(iter(models.values())).record
    return Report(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model=plan.model,
        versions=[model.version for model in (shared, *models.values()) if model],
        label=intake.schema.roles.label,
        features=[feature.name for feature in intake.schema.features],
        imbalance=plan.imbalance,
        dropped=None if record.shifted is None else list(record.shifted),
        protection=record.protection,
        basis=comparison.basis,
        held_out=comparison.held_out,
        alert_budget=plan.tuning.alert_budget,
        notes=notes_on(intake, record.protection),
        mean={name: _quality(areas) for name, areas in mean.items()},
        mean_gain=_gain(mean, over="alone"),
        banks=banks,
        convergence=comparison.convergence,
        rounds=record.rounds,
        left_each_bank=disclosures(answered),
    )


def disclosures(answered: Sequence[Answered]) -> list[Disclosure]:
    by_query = defaultdict(list)
    for answer in answered:
        by_query[answer.query].append(answer)
    return [
        Disclosure(
            query=query,
            description=describe(query),
            messages=len(answers),
            bytes=sum(answer.size for answer in answers),
            budget_share=sum(answer.spend for answer in answers),
        )
        for query, answers in by_query.items()
    ]


def _measure(seed: int, outcome: Outcome, plan: Plan) -> tuple[dict[str, Result], dict[str, Areas]]:
    results, areas = {}, {}
    for name in CONTESTANTS:
        if (tested := outcome.tested.get(name)) is not None and len(outcome.labels):
            ranking = Ranking(outcome.labels, tested.margins)
            areas[name] = ranking.areas(seed)
            confusion = Confusion.of(outcome.labels, tested.flagged)
            results[name] = Result(
                **msgspec.structs.asdict(_quality(areas[name])),
                confusion=confusion,
                f1=confusion.f1,
                recall_at_80_precision=ranking.recall_at(0.8),
                ks=ranking.ks(),
                calibration=Calibration.of(outcome.labels, probabilities(tested.margins)),
                stability=_stability(tested),
                catch=ranking.catch(plan.tuning.alert_budget, outcome.amounts),
                curve=ranking.curve(),
            )
    return results, areas


def _stability(tested: Tested) -> float | None:
    return score_stability(tested.usual, tested.margins) if len(tested.usual) else None


def _bank_report(
    name: str,
    file: FileSummary,
    model: Model,
    outcome: Outcome,
    results: dict[str, Result],
    areas: dict[str, Areas],
    spent: Spent | None,
) -> BankReport:
    amounts, positive = outcome.amounts, outcome.labels == 1
    return BankReport(
        name=name,
        file=file,
        threshold=model.threshold,
        shared_weight=model.record.shared_weight,
        tested_rows=len(positive),
        tested_positives=int(positive.sum()),
        tested_money=None if amounts is None else float(np.nansum(np.abs(amounts[positive]))),
        results=results,
        gain=_gain(areas, over="alone"),
        gain_from_drop=_gain(areas, over="undropped"),
        epsilon_in_total=spent.epsilon if spent else None,
        exact_runs=spent.exact_runs if spent else None,
    )


def _quality(areas: Areas, *, chance: float = 0.5) -> Quality:
    pr, roc, gini = map(Figure.of, (*areas, 2 * (areas.auc_roc - chance)))
    return Quality(auc_pr=pr, auc_roc=roc, gini=gini)


def _gain(areas: dict[str, Areas], *, over: str) -> Quality | None:
    if not {"federated", over} <= areas.keys():
        return None
    return _quality(Areas(*np.subtract(areas["federated"], areas[over])), chance=0.0)


def _mean_areas(banks: list[dict[str, Areas]]) -> dict[str, Areas]:
    defined = [bank for bank in banks if bank and not np.isnan(bank["alone"].auc_pr[0])]
    means = {}
    for name in defined[0] if defined else ():
        samples = np.array([bank[name] for bank in defined])
        # A resample that lost all of a bank's positives keeps that bank's own value.
        means[name] = Areas(*np.where(np.isnan(samples), samples[..., :1], samples).mean(axis=0))
    return means
