"""The API against its own OpenAPI document."""

import subprocess
import sys

from servers import KEY, Server, environment, suspicious

# No schema can say which text is an engine file, an anchor or a model's number.
UNCHECKED = "positive_data_acceptance"
SHORT = "--phases", "fuzzing", "--max-examples", "4", "--seed", "1", "--no-shrink"


def test_generated_requests_get_only_the_documented_answers(trained, tmp_path):
    (config := tmp_path / "schemathesis.toml").write_text(
        # A batch answers 200, with a refusal in place of each bad payment.
        '[[operations]]\ninclude-path = "/v1/decisions/batch"\n'
        "checks.negative_data_rejection.enabled = false\n"
    )
    with Server(tmp_path, trained.model) as server:
        server.decide(suspicious("a"), "0")
        program = sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"
        command = [*program, "--config-file", config, "run", f"{server.url}/openapi.json", *SHORT]
        command += ["--header", f"Authorization: Bearer {KEY}", "--exclude-checks", UNCHECKED]
        options = {"cwd": tmp_path, "env": environment() | {"no_proxy": "127.0.0.1"}}
        found = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert found.returncode == 0, found.stdout + found.stderr
        assert server.get("log/verification")["intact"]
    assert "Traceback" not in server.output


def test_a_misspelt_filter_or_a_bare_number_for_a_time_is_refused(server):
    for query, cause in (("acount=a", "'acount'"), ("since=2026", "ISO 8601")):
        response = server.http.get(f"/v1/decisions?{query}")
        assert response.status_code == 422
        assert cause in response.json()["detail"]
    server.decide(suspicious("dated"))
    assert server.get("decisions", account="dated", since="2020-01-01")["decisions"]
    assert not server.get("decisions", account="dated", since="22000101")["decisions"]


def test_a_wrong_method_is_told_all_the_right_ones(server):
    assert server.http.patch("/v1/release").headers["Allow"] == "GET, PUT"


def test_a_label_from_a_table_of_floats_is_taken(server):
    server.decide(suspicious("floats"), "4711")
    assert server.ask("POST", "labels", {"id": 4711.0, "label": 1.0})["changed"] == 1
    assert server.http.post("/v1/labels", json={"id": 4711, "label": 0.5}).status_code == 422
