"""The test itself: against pooled rows, on like banks, and on shifts that were planted."""

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import dealt, payments, rows_and_terms, runner_for

from ringfence.bank.in_process import InProcess
from ringfence.bank.policy import OWNER_OF_ALL_FILES
from ringfence.data.roles import Roles
from ringfence.errors import FederationError
from ringfence.federation.partition import Partition
from ringfence.learn.bins import Bin, Binned
from ringfence.learn.shift.adversary import Adversary
from ringfence.learn.shift.correlation import unlike_pairs
from ringfence.learn.shift.detection import find_shift
from ringfence.learn.shift.panel import Contests, Panel
from ringfence.learn.shift.queries import FITTING, HELD_OUT, BankRows, Pick
from ringfence.learn.shift.tables import Tables, agree_on_bins
from ringfence.learn.training import Training
from ringfence.privacy.accounting import Budget
from ringfence.workflows.plan import Plan

BOTH_MODES = pytest.mark.parametrize("budget", [None, Budget()], ids=["exact", "private"])
MOST = pl.int_range(pl.len()) % 5 > 0
PLANTED = {
    "mean": pl.col("z") + 2,
    "spread": pl.col("z") * 6,
    "mix": pl.when(MOST).then(pl.lit("web")).otherwise("channel").alias("channel"),
    "gaps": pl.when(~MOST).then("amount").alias("amount"),
}


def banks(n_banks=2, *changes, n_rows=16_000, seed=0):
    """The last bank has the changes. y follows x closely."""
    frame = payments(n_rows, seed)
    frame = frame.with_columns(y=frame["x"] + np.random.default_rng(99).normal(0, 0.5, n_rows))
    frames = dealt(frame, n_banks)
    return frames | {max(frames): frames[max(frames)].with_columns(*changes)}


def found(frames, budget, spend=1.0):
    return find_shift(
        Training(federation=runner_for(frames, budget=budget).federation), spend=spend
    )


def test_exact_tables_are_those_of_the_pooled_rows():
    frames = banks(3, pl.col("visits") + 1, PLANTED["mix"], PLANTED["mean"], n_rows=6000)
    pooled = pl.concat(frame.with_columns(bank=pl.lit(name)) for name, frame in frames.items())
    for feature in found(frames, None).features:
        values = pooled[feature.name].fill_null("?" if feature.edges is None else np.inf).to_numpy()
        if feature.edges is not None:
            values = np.digitize(values.astype(np.float32), [*feature.edges, np.inf])
        table = stats.contingency.crosstab(pooled["bank"], values).count
        wanted = stats.chi2_contingency(table, correction=False)
        assert (feature.chi_square, feature.df, feature.p, feature.cramers_v) == pytest.approx(
            (wanted.statistic, wanted.dof, wanted.pvalue, stats.contingency.association(table))
        )


@pytest.mark.parametrize("n_banks", [2, 3])
def test_the_exact_regression_and_its_auc_are_scikit_learns_on_the_pooled_rows(n_banks):
    frames = banks(n_banks, pl.col("z") + 0.5, -pl.col("y"), n_rows=6000)
    rows, terms = rows_and_terms(frames, Plan(roles=Roles(label="fraud"), budget=None))
    panel = Panel(Training(federation=InProcess(rows, terms).federation), spend=1)
    columns = agree_on_bins(panel, share=1)
    tables = Tables.count(panel, columns, Contests.between(n_banks), spend=1)
    adversary = Adversary(panel, tables, unlike_pairs(panel, tables, spend=1, level=0.01))
    design = adversary.design(())
    scorers = design.scorers(adversary.fit(design))
    assert scorers.pairs

    def pooled(half):
        """Each shape's value in each row, times its prior deviation, and whose the row is."""
        x, first = [], []
        for bank, held in rows.items():
            Bin(columns=columns).apply(part := Partition(held, terms.shared_features))
            cells = scorers.cells(part.kept(Binned).bins[:, Pick(seed=0).rows(held.units, half)])
            x.append(design.shapes.toarray()[1:, cells + scorers.starts[:-1, None]].sum(axis=1).T)
            first += [bank == "bank-01"] * len(x[-1])
        return np.vstack(x) * np.sqrt(design.priors[0, 1:]), np.array(first), cells

    x, y, _ = pooled(FITTING)
    each_side = stats.hmean(np.bincount(y))
    model = LogisticRegression(tol=1e-8, max_iter=1000)
    model.fit(x, y, sample_weight=each_side / np.bincount(y)[y.astype(int)])
    x, y, last_banks = pooled(HELD_OUT)
    margins = model.decision_function(x)
    ours = scorers.margins(last_banks)[0]
    assert np.abs(ours - margins[-len(ours) :]).mean() < 0.01
    assert adversary.judge(scorers, spend=1)[0].auc == pytest.approx(
        roc_auc_score(y, margins), abs=1e-3
    )


@BOTH_MODES
@pytest.mark.parametrize("n_banks", [2, 5])
def test_a_random_split_drops_nothing(budget, n_banks):
    findings = found(banks(n_banks, n_rows=30_000), budget)
    assert findings.dropped == ()
    assert findings.auc_after == findings.auc_before == pytest.approx(0.5, abs=0.03)
    for bank in findings.banks:
        assert abs(bank.control.value - 0.5) < 1.3 * (bank.control.high - bank.control.low) < 0.2


