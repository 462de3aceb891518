"""The store's format, its seals, search and checkpoints, on SQLite and on PostgreSQL."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from servers import payment, run, suspicious

import ringfence
from ringfence.data.history import to_named
from ringfence.errors import RingfenceError
from ringfence.models import file
from ringfence.service.keys import Holder
from ringfence.service.problems import UnavailableError
from ringfence.service.reviews import Label, record_labels
from ringfence.service.startup import Launch, open_service
from ringfence.service.store import checkpoints, log, search
from ringfence.service.store.database import Database
from ringfence.service.store.tables import metadata
from ringfence.service.store.verification import verify
from ringfence.service.vault import VARIABLE, Vault


@pytest.fixture(autouse=True)
def secret_stays_in_the_test_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(VARIABLE, raising=False)


def session(db, records=(), frauds=(), **options):
    """Start, decide, label and stop. The ids are the records' places."""

    async def main():
        service = await open_service(Launch(db=db, **options))
        with closing(service.journal):
            async with service.running():
                for number, record in enumerate(records):
                    await service.decide(service.accept(record, "test", str(number)))
                await record_labels(service, [Label(id, True) for id in frauds], "test")
        return service

    return asyncio.run(main())


def execute(db, statement):
    with closing(Database(db)) as database, database.engine.begin() as connection:
        connection.execute(sa.text(statement))


def check(db, *anchors):
    with closing(Database(db)) as database:
        return verify(database, database.open_to_read(), *anchors)


def test_the_migrations_make_the_declared_tables(db):
    with closing(Database(db)) as database:
        database.open()
        with database.reading() as connection:
            options = {"version_table": "ringfence_version"}
            context = MigrationContext.configure(connection, opts=options)
            assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE decisions SET risk = 1 WHERE id = '1'", "Entry 3 was changed"),
        ("UPDATE decisions SET inputs = '{}' WHERE id = '0'", "Entry 2 was changed"),
        ("DELETE FROM decisions WHERE id = '1'", "Entry 3 was removed"),
        ("UPDATE events SET actor = 'other' WHERE kind = 'label'", "Entry 5 was changed"),
        ("UPDATE decisions SET status = 'genuine' WHERE id = '1'", "status of entry 3"),
        ("DELETE FROM events WHERE kind = 'label'", "end was cut off"),
    ],
)
def test_a_change_to_the_log_is_evident(db, statement, fault):
    session(db, [payment("a", amount=-0.0), suspicious("b"), payment("c\0")], frauds=["1"])
    before = check(db)
    assert (before.intact, before.entries) == (True, 5)
    execute(db, statement)
    assert fault in check(db, before.anchor).fault


def test_the_verify_command_reports_both_ways(tmp_path):
    session("ringfence.db", [payment("a")])
    assert "All 2 entries are intact" in run(tmp_path, "verify").stdout
    execute("ringfence.db", "UPDATE decisions SET action = 'block'")
    failed = run(tmp_path, "verify")
    assert (failed.returncode, failed.stderr[:26]) == (1, "Error: Entry 2 was changed")


def test_a_store_that_cannot_be_trusted_or_read_is_refused(monkeypatch):
    session("store.db", [payment("a")])
    with monkeypatch.context() as patch, pytest.raises(RingfenceError, match="another secret"):
        patch.setenv(VARIABLE, "x" * 32)
        session("store.db")
    shutil.copy("store.db", "copy.db")
    with pytest.raises(RingfenceError, match="secret is missing"):
        session("copy.db")
    execute("store.db", "DELETE FROM decisions")
    with pytest.raises(RingfenceError, match="no longer has entry 2"):
        session("store.db")
    execute("store.db", "UPDATE ringfence_version SET version_num = '9999'")
    with pytest.raises(RingfenceError, match="newer Ringfence"):
        session("store.db")
    Path("table.csv").write_text("a,b\n1,2\n" * 100)
    with pytest.raises(RingfenceError, match="not a database"):
        session("table.csv")
    with pytest.raises(RingfenceError, match="--db takes"):
        session("mysql://user:password@127.0.0.1/bank")


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    with pytest.raises(RingfenceError, match="encoding LATIN1"):
        session(postgres.new_database("LATIN1"))


def test_a_write_does_not_wait_for_ever_behind_another_program_s_lock(db):
    lock = "BEGIN IMMEDIATE"
    if "://" in db:
        db, lock = f"{db}?options=-c%20search_path%3Dpublic", "LOCK TABLE events"
    with closing(Database(db)) as database:
        database.open()
        with database.engine.connect() as other:
            other.exec_driver_sql(lock)
            with pytest.raises(UnavailableError), database.writing() as connection:
                connection.execute(sa.text("DELETE FROM events"))


