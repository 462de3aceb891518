import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import polars as pl
import pytest
from servers import Server, eventually, payment, receive, run, suspicious

import ringfence
from ringfence.service.provenance import convergence_beside

# The card engine's risk is then the amount itself, and the others abstain.
AMOUNT_IS_RISK = """
[engines.card.weights]
amount = 1.0
[limits]
large_amount = [0, 100]
"""


def test_a_swap_under_load_refuses_no_payment_and_outlasts_a_restart(trained, tmp_path):
    old, new = trained.run.models["bank-01"], trained.run.models["bank-02"]
    answers, done = [], threading.Event()

    def keep_paying(server):
        while not done.is_set():
            answers.append(server.decide(payment("a")))

    def live(server):
        return server.decide(payment("b"))["model"]["version"]

    with Server(tmp_path, trained.model) as server, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(keep_paying, server) for _ in range(4)]
        try:
            eventually(lambda: answers)
            with server.stream("?topics=model") as stream:
                server.ask("PUT", "release", {"model": server.upload("models", new.to_bytes())})
                assert receive(stream)["live"]["model"] == new.version
            eventually(lambda: answers[-1]["model"]["version"] == new.version)
        finally:
            done.set()
        assert [client.exception() for client in clients] == [None] * 4
        server.stop(signal.SIGKILL)
    assert answers[0]["model"]["version"] == old.version

    with Server(tmp_path, trained.model) as server:
        assert live(server) == new.version
        assert all(server.get(f"replays/{a['id']}")["identical"] for a in (answers[0], answers[-1]))
        server.ask("POST", "release/rollback")
        assert live(server) == old.version
        assert server.http.post("/v1/release/rollback").status_code == 409
    with Server(tmp_path, trained.folder / "shared.model") as server:
        assert live(server) == trained.run.shared.version


def test_a_backtest_and_a_shadow_foretell_what_a_candidate_does(db, trained, tmp_path):
    candidate, records = trained.run.models["bank-01"], trained.records
    expected = candidate.score_table(trained.later)["risk"].to_list()
    with Server(tmp_path, "--db", db, "--id", "payment_id") as server:
        pair = {
            "model": server.upload("models", candidate.to_bytes()),
            "engines": server.upload("engines", 'combine = "model"'),
        }
        server.ask("PUT", "release/shadow", pair)
        answers = server.ask("POST", "decisions/batch", records)
        assert {answer["probability"] for answer in answers} == {None}
        assert [server.get(f"decisions/{a['id']}")["shadow_risk"] for a in answers] == expected

        server.ask("POST", "labels", {"id": server.decide(suspicious("x"))["id"], "label": 1})
        tested = server.ask("POST", "backtests", pair)
        assert tested["agreement"] == server.get("release")["agreement"]
        assert tested["as_decided"]["caught"] == 1
        same = server.ask("POST", "backtests?limit=100", {})
        assert sum(row[a] for a, row in same["agreement"]["actions"].items()) == 100

        assert server.ask("PUT", "release", pair)["shadow"] is None
        assert server.decide(payment("y"))["decided_by"] == "model"


def test_each_score_on_a_band_s_edge_gets_one_band(tmp_path):
    (tmp_path / "engines.toml").write_text(AMOUNT_IS_RISK)
    edges = {0: "approve", 35: "approve", 35.5: "review", 36: "review", 60: "review", 61: "block"}
    edges |= {79: "block", 79.5: "block_and_alert", 80: "block_and_alert", 100: "block_and_alert"}
    with Server(tmp_path, "--engines", "engines.toml") as server:
        assert {score: server.decide({"amount": score})["action"] for score in edges} == edges


@pytest.mark.parametrize(
    ("weights", "words"), [("amount = 0.9", "add up to 0.9"), ("moon = 1.0", "'moon' is no factor")]
)
def test_a_bad_engine_file_is_refused_on_load(server, tmp_path, weights, words):
    text = f"[engines.card.weights]\n{weights}"
    assert words in server.http.post("/v1/files/engines", content=text).json()["detail"]
    (tmp_path / "bad.toml").write_text(text)
    refused = run(tmp_path, "serve", "--engines", "bad.toml", "--port", 0)
    assert refused.returncode == 1
    assert words in refused.stderr
    assert len(refused.stderr.splitlines()) == 1


def test_a_model_with_other_fields_is_refused_live_and_rebuilds_history_on_a_restart(
    trained, tmp_path
):
    table = pl.read_parquet(trained.history).select(
        "time", "is_fraud", card="account", sum="amount"
    )
    roles = {"label": "is_fraud", "time": "time", "account": "card", "amount": "sum"}
    (model,) = ringfence.train({"bank": table}, compare=False, **roles).models.values()
    model.save(tmp_path / "other.model")
    record = {"time": "2026-03-02T11:00:00Z", "card": "c", "sum": 5}
    with Server(tmp_path) as server:
        server.decide(record)
        swap = {"model": server.upload("models", model.to_bytes())}
        assert server.http.put("/v1/release", json=swap).status_code == 409
    with Server(tmp_path, "other.model") as server:
        assert server.history_of(record)["earlier payments"] == 1
        assert "sum" in server.get("engines")["card"]["fields"]


def test_the_pages_show_the_served_model_s_own_record(server, trained):
    record = trained.run.models["bank-01"].record
    rounds, privacy = server.get("rounds"), server.get("privacy")
    assert len(rounds["rounds"]) == len(record.rounds) > 0
    assert msgspec.json.encode(rounds["convergence"]) == msgspec.json.encode(
        trained.run.report.convergence
    )
    assert (privacy["description"], privacy["demo"]) == (record.protection.describe(), None)
    assert [b["name"] for b in server.get("banks") if b["trained"]] == [*record.protection.banks]
    assert not server.get("statistics")["simulated"]


def test_the_report_of_another_run_is_not_shown(trained, tmp_path):
    shutil.copy(trained.folder / "report.json", tmp_path)
    table = pl.read_parquet(trained.history).select("amount", "is_fraud")
    (other,) = ringfence.train({"bank-01": table}, label="is_fraud", compare=False).models.values()
    assert convergence_beside(tmp_path / "x.model", trained.run.shared)
    assert convergence_beside(tmp_path / "x.model", other) is None


def test_the_chosen_id_field_outlasts_a_swap_and_a_restart(trained, tmp_path):
    record = payment("a", reference="r-1")
    with Server(tmp_path, trained.model, "--id", "reference") as server:
        first = server.decide(record)
        swap = {"model": server.upload("models", trained.run.shared.to_bytes())}
        assert server.ask("PUT", "release", swap)["id_field"] == "reference"
        assert server.decide(record) == first
    with Server(tmp_path, trained.model) as server:
        assert server.decide(record) == first
        assert "amounts as INR" in server.output


def test_a_history_file_with_other_names_is_refused_with_a_remedy_that_serve_has(tmp_path):
    (tmp_path / "old.csv").write_text("time,card,amount\n1,a,5\n")
    refused = run(tmp_path, "serve", "--history", "old.csv", "--port", 0)
    assert "'account' or 'counterparty'" in refused.stderr
    assert "[fields]" in refused.stderr
