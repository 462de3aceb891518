"""`ringfence evaluate`: how a model does on labelled rows."""

import msgspec

from ringfence.data.agreed.mapping_file import MappingSource
from ringfence.data.columns import header
from ringfence.data.encoding import encode_amounts, encode_labels
from ringfence.data.formats.reading import as_frame
from ringfence.data.graph.matlab import is_matlab
from ringfence.data.labels import UNLABELLED, require_known_classes
from ringfence.errors import RingfenceError
from ringfence.learn.thresholds import Tuning
from ringfence.metrics import Calibration, Catch, Confusion, Figure, Ranking
from ringfence.models.model import Edges, Model, Table


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """None is "undefined", as an area is for rows of one label."""

    rows: int
    positives: int
    auc_pr: float | None
    auc_roc: float | None
    auc_pr_interval: tuple[float, float] | None
    auc_roc_interval: tuple[float, float] | None
    gini: float | None
    ks: float | None
    recall_at_80_precision: float | None
    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    confusion: Confusion
    calibration: Calibration
    mean_probability: float
    alert_budget: float
    catch: Catch


def evaluate(
    model: Model,
    table: Table,
    *,
    history: "Table | None" = None,
    edges: Edges = None,
    mapping: MappingSource = None,
    alert_budget: float = 0.01,
) -> Evaluation:
    """Measure the model on the table's labelled rows. Those with no label are history only."""
    tuning = Tuning(alert_budget=alert_budget)
    model, own, roles = model.with_mapping(mapping), as_frame(table), model.schema.roles
    frame = model.mapping.apply(own, filter(None, [roles.label]))
    labels = encode_labels(frame, roles)
    require_known_classes(frame, roles)
    if not (labelled := labels != UNLABELLED).any():
        raise RingfenceError("No row has a label. To score such a file, use `ringfence score`.")
    scored = table if is_matlab(table) else own  # such a file holds edges too
    p = model.predict_proba(scored, history=history, edges=edges)[labelled, 1]
    labels = labels[labelled]
    has_amounts = roles.amount is not None and roles.amount in header(frame)
    amounts = encode_amounts(frame, roles)[labelled] if has_amounts else None
    ranking, confusion = Ranking(labels, p), Confusion.of(labels, p >= model.threshold)
    pr, roc = map(Figure.of, ranking.areas())
    return Evaluation(
        rows=len(labels),
        positives=int(labels.sum()),
        auc_pr=pr.value if pr else None,
        auc_roc=roc.value if roc else None,
        auc_pr_interval=(pr.low, pr.high) if pr else None,
        auc_roc_interval=(roc.low, roc.high) if roc else None,
        gini=2 * roc.value - 1 if roc else None,
        ks=ranking.ks(),
        recall_at_80_precision=ranking.recall_at(0.8),
        threshold=model.threshold,
        precision=confusion.precision,
        recall=confusion.recall,
        f1=confusion.f1,
        confusion=confusion,
        calibration=Calibration.of(labels, p),
        mean_probability=float(p.mean()),
        alert_budget=alert_budget,
        catch=ranking.catch(tuning.alert_budget, amounts),
    )
