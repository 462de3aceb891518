import csv
import io
import socket

import polars as pl
from servers import Server, payment, receive, suspicious

import ringfence
from ringfence.data.simulator import ROLES
from ringfence.service import limits


def test_a_verdict_leaves_the_queue_reaches_history_and_can_be_corrected(server):
    def queue():
        return [row["id"] for row in server.get("reviews", account="judged")["decisions"]]

    def fraud_rate():
        later = payment("other", counterparty="mule", time="2026-03-12T00:00:00Z")
        return server.history_of(later)["counterparty's known fraud rate over 7 days"]

    def give(label):
        return server.ask("POST", "labels", {"id": id, "label": label})["changed"]

    before = server.get("statistics")
    id = server.decide(suspicious("judged", counterparty="mule"))["id"]
    assert queue() == [id] == [row["id"] for row in server.get("alerts", limit=1)["decisions"]]
    assert (give("fraud"), give(True), queue()) == (1, 0, [])
    assert fraud_rate() > 0
    assert (give(0), fraud_rate()) == (1, 0)
    labels = server.get(f"decisions/{id}")["labels"]
    assert [(label["verdict"], label["by"]) for label in labels] == [
        ("fraud", "administrator"),
        ("genuine", "administrator"),
    ]
    expected = before["outcomes"] | {"false_alarms": before["outcomes"]["false_alarms"] + 1}
    assert server.get("statistics")["outcomes"] == expected


def test_labels_are_stored_all_or_none(server):
    id = server.decide(suspicious("unjudged"))["id"]
    labels = [{"id": id, "label": 1}, {"id": "unknown", "label": 1}]
    assert server.http.post("/v1/labels", json=labels).status_code == 404
    assert server.get(f"decisions/{id}")["status"] == "open"


def test_the_export_trains_a_model_and_holds_no_formula(trained, tmp_path):
    table = pl.read_parquet(trained.history).head(1000).drop("scenario")
    records = table.with_columns(pl.col("time").dt.to_string("iso"), is_fraud=0).to_dicts()
    records[0] |= {"counterparty": "=1+1", "credit_used": -1e-7}
    labels = table.head(900).select(id="payment_id", label="is_fraud")
    with Server(tmp_path, "--id", "payment_id") as server:
        server.ask("POST", "decisions/batch", records)
        server.ask("POST", "labels", labels.to_dicts())
        reviewed = server.http.get("/v1/reviews/export").text
        everything = server.http.get("/v1/reviews/export?unlabelled=true").text
    rows = list(csv.DictReader(io.StringIO(reviewed)))
    assert [int(row["is_fraud"]) for row in rows] == labels["label"].to_list()
    assert (rows[0]["counterparty"], rows[0]["credit_used"]) == ("'=1+1", "-0.0000001")

    (tmp_path / "bank.csv").write_text(everything)
    run = ringfence.train([tmp_path / "bank.csv"], compare=False, **ROLES.columns())
    file = run.report.banks[0].file
    assert (file.positives, file.unlabelled) == (labels["label"].sum(), 100)


def test_the_stream_sends_decisions_alerts_labels_and_statistics(server):
    with server.stream("?topics=decision,alert,label") as stream:
        answer = server.decide(suspicious("streamed"))
        server.ask("POST", "labels", {"id": answer["id"], "label": 1})
        decision, alert, label = (receive(stream) for _ in range(3))
    assert answer.items() <= decision.items()
    assert [m["type"] for m in (decision, alert, label)] == ["decision", "alert", "label"]
    with server.stream("?topics=statistics") as stream:
        assert receive(stream)["decisions"] == server.get("statistics")["decisions"]


def test_a_reader_that_reads_nothing_holds_up_no_payment_and_is_told_what_it_lost(server):
    narrow = server.connection()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    batches = 6
    with server.stream("?topics=decision", sock=narrow, max_queue=1) as stream:
        for _ in range(batches):
            answers = server.ask("POST", "decisions/batch", [suspicious(None)] * limits.BATCH_ROWS)
        messages = [receive(stream)]
        while messages[-1].get("id") != answers[-1]["id"]:
            messages.append(receive(stream))
    lost = sum(message["messages"] for message in messages if message["type"] == "dropped")
    kept = sum(message["type"] == "decision" for message in messages)
    assert lost > 0
    assert lost + kept == batches * limits.BATCH_ROWS
