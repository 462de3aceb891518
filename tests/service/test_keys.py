import re
import ssl
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from servers import Server, bearer, payment, receive
from websockets.exceptions import ConnectionClosed, InvalidStatus

from ringfence.service.problems import TooOftenError
from ringfence.service.rates import Allowance

OF_SCORERS = {"POST /v1/decisions", "POST /v1/decisions/batch"}
OF_BOTH = {
    "GET /v1/decisions/x",
    "GET /v1/engines",
    "POST /v1/engines/x",
    "GET /v1/me",
    "GET /metrics",
}
OF_ADMINISTRATORS = re.compile(r"\w+ /v1/keys|(POST|PUT|DELETE) /v1/(files|release)")


def routes(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return {f"{m.upper()} {re.sub('{.*}', 'x', path)}" for path in paths for m in paths[path]}


def refused(server, key, status):
    def answer(route):
        return server.http.request(*route.split(), headers={"Authorization": key}).status_code

    return {route for route in routes(server) if answer(route) == status}


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic the-administrator's-key"])
def test_only_the_health_check_answers_without_a_key(server, header):
    assert routes(server) - refused(server, header, 401) == {"GET /healthz"}


def test_each_role_reaches_only_its_own_routes(server):
    scorer, analyst = server.issue("till", "scorer"), server.issue("desk", "analyst")
    every = routes(server)
    assert every - refused(server, f"Bearer {scorer}", 403) == OF_SCORERS | OF_BOTH | {
        "GET /healthz"
    }
    of_administrators = set(filter(OF_ADMINISTRATORS.match, every))
    assert refused(server, f"Bearer {analyst}", 403) == OF_SCORERS | of_administrators
    with server.stream("?topics=", analyst) as stream:
        stream.send("{}")
        assert receive(stream)["status"] == 403


def test_the_stream_needs_a_key_and_ends_when_it_is_revoked(server):
    for key, status in (("wrong", 401), (server.issue("gateway", "scorer"), 403)):
        with pytest.raises(InvalidStatus, match=str(status)):
            server.stream("?topics=decision", key)
    key = server.issue("leaver", "analyst")
    with server.stream("?topics=decision", key) as stream:
        server.ask("DELETE", "keys/leaver")
        server.decide(payment("unseen"))
        with pytest.raises(ConnectionClosed, match="revoked"):
            receive(stream)
    assert server.http.get("/v1/me", headers=bearer(key)).status_code == 401


def test_a_batch_counts_against_a_key_s_rate_and_other_keys_go_on(server):
    key = server.ask("POST", "keys", {"name": "slow", "role": "scorer", "rate": 1})["key"]
    server.ask("POST", "decisions/batch", [{}] * 100, headers=bearer(key))
    for response in (server.send({}, key=key), server.http.get("/v1/me", headers=bearer(key))):
        assert response.status_code == 429
        assert 40 < int(response.headers["Retry-After"]) <= 100
    assert server.send({}).status_code == 200
    assert {"name": "slow", "role": "scorer", "rate": 1} in server.get("keys")


def test_an_allowance_gives_its_rate_and_saves_up_one_second_s_worth():
    now, admitted = 0.0, 0
    allowance = Allowance(8, lambda: now)
    for now in np.arange(100, 110, 1 / 64):  # noqa: B007
        with suppress(TooOftenError):
            allowance.admit()
            admitted += 1
    assert admitted == 8 + 10 * 8 - 1


def test_endless_headers_are_cut_off_before_any_key_is_read(server):
    with server.connection() as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Long: ")
        for _ in range(64):
            connection.sendall(b"a" * 2**20)
    assert server.http.get("/healthz", headers={"X-Long": "a" * 30_000}).status_code == 200


def test_the_first_key_is_shown_once_and_stored_hashed_and_tls_works(tmp_path):
    with Server(tmp_path, key=None) as first:
        (key,) = re.findall(r"rf_\S+", first.output)
        assert first.url.startswith("http://127.0.0.1:")
        assert first.send(payment("a"), key=key).json()["probability"] is None
    for file in tmp_path.iterdir():
        assert key.encode() not in file.read_bytes()
        assert file.stat().st_mode & 0o077 == 0

    trust = ssl.create_default_context(cafile=write_certificate(tmp_path))
    trust.check_hostname = False
    tls = "--tls-cert", "cert.pem", "--tls-key", "key.pem"
    with Server(tmp_path, *tls, key=None, verify=trust) as second:
        assert second.url.startswith("https://")
        assert second.send(payment("a"), key=key).status_code == 200
    assert "rf_" not in second.output


def test_python_serves_and_verifies_and_gets_its_ctrl_c_back(tmp_path):
    script = """import ringfence, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
ringfence.serve(port=0, db="own.db")
print(ringfence.verify("own.db").entries, signal.getsignal(signal.SIGINT).__name__)"""
    with Server(tmp_path, command=[sys.executable, "-c", script]) as server:
        server.decide(payment("a"))
    assert server.output.endswith("2 default_int_handler\n")


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    day, pem = timedelta(days=1), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "key.pem").write_bytes(key.private_bytes(pem, *form))
    return folder / "cert.pem"