@BOTH_MODES
@pytest.mark.parametrize(
    "kinds", [["mean"], ["spread"], ["mix"], ["gaps"], ["mean", "mix", "gaps"]]
)
def test_planted_shifts_are_dropped_and_nothing_else(budget, kinds):
    findings = found(banks(2, *(PLANTED[kind] for kind in kinds)), budget)
    assert set(findings.dropped) == {PLANTED[kind].meta.output_name() for kind in kinds}
    assert findings.auc_before > 0.78
    assert findings.auc_after < 0.55


@BOTH_MODES
def test_a_changed_correlation_is_seen_though_no_column_has_changed(budget):
    findings = found(banks(2, -pl.col("y")), budget)
    assert findings.dropped in (("x",), ("y",))
    assert findings.auc_before > 0.9 and findings.auc_after < 0.55
    pair = findings.pairs[0]
    assert pair.features == ("x", "y")
    assert (pair.at_bank, pair.at_others) == pytest.approx((0.89, -0.89), abs=0.1)


@BOTH_MODES
def test_a_small_bank_is_not_overlooked_beside_large_ones(budget):
    frames = banks(3, PLANTED["gaps"], n_rows=30_000)
    frames["bank-03"] = frames["bank-03"][:1200]
    findings = found(frames, budget)
    assert findings.dropped == ("amount",)
    assert (findings.features[0].name, findings.features[0].most_unlike) == ("amount", "bank-03")
    assert findings.auc_before == findings.banks[2].before.value > 0.75


def test_one_feature_always_stays():
    frames = {b: f.select("z", "fraud") for b, f in banks(2, PLANTED["mean"], n_rows=2000).items()}
    findings = found(frames, None)
    assert (findings.dropped, findings.auc_after) == ((), findings.auc_before)
    assert findings.auc_before > 0.8


def test_like_rows_of_one_account_are_not_taken_for_a_shift():
    def repeated(frame):
        return frame.with_row_index("card").join(pl.DataFrame({"visit": range(40)}), how="cross")

    frames = {bank: repeated(frame) for bank, frame in banks(n_rows=400).items()}
    plan = Plan(roles=Roles(label="fraud", account="card"), budget=None)
    findings = find_shift(Training(federation=InProcess(*rows_and_terms(frames, plan)).federation))
    assert max(feature.chi_square for feature in findings.features) > 300
    assert not any(feature.differs for feature in findings.features)
    assert findings.before.low < 0.5 < findings.before.high


@pytest.mark.parametrize("n_rows", [2, 40])
@BOTH_MODES
def test_tiny_banks_give_finite_figures_and_drop_nothing(budget, n_rows):
    findings = found(banks(n_rows=n_rows), budget)
    assert findings.dropped == ()
    assert msgspec.json.decode(msgspec.json.encode(findings), type=type(findings)) == findings


def test_it_spends_no_more_than_its_share_and_says_how_much():
    runner = runner_for(banks(3, PLANTED["mean"], PLANTED["gaps"]), budget=Budget(epsilon=3))
    training = Training(federation=runner.federation, spent=0.1)
    assert len(find_shift(training, spend=0.25).dropped) == 2
    for answered in runner.answered.values():
        assert 0.2 < sum(a.spend for a in answered) == pytest.approx(training.spent - 0.1)
    assert training.spent <= 0.35 + 1e-9


def test_a_query_about_one_bank_is_sealed_even_when_asked_as_a_sum():
    runner = runner_for(banks(3, n_rows=300), budget=None)
    with pytest.raises(FederationError, match="wrong length"):  # it is sealed, not masked
        runner.federation.sum(BankRows(spend=1))
    runner = runner_for(banks(3, n_rows=300), budget=None)
    for door in runner.doors.values():
        door._policy = msgspec.structs.replace(OWNER_OF_ALL_FILES, allow_exact_single_answers=False)
    with pytest.raises(FederationError, match="second opt-in"):
        runner.federation.sum(BankRows(spend=1))


def test_it_gets_the_full_noise_even_when_asked_as_a_sum(monkeypatch):
    deviations = []

    def no_noise(size, deviation):
        deviations.append(deviation)
        return np.zeros(size, np.int64)

    monkeypatch.setattr("ringfence.bank.door.discrete_gaussian", no_noise)
    with pytest.raises(FederationError):
        runner_for(banks(5, n_rows=300), budget=Budget()).federation.sum(query := BankRows(spend=1))
    assert deviations == pytest.approx([Budget().noise(1) * query.sensitivity] * 5)


@pytest.mark.parametrize("after", [4, 6, 9])
def test_a_bank_that_falls_silent_is_named_and_causes_no_drop(after):
    federation = runner_for(banks(3, n_rows=30_000), budget=Budget()).federation
    deliver = federation._transport

    def losing_one(messages):
        gone = federation.round_trips >= after
        return {b: a for b, a in deliver(messages).items() if not (gone and b == "bank-02")}

    federation._transport = losing_one
    findings = find_shift(Training(federation=federation))
    assert (findings.silent, findings.dropped) == (("bank-02",), ())
    assert findings.auc_before == pytest.approx(0.5, abs=0.04)
