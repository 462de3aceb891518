import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ringfence.privacy.accounting import Budget
from ringfence.privacy.ledger import BudgetSpentError, Ledger, LedgerError
from ringfence.privacy.spending import Debit, total_spent


def debit(epsilon=1.0, *, bank="north", period=None, unit="row"):
    budget = epsilon and Budget(epsilon=epsilon)
    return Debit(run="r", bank=bank, started="", budget=budget, unit=unit, period=period)


def test_runs_add_up_across_restarts_bank_by_bank(tmp_path):
    Ledger(tmp_path / "ledger.db").debit([debit(), debit(bank="south")])
    Ledger(tmp_path / "ledger.db").debit([debit(0.5), debit(None)])
    assert Ledger(tmp_path / "ledger.db").spent("north") == (1.5, 2e-6, 1)
    assert Ledger(tmp_path / "ledger.db").spent("south") == (1, 1e-6, 0)


@pytest.mark.parametrize(
    ("periods", "unit", "epsilon"),
    [
        ([(0, 10), (10, 20)], "row", 1),
        ([(0, 11), (10, 20)], "row", 2),
        ([(0, 10), (10, 20), None], "row", 2),
        ([(0, 10), (5, 15), (12, 20)], "row", 2),
        ([(0, 10), (10, 20)], "account", 2),
    ],
)
def test_only_overlapping_periods_add_up(periods, unit, epsilon):
    assert total_spent(debit(period=p, unit=unit) for p in periods).epsilon == epsilon


def test_runs_at_the_same_moment_never_overspend(tmp_path):
    def attempt(_):
        try:
            Ledger(tmp_path / "ledger.db").debit([debit()], cap=3)
        except BudgetSpentError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(8))) == 3
    assert Ledger(tmp_path / "ledger.db").spent("north").epsilon == 3


def drop_an_entry(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM debits WHERE position = 2")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a ledger" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(path.read_bytes().replace(b":1.0,", b":0.1,")),
        drop_an_entry,
    ],
)
def test_a_damaged_ledger_is_a_refusal(tmp_path, damage):
    ledger = Ledger(tmp_path / "ledger.db")
    ledger.debit([debit(), debit()])
    damage(ledger.path)
    with pytest.raises(LedgerError, match="damaged"):
        ledger.debit([debit()])


def test_a_ledger_that_another_program_holds_is_not_called_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr("ringfence.privacy.ledger._WAIT", 0.01)
    (ledger := Ledger(tmp_path / "ledger.db")).debit([debit()])
    with closing(sqlite3.connect(ledger.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(LedgerError, match="Another program holds"):
            ledger.debit([debit()])
    assert ledger.spent("north").epsilon == 1