def test_a_whole_batch_of_ids_is_found_within_an_old_sqlite_s_limit():
    session("store.db", [{}] * 3)
    with closing(Database("store.db")) as database, database.reading() as connection:
        connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        rows = log.find(connection, "id", ["0", *["none"] * 998, "2"])
    assert [row.id for row in rows] == ["0", "2"]


def test_a_key_whose_role_was_raised_in_the_store_stops_the_start():
    async def issue():
        service = await open_service(Launch(db="store.db"))
        with closing(service.journal):
            _, change = service.state.keys.issue(Holder("till", "scorer"))
            await service.journal.change_key(change, "test")

    asyncio.run(issue())
    assert session("store.db").state.keys.holders["till"].role == "scorer"
    execute("store.db", "UPDATE events SET body = replace(body, 'scorer', 'administrator')")
    with pytest.raises(RingfenceError, match="about a key"):
        session("store.db")


def test_a_model_s_category_may_have_the_name_of_an_engine_s_number():
    bands = {"monthly_income": ["low", "high"] * 50, "age": range(100), "bad": [1, 0] * 50}
    run = ringfence.train({"bank": pl.DataFrame(bands)}, label="bad", compare=False)
    served = session("store.db", [{"monthly_income": "low"}], model=run.models["bank"])
    assert served.state.tally.decisions == 1


def test_a_stored_model_outlasts_a_change_in_how_models_are_written(trained, monkeypatch):
    version = (model := ringfence.load(trained.model)).version
    session("store.db", model=model)
    as_before = file.to_bytes
    monkeypatch.setattr(file, "to_bytes", lambda contents: as_before(contents) + b"\n")
    assert session("store.db").state.release.live.decider.model.version == version
    execute("store.db", "UPDATE artifacts SET content = x'00' WHERE kind = 'model'")
    with pytest.raises(RingfenceError, match="was changed"):
        session("store.db")


def test_the_checkpoint_and_the_log_give_the_same_state(db):
    records = [payment("a", minute, bank="north") for minute in range(5)] + [suspicious("b")]
    live = session(db, records, frauds=["2"]).state
    from_checkpoint = session(db).state
    execute(db, "DELETE FROM checkpoints")
    from_log = session(db).state
    assert live.tally == from_checkpoint.tally == from_log.tally
    assert live.tally.decisions == 6
    assert len({state.history.to_bytes() for state in (live, from_checkpoint, from_log)}) == 1


def test_a_checkpoint_that_was_cut_short_leaves_the_one_before(db):
    vault, old, new = Vault("s" * 32), b"o" * 600_000, b"n" * 600_000
    with closing(Database(db)) as database:
        database.open()
        with database.writing() as connection:
            for data, steps, found in ((old, None, old), (new, 2, old), (new, None, new)):
                for step in list(checkpoints.steps_to_save(connection, data, vault))[:steps]:
                    connection.execute(step)
                assert checkpoints.load(connection, vault) == found
            assert connection.scalar(sa.text("SELECT count(*) FROM checkpoints")) == 3


def test_a_history_file_is_remembered_and_a_newer_one_counts_no_payment_twice():
    def earlier_payments(service):
        return to_named(service.state.history.peek(payment("a", 59)))["earlier payments"]

    records = [payment("a", minute) for minute in range(5)]
    pl.DataFrame(records[:2]).write_csv("old.csv")
    pl.DataFrame(records[:4]).write_csv("new.csv")
    assert earlier_payments(session("store.db", records[2:], history=Path("old.csv"))) == 5
    assert earlier_payments(session("store.db")) == 5
    assert earlier_payments(session("store.db", history=Path("new.csv"))) == 5


def test_search_pages_find_every_match_once_though_each_walks_few_rows(db, monkeypatch):
    records = [
        (suspicious if n % 4 == 0 else payment)(f"a{n % 3}", bank=f"b{n % 5}") for n in range(60)
    ]
    ticks = iter(range(10**6))
    session(db, records, clock=lambda: next(ticks))
    monkeypatch.setattr(search, "_ROWS_WALKED", 7)

    def find(equal, **bounds):
        found, before = [], None
        while True:
            page = search.search(connection, equal, before=before, limit=2, **bounds)
            found += page.decisions
            if (before := page.next) is None:
                return [int(row.id) for row in reversed(found)], found

    with closing(Database(db)) as database, database.reading() as connection:
        assert find({"account": "a1", "bank": "b0"})[0] == [10, 25, 40, 55]
        assert find({"status": "open"})[0] == list(range(0, 60, 4))
        assert find({"bank": "b1"}, min_risk=61)[0] == [16, 36, 56]
        assert find({"account": "' OR 1=1 --"})[0] == []
        times = [row.decided_at for row in reversed(find({})[1])]
        assert find({}, since=times[10], until=times[13])[0] == [10, 11, 12]
        assert find({}, since=log.EPOCH + timedelta(days=1))[0] == []
