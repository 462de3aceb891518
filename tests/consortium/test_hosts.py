"""Real FLARE processes on loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from consortia import NAMES, PLANTED, job, set_policy, set_up
from nvflare.fuel.flare_api.flare_api import new_secure_session
from nvflare.private.defs import SysCommandTopic
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors
from servers import COMMAND, eventually, free_port

import ringfence
from ringfence.consortium.checkpoints import Checkpoint
from ringfence.consortium.flare_settings import write_flare_job
from ringfence.consortium.hosts import refuse_remote_commands
from ringfence.consortium.kits import OPERATOR
from ringfence.consortium.operating import connected_banks
from ringfence.consortium.provisioning import make_kits


def kill_with_children(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for victim in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
    process.wait()


class Hosts:
    def __init__(self, folder, port):
        self.folder, self.port, self.running = folder, port, {}
        self.coordinator, self.kits = set_up(folder, port)

    def launch(self, name, *arguments):
        with (self.folder / f"{name}.out").open("w") as out:
            command = [*COMMAND, *map(str, arguments)]
            self.running[name] = subprocess.Popen(command, cwd=self.folder, stdout=out, stderr=out)

    def start(self, *names):
        for name in names:
            if name == "coordinator":
                self.launch(name, "consortium", "start", self.coordinator.folder)
            else:
                self.launch(name, "bank", "start", self.kits[name].folder, "--data", f"{name}.csv")

    def kill(self, name):
        kill_with_children(self.running.pop(name))

    def train(self, training, *options):
        job(self.folder, training)
        self.launch("train", "consortium", "train", self.coordinator.folder, "job.toml", *options)

    def in_mid_run(self):
        earlier = set(self.coordinator.runs.glob("*/rounds/000008.round"))
        eventually(lambda: set(self.coordinator.runs.glob("*/rounds/000008.round")) - earlier)

    def outcome(self):
        return self.running.pop("train").wait(240), (self.folder / "train.out").read_text()

    @property
    def latest(self):
        return Checkpoint.all_in(self.coordinator)[-1]


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    hosts = Hosts(tmp_path_factory.mktemp("hosts"), free_port())
    hosts.start("coordinator", *NAMES)
    yield hosts
    for name in list(hosts.running):
        hosts.kill(name)


def test_an_exact_run_outlasts_a_killed_bank_and_equals_the_in_process_one(hosts):
    hosts.train("exact = true")
    hosts.in_mid_run()
    hosts.kill("south")
    hosts.start("south")
    code, printed = hosts.outcome()
    assert code == 0, printed
    files = [hosts.folder / f"{name}.csv" for name in NAMES]
    expected = ringfence.train(files, label="fraud", exact=True, compare=False).shared
    found = ringfence.load(hosts.kits["south"].runs / "latest/shared.model")
    assert found.score_table(files[0]).equals(expected.score_table(files[0]))


def test_a_killed_coordinator_resumes_at_no_cost_and_a_private_run_outlasts_a_bank(hosts):
    hosts.train("")
    hosts.in_mid_run()
    hosts.kill("coordinator")
    code, printed = hosts.outcome()
    assert (code, "--resume" in printed, "Traceback" in printed) == (1, True, False)
    hosts.start("coordinator")
    n_rounds = len(list(hosts.latest.folder.glob("rounds/*.round")))
    hosts.train("", "--resume")
    further = hosts.latest.folder / f"rounds/{n_rounds + 3:06d}.round"
    eventually(lambda: further.exists() or hosts.running["train"].poll() is not None)
    hosts.kill("west")
    code, printed = hosts.outcome()
    hosts.start("west")
    assert (code, "did not get the model: west" in printed) == (0, True), printed
    assert hosts.kits["north"].ledger.spent("north").epsilon == 1
    assert ringfence.load(hosts.kits["north"].runs / "latest/north.model").record.protection.dropped


def test_a_shift_test_finds_like_banks_alike(hosts):
    job(hosts.folder)
    command = ("consortium", "shift", hosts.coordinator.folder, "job.toml", "--out", "shift")
    hosts.launch("train", *command)
    code, printed = hosts.outcome()
    assert code == 0, printed
    report = json.loads((hosts.folder / "shift/report.json").read_text())
    assert (report["dropped"], len(report["banks"])) == ([], 3)
    assert report["auc_before"] == pytest.approx(0.5, abs=0.1)
    assert hosts.kits["south"].ledger.answers(hosts.latest.folder.name, "south")


def test_a_bank_that_hangs_is_away_and_the_coordinator_is_not_blamed(hosts):
    def all_are_up():
        with suppress(ringfence.RingfenceError):
            return connected_banks(hosts.coordinator) == list(NAMES)

    eventually(all_are_up)
    hosts.running["south"].send_signal(signal.SIGSTOP)
    try:
        assert connected_banks(hosts.coordinator) == ["north", "west"]
    finally:
        hosts.running["south"].send_signal(signal.SIGCONT)


def test_a_job_against_a_banks_policy_is_refused(hosts):
    set_policy(hosts.kits["north"], most_epsilon_a_run=0.1)
    hosts.train('epsilon = 0.5\nbanks = ["north", "south"]')
    code, printed = hosts.outcome()
    assert code == 1
    assert printed.startswith("Error: north refused: ε or δ is larger")


def test_a_certificate_from_another_authority_is_refused(hosts):
    hosts.kill("west")
    _, stranger, _ = make_kits(
        ["west", "x"], hosts.folder / "other", host="localhost", port=hosts.port
    )
    shutil.copy(hosts.coordinator.workspace / "startup/rootCA.pem", stranger.workspace / "startup")
    hosts.launch("stranger", "bank", "start", stranger.folder, "--data", "west.csv")
    assert hosts.running.pop("stranger").wait(120) == 1
    assert "do not accept each other's certificates" in (hosts.folder / "stranger.out").read_text()
    eventually(lambda: connected_banks(hosts.coordinator) == ["north", "south"])


def test_even_the_operator_cannot_push_code_or_read_a_banks_files(hosts):
    write_flare_job(pushed := hosts.folder / "pushed", "run", ["north"])
    (pushed / "app/custom").mkdir()
    (pushed / "app/custom/extra.py").write_text("print('hello')")
    flare = new_secure_session(OPERATOR, str(hosts.coordinator.operator))
    try:
        flare_job = flare.submit_job(str(pushed))
        meta = flare.wait_for_job(flare_job, timeout=60, poll_interval=0.3)
        assert "BYOC not permitted" in str(meta)
        assert "INFO" in (hosts.kits["north"].workspace / "log.txt").read_text()
        assert "INFO" not in flare.cat_target("north", file="log.txt")
    finally:
        flare.close()
    assert not list(hosts.kits["north"].folder.rglob("extra.py"))


def test_a_bank_has_no_handler_for_a_dishonest_coordinators_shell_commands(monkeypatch):
    handlers = list(ClientRequestProcessors.request_processors)
    monkeypatch.setattr(ClientRequestProcessors, "request_processors", handlers)
    unwanted = {SysCommandTopic.SHELL, SysCommandTopic.CONFIGURE_SITE_LOG}
    assert unwanted <= {topic for handler in handlers for topic in handler.get_topics()}
    refuse_remote_commands()
    assert not unwanted & {topic for handler in handlers for topic in handler.get_topics()}


def test_nothing_that_the_coordinator_received_or_logged_holds_a_planted_value(hosts):
    if not Checkpoint.all_in(hosts.coordinator):
        hosts.train("")
        hosts.outcome()
    assert PLANTED in (hosts.folder / "north.csv").read_text()
    files = [path for path in hosts.coordinator.folder.rglob("*") if path.is_file()]
    seen = [path.read_bytes() for path in (*files, hosts.folder / "coordinator.out")]
    for path in filter(zipfile.is_zipfile, files):  # FLARE packs each job's logs
        with zipfile.ZipFile(path) as packed:
            seen += [packed.read(name) for name in packed.namelist()]
    assert sum(path.suffix == ".round" for path in files) > 20
    assert not any(PLANTED.encode() in content for content in seen)


def test_the_docs_page_leads_from_nothing_to_a_served_model(tmp_path):
    page = (Path(__file__).parents[2] / "docs/consortium.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    ports = {port: str(free_port()) for port in ("8000", "8002")}
    script = re.sub(r"\b800[02]\b", lambda found: ports[found[0]], script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "printed").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        code = shell.wait(300)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "printed").read_text()
    assert code == 0, printed
    assert "north has spent ε = 1" in printed
    assert re.search(r'"probability": ?0\.\d+', printed)
