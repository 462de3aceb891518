"""Install Ringfence into an empty environment outside the checkout, and try it as a new user would.

    python .ci/check_install.py [--source wheel|git] [--extras neural,spark] [--python python3.13]

The last commit is installed from git, and the working tree from a wheel.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

CHECKOUT = Path(__file__).resolve().parent.parent
TRAIN = (
    "train demo/banks/bank-01.csv demo/banks/bank-02.csv --label is_fraud --id payment_id "
    "--ignore bank,scenario,time --no-compare"
)
# A command that needs each extra.
USES = {
    "neural": f"{TRAIN} --model mlp --exact --set rounds=2 --out network",
    "spark": "score run/bank-01.model demo/banks/bank-03.csv --out spark.csv --spark local[2]",
    "consortium": "consortium init north south --out kits",
    "postgres": "verify --db postgresql://ringfence@127.0.0.1:{port}/ringfence",
}


def install(folder: Path, python: str, source: str, extras: list[str]) -> None:
    subprocess.run([python, "-m", "venv", folder / "env"], check=True)
    pip = [folder / "env/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    address = f"git+file://localhost{CHECKOUT.as_posix()}"  # older pips insist on a host
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
        address = next(folder.glob("*.whl")).as_uri()
    wanted = f"ringfence[{','.join(extras)}] @ {address}"
    subprocess.run([*pip, "install", "-c", CHECKOUT / "constraints.txt", wanted], check=True)


def run(folder: Path, line: str, *, fails_with: str = "") -> None:
    print(f"$ ringfence {line}", flush=True)
    command = [folder / "env/bin/ringfence", *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    as_expected = bool(done.returncode) == bool(fails_with) and fails_with in done.stderr
    if not as_expected or "Traceback" in done.stderr:
        sys.exit(f"It ended with {done.returncode}, not as expected:\n{done.stdout}{done.stderr}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def try_the_service(folder: Path) -> None:
    port, key, direct = free_port(), "a-key-for-this-check-only", build_opener(ProxyHandler({}))

    def fetch(path: str, body: bytes | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        with direct.open(Request(f"http://127.0.0.1:{port}/{path}", body, headers)) as answer:
            return answer.read()

    print("$ ringfence serve run/bank-01.model", flush=True)
    server = subprocess.Popen(
        [folder / "env/bin/ringfence", "serve", "run/bank-01.model", "--port", str(port)],
        cwd=folder,
        env=os.environ | {"RINGFENCE_API_KEY": key},
    )
    try:
        page, deadline = b"", time.monotonic() + 300
        while not page and server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
            with suppress(OSError):
                page = fetch("")
        files = re.findall(r'"(dashboard/[^"]+)"', page.decode())
        if not (files and all(map(fetch, files))):
            sys.exit("The dashboard was not served whole.")
        if not 0 < json.loads(fetch("v1/decisions", b'{"amount": 120}'))["probability"] < 1:
            sys.exit("The service gave no probability.")
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", choices=("wheel", "git"), default="wheel")
    parser.add_argument("--extras", default="")
    parser.add_argument("--python", default=sys.executable)
    asked = parser.parse_args()
    extras = [name for name in asked.extras.split(",") if name]
    os.environ.pop("PYTHONPATH", None)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        install(folder, asked.python, asked.source, extras)
        run(folder, "demo --out demo")
        run(folder, f"{TRAIN} --out run")
        try_the_service(folder)
        for extra, line in USES.items():
            # With its driver, the command gets as far as finding that no database is there.
            installed = "Cannot open the store" if extra == "postgres" else ""
            expected = installed if extra in extras else f"pip install '.[{extra}]'"
            run(folder, line.format(port=free_port()), fails_with=expected)
    print("The installed package works.")


if __name__ == "__main__":
    main()
