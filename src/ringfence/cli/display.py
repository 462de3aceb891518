"""What the commands show in a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

if TYPE_CHECKING:
    from ringfence.models.record import Record
    from ringfence.privacy.accounting import Budget
    from ringfence.privacy.ledger import Ledger
    from ringfence.workflows.evaluate import Evaluation
    from ringfence.workflows.plan import Progress
    from ringfence.workflows.report import Quality, Report


def console(*, stderr: bool = False) -> Console:
    """Names from users' files stay text, so Rich's markup is off."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    terminal = console(stderr=True)
    columns = ("{task.description}", progress.BarColumn(), progress.TimeElapsedColumn())
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=terminal, disable=not terminal.is_terminal) as bars:

        def update(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task)
            bars.update(tasks[task], completed=done, total=total)

        yield update


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def privacy_of(budget: "Budget | None") -> str:
    return "exact" if budget is None else f"ε = {budget.epsilon:g}, δ = {budget.delta:g}"


def show_run(report: "Report", out: Path) -> None:
    from ringfence.workflows.report_page import DROP_WORDS, NAMES, interval, score, signed, verdict

    tested = [bank for bank in report.banks if bank.results]
    shown = [n for n in ("alone", "federated", "pooled") if tested and n in tested[0].results]
    headings = [NAMES[n] for n in shown] + ["Gain", "95% interval"] * ("federated" in shown)
    lines: list[tuple[str, Mapping[str, Quality], Quality | None]] = [
        (bank.name, bank.results, bank.gain) for bank in tested
    ]
    if len(tested) > 1 and report.mean:
        lines.append(("mean", report.mean, report.mean_gain))
    print_table(
        ["AUC-PR", *headings],
        (
            [name, *(score(results[n].auc_pr) for n in shown)]
            + ([signed(gain.auc_pr), interval(gain.auc_pr, "+")] if gain else [])
            for name, results, gain in lines
        ),
    )
    print(f"Measured on {report.basis}.")
    if report.dropped is not None:
        print(f"Shifted columns dropped: {', '.join(report.dropped) or 'none'}.")
    for bank in tested:
        if change := bank.gain_from_drop:
            print(
                f"At {bank.name}, the drop {DROP_WORDS[verdict(change)]}: {signed(change.auc_pr)}."
            )
    print(report.protection.describe())
    for note in report.notes:
        print(f"Note: {note}")
    print(f"Report: {out / 'report.html'}")


def show_evaluation(found: "Evaluation", record: "Record") -> None:
    def figure(value: float | None, interval: tuple[float, float] | None = None) -> str:
        spread = "  (95% interval {:.3f} to {:.3f})".format(*interval) if interval else ""
        return "undefined" if value is None else f"{value:.4f}{spread}"

    catch, calibration = found.catch, found.calibration
    precise = figure(found.recall_at_80_precision)
    money = "" if catch.money is None else f" and {catch.money:,.0f} in money"
    lines = {
        "Rows": f"{found.rows:,}, of which {found.positives:,} positive",
        "AUC-PR": figure(found.auc_pr, found.auc_pr_interval),
        "AUC-ROC": figure(found.auc_roc, found.auc_roc_interval),
        "Gini": figure(found.gini),
        "KS": figure(found.ks),
        "Threshold": f"{found.threshold:.4g}, tuned for {record.goal}",
        "Precision": figure(found.precision),
        "Recall": f"{figure(found.recall)}  ({precise} at 80% precision)",
        "F1": figure(found.f1),
        "Calibration": (
            f"{found.mean_probability:.2%} predicted and {found.positives / found.rows:.2%} "
            f"observed; mean gap {calibration.error:.4f}, Brier score {calibration.brier:.4f}"
        ),
        "Alerts": f"the top {catch.alerts:,} hold {catch.positives:,.0f} positives{money}",
    }
    for name, text in lines.items():
        print(f"{name:<12} {text}")
    print(record.protection.describe())
    if record.confidential:
        print(f"This is {record.owner}'s own model. It is confidential, and no ε covers it.")


def show_ledger(ledger: "Ledger") -> None:
    from ringfence.workflows.report import disclosures

    debits = ledger.debits()
    for debit in debits:
        print(f"{debit.started}  run {debit.run}  {debit.bank}  {privacy_of(debit.budget)}")
        print_table(
            ("Asked", "Messages", "Bytes", "Budget"),
            (
                (d.description, f"{d.messages:,}", f"{d.bytes:,}", f"{d.budget_share:.0%}")
                for d in disclosures(ledger.answers(debit.run, debit.bank))
            ),
        )
    for bank in sorted({debit.bank for debit in debits}):
        epsilon, delta, exact_runs = ledger.spent(bank)
        print(f"{bank} has spent ε = {epsilon:g} and δ = {delta:g}. Exact runs: {exact_runs}.")
    if not debits:
        print("No run has asked anything yet.")
