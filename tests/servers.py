"""Real `ringfence serve` processes and a real PostgreSQL, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

KEY = "the-administrator's-key"
COMMAND = (sys.executable, "-m", "ringfence")


def require(found, what):
    """A missing tool skips its tests, except in CI, where that would hide them."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed.")
    return found


def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def environment(key=KEY):
    own = {name: v for name, v in os.environ.items() if not name.startswith("RINGFENCE_")}
    return own | ({"RINGFENCE_API_KEY": key} if key else {})


def run(folder, *arguments):
    command = [*COMMAND, *map(str, arguments)]
    options = {"cwd": folder, "env": environment(), "timeout": 120}
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def payment(account, minute=0, **fields):
    time = f"2026-03-02T11:{minute:02d}:00Z"
    return {"time": time, "account": account, "counterparty": "shop", "amount": 500.0} | fields


def suspicious(account, **fields):
    """A payment that the engine for unauthorised use blocks with an alert."""
    signs = {"otp_failures": 3, "login_failures": 3, "hours_since_sim_change": 1}
    return payment(account, amount=150_000, device_age_hours=1, **signs) | fields


class Server:
    def __init__(self, folder, *arguments, key=KEY, command=None, verify=True):
        command = command or [*COMMAND, "serve", "--port", "0", *map(str, arguments)]
        self.folder = folder
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(key),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.output = ""
        for line in self.process.stdout:
            self.output += line
            if line.startswith("Serving "):
                self.url = line.split()[-1]
                break
        else:
            pytest.fail(f"The server did not start:\n{self.output}")
        self.http = httpx.Client(
            base_url=self.url, headers=bearer(KEY), timeout=60, trust_env=False, verify=verify
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self, how=signal.SIGTERM):
        if self.process.returncode is None:
            self.process.send_signal(how)
            self.output += self.process.communicate(timeout=60)[0]
        return self.process.returncode

    def ask(self, method, path, body=None, **options):
        response = self.http.request(method, f"/v1/{path}", json=body, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def get(self, path, **query):
        return self.ask("GET", path, params=query)

    def send(self, record, id=None, key=KEY):
        headers = bearer(key) | ({"Idempotency-Key": id} if id else {})
        return self.http.post("/v1/decisions", json=record, headers=headers)

    def decide(self, record, id=None):
        response = self.send(record, id)
        assert response.status_code == 200, response.text
        return response.json()

    def history_of(self, record):
        return self.get(f"decisions/{self.decide(record)['id']}")["history"]

    def issue(self, name, role):
        return self.ask("POST", "keys", {"name": name, "role": role})["key"]

    def upload(self, kind, content):
        return self.ask("POST", f"files/{kind}", content=content)["version"]

    def stream(self, query="", key=KEY, **options):
        url = f"{self.url.replace('http', 'ws')}/v1/stream{query}"
        return connect(url, additional_headers=bearer(key), proxy=None, **options)

    def connection(self):
        return socket.create_connection(("127.0.0.1", self.http.base_url.port))


def receive(stream):
    return json.loads(stream.recv(timeout=60))


class Postgres:
    def __init__(self):
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        self._programs = Path(require(found, "PostgreSQL")).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="ringfence-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._databases = 0
        self._run("initdb", "-D", "data", "-U", "bank", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self, encoding="UTF8"):
        self._databases += 1
        name = f"store{self._databases}"
        address = "-h", "127.0.0.1", "-p", str(self._port), "-U", "bank"
        self._run("createdb", *address, "-E", encoding, "-l", "C", "-T", "template0", name)
        return f"postgresql://bank@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)
