import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import KEY, Server, eventually, payment, receive, suspicious

import ringfence
from ringfence.service import limits


def test_a_row_scores_the_same_in_a_file_a_batch_alone_and_on_the_stream(trained, tmp_path):
    expected = ringfence.load(trained.model).score_table(trained.later, history=trained.history)
    records = trained.records
    with Server(tmp_path, trained.model, "--history", trained.history) as server:
        answers = server.ask("POST", "decisions/batch", records[:200])
        answers += [server.decide(record) for record in records[200:250]]
        with server.stream("?topics=") as stream:
            for record in records[250:]:
                stream.send(json.dumps(record))
                answers.append(receive(stream))
    assert [a["id"] for a in answers] == expected["payment_id"].to_list()
    assert [a["probability"] for a in answers] == expected["probability"].to_list()
    assert [a["model"]["risk"] for a in answers] == expected["risk"].to_list()
    without_history = ringfence.load(trained.model).score_table(trained.later)
    assert (without_history["probability"] != expected["probability"]).any()


def test_an_answer_has_its_reasons_and_lists_what_was_missing(server):
    answer = server.decide(suspicious("explained"))
    assert (answer["level"], answer["action"]) == ("critical", "block_and_alert")
    assert answer["engines"].keys() == {"card", "laundering", "unauthorised", "fake"}
    assert any("one-time code" in reason for reason in answer["reasons"])
    assert "monthly_income" in answer["missing"]
    assert answer.items() <= server.get(f"decisions/{answer['id']}").items()


def test_a_retry_after_a_dropped_connection_gets_the_first_decision_and_counts_once(server):
    body = json.dumps(payment("dropped"))
    with server.connection() as connection:
        connection.sendall(
            f"POST /v1/decisions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
            f"Idempotency-Key: a/1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(lambda: server.get("decisions", account="dropped")["decisions"])
    reordered = dict(reversed(payment("dropped").items()))
    assert server.decide(reordered, "a/1").items() <= server.get("decisions/a/1").items()
    assert server.send(payment("dropped", amount=1.0), "a/1").status_code == 409
    assert server.history_of(payment("dropped", 1))["earlier payments"] == 1


def test_the_same_id_from_many_clients_at_once_is_decided_once(server):
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(server.decide, [payment("raced", PAYMENT_ID=77)] * 32))
    assert all(answer == answers[0] for answer in answers)
    assert answers[0]["id"] == "77"
    assert server.history_of(payment("raced", 1))["earlier payments"] == 1


def test_a_whole_number_sent_as_a_float_names_the_same_payment_and_account(server):
    first = server.decide(payment(596.0, payment_id=78.0))
    assert first["id"] == "78"
    assert server.decide(payment(596, payment_id=78)) == first
    assert [found["id"] for found in server.get("decisions", account=596)["decisions"]] == ["78"]


def test_a_batch_refuses_only_its_bad_rows_and_they_do_not_become_history(server):
    good = payment("mixed", payment_id="m1")
    rows = [good, payment("mixed", otp_failures="many"), good, good | {"amount": 2}, [1]]
    first, wrong, repeated, conflict, nested = server.ask("POST", "decisions/batch", rows)
    assert first == repeated
    assert [wrong["status"], conflict["status"], nested["status"]] == [422, 409, 422]
    assert server.history_of(payment("mixed", 1))["earlier payments"] == 1


def test_a_batch_with_an_idempotency_key_is_safe_to_retry(server):
    def send():
        rows = [payment("batched"), payment("batched")]
        return server.ask("POST", "decisions/batch", rows, headers={"Idempotency-Key": "b"})

    assert send() == send()
    assert server.history_of(payment("batched", 1))["earlier payments"] == 2


def test_a_payment_dated_2099_does_not_wipe_history(server):
    server.decide(payment("ahead"))
    server.decide(payment("ahead", time="2099-01-01T00:00:00Z"))
    assert server.history_of(payment("ahead", 1))["payments in the last hour"] == 1
    assert server.get("statistics")["day"]["risk_sum"] > 0


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"amount": "SECRET"}', 422, "Field 'amount' must be a number"),
        (b'{"amount": true}', 422, "Field 'amount' must be a number"),
        (b'{"time": "SECRET"}', 422, "ISO 8601"),
        (b'{"time": false}', 422, "ISO 8601"),
        (b'{"note": {"a": "SECRET"}}', 422, "flat JSON object"),
        (b'{"amount": 1e999}', 422, "finite"),
        (b'{"amount": NaN}', 422, "not JSON"),
        (b'{"note": "\xff SECRET"}', 422, "UTF-8"),
        (b'{"note": "\\ud800"}', 422, "UTF-8"),
        (b"", 422, "not JSON"),
        (b'{"a":' + b"[" * 30_000, 422, "flat JSON object"),
        (b'{"payment_id": "SECRET\\u0000"}', 422, "printable"),
        (b'{"payment_id": "%b"}' % (b"x" * 201), 422, "200"),
        (b'{"note": "%b"}' % (b"x" * limits.BODY_BYTES), 413, "262,144"),
        (json.dumps(dict.fromkeys(range(limits.FIELDS + 1))).encode(), 413, "10000 fields"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_without_being_quoted(server, body, status, words):
    response = server.http.post("/v1/decisions", content=body)
    assert response.status_code == status
    assert words in response.json()["detail"]
    assert "SECRET" not in response.text


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "decisions/batch", json.dumps([{}] * (limits.BATCH_ROWS + 1)), 413),
        ("POST", "decisions/batch", "[" * 100_000, 422),
        ("POST", "labels", '{"id": "x", "label": "SECRET"}', 422),
        ("POST", "labels", '{"id": "x", "label": 1, "SECRET": 1}', 422),
        ("POST", "labels", '{"id": "SECRET", "label": 1}', 404),
        ("POST", "engines/SECRET", "{}", 404),
        ("POST", "files/models", "SECRET", 422),
        ("PUT", "release", '{"model": "0123456789ab"}', 404),
        ("GET", "SECRET", None, 404),
        ("PUT", "decisions", "{}", 405),
        ("GET", "decisions?limit=SECRET", None, 422),
        ("GET", "decisions/SECRET%00", None, 404),
        ("GET", "log/verification?anchor=SECRET", None, 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_routes_refuse_bad_input_too(server, method, path, body, status):
    response = server.http.request(method, f"/v1/{path}", content=body)
    assert response.status_code == response.json()["status"] == status
    assert "SECRET" not in response.text


def test_one_engine_sees_history_and_leaves_no_trace(server):
    server.decide(payment("tried"))
    result = server.ask("POST", "engines/card", payment("tried", 1, country="IN"))
    assert next(f for f in result["factors"] if f["name"] == "velocity")["score"] > 0
    assert server.history_of(payment("tried", 2))["earlier payments"] == 1


def test_metrics_count_decisions_and_refusals(server):
    def read(name):
        lines = server.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    names = "ringfence_decisions_total", "ringfence_refusals_total"
    before = [read(name) for name in names]
    server.decide(payment("counted"))
    server.send({"amount": "x"})
    assert [read(name) for name in names] == [count + 1 for count in before]
