"""Crashes, a full disk, a stopped database, overload, and a second server."""

import asyncio
import itertools
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest
import sqlalchemy as sa
from servers import Server, eventually, payment, require, run

from ringfence.service import limits
from ringfence.service.problems import UnavailableError
from ringfence.service.startup import Launch, open_service


def test_kill_9_under_load_loses_no_answered_decision_and_no_history(db, tmp_path):
    answered = []

    def keep_paying(server, account):
        with suppress(httpx.TransportError):
            for number in itertools.count():
                answered.append(server.decide(payment(f"{account}-{number // 50}")))

    with Server(tmp_path, "--db", db) as server, ThreadPoolExecutor(8) as pool:
        server.decide(payment("victim", counterparty="crook"), "fraud")
        server.ask("POST", "labels", {"id": "fraud", "label": True})
        clients = [pool.submit(keep_paying, server, account) for account in "abcdefgh"]
        eventually(lambda: len(answered) > 300)
        server.stop(signal.SIGKILL)
    assert [client.exception() for client in clients] == [None] * 8

    with Server(tmp_path, "--db", db) as server:
        for answer in answered:
            assert answer.items() <= server.get(f"decisions/{answer['id']}").items()
        assert 0 <= server.get("statistics")["decisions"] - len(answered) - 1 <= 8
        stored = len(server.get("decisions", account="a-0")["decisions"])
        history = server.history_of(payment("a-0", 1, counterparty="crook"))
        assert history["earlier payments"] == stored > 0
        assert history["counterparty's known fraud rate over 7 days"] > 0
        assert server.get("log/verification")["intact"]

        second = run(tmp_path, "serve", "--port", 0, "--db", db)
        assert second.returncode == 1
        assert second.stderr.startswith("Error: Another Ringfence server is using the store")


def assert_503_and_then_recovery(server, outage):
    server.decide(payment("a", 0), "first")
    with outage:
        for _ in range(3):
            response = server.send(payment("a", 1), "second")
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert server.http.post("/v1/labels", json={"id": "first", "label": 1}).status_code == 503
        assert server.http.get("/healthz").status_code == 503
    eventually(lambda: server.http.get("/healthz").status_code == 200)
    server.decide(payment("a", 1), "second")
    assert server.history_of(payment("a", 2))["earlier payments"] == 2
    assert server.get("statistics")["decisions"] == 3
    assert server.get("decisions/first")["status"] is None
    assert server.get("log/verification")["intact"]
    assert server.stop() == 0
    assert "Traceback" not in server.output


def test_a_full_disk_gives_503_and_then_recovers(tmp_path):
    require(hasattr(resource, "prlimit"), "Linux's prlimit")

    @contextmanager
    def full_disk(pid):
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

    with Server(tmp_path) as server:
        assert_503_and_then_recovery(server, full_disk(server.process.pid))


def test_a_stopped_database_gives_503_and_then_recovers(postgres, tmp_path):
    @contextmanager
    def stopped():
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()

    with Server(tmp_path, "--db", postgres.new_database()) as server:
        assert_503_and_then_recovery(server, stopped())


def with_service(tmp_path, scenario):
    async def main():
        service = await open_service(Launch(db=str(tmp_path / "store.db")))
        try:
            await scenario(service)
        finally:
            service.journal.close()

    asyncio.run(main())


def test_a_commit_that_lands_but_is_never_confirmed_counts_once(tmp_path, monkeypatch):
    async def scenario(service):
        database = service.state.database

        def commit_and_lose_the_reply(connection):
            connection.commit()
            raise database.engine.dialect.loaded_dbapi.OperationalError("connection lost")

        with monkeypatch.context() as patch, pytest.raises(UnavailableError):
            patch.setattr(database.engine.dialect, "do_commit", commit_and_lose_the_reply)
            await service.decide(service.accept(payment("a"), "test", "once"))
        with database.reading() as connection:
            assert connection.scalar(sa.text("SELECT count(*) FROM decisions")) == 1
        await service.decide(service.accept(payment("a"), "test", "once"))
        assert service.state.tally.decisions == 1
        assert service.state.history.peek(payment("a", 1))[0] == 1

    with_service(tmp_path, scenario)


def test_more_traffic_than_the_queue_holds_is_refused_and_the_rest_is_decided(tmp_path):
    async def scenario(service):
        payments = [service.accept({"amount": n}, "test") for n in range(limits.QUEUE + 10)]
        outcomes = await asyncio.gather(*map(service.decide, payments), return_exceptions=True)
        assert [error.status for error in outcomes[limits.QUEUE :]] == [503] * 10
        assert service.state.tally.decisions == limits.QUEUE
        assert await service.decide(payments[-1])

    with_service(tmp_path, scenario)
