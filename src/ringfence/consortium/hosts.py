"""`ringfence consortium start` and `ringfence bank start`: FLARE's own servers, in this process."""

import os
import runpy
import socket
import ssl
import sys
import time
from contextlib import closing
from http.client import HTTPException, HTTPSConnection

from nvflare.private.defs import SysCommandTopic, TrainingTopic
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors

from ringfence.consortium.flare_settings import KIT_VARIABLE, SITE_VARIABLE, lock_down
from ringfence.consortium.house_rules import read_rules
from ringfence.consortium.kits import Kit
from ringfence.consortium.own_rows import OwnRows
from ringfence.consortium.provisioning import ORGANISATION
from ringfence.consortium.site import Site
from ringfence.errors import RingfenceError

_MOST_REBUFFS = 4
_NEEDED_FOR_JOBS = {
    TrainingTopic.CHECK_STATUS,
    TrainingTopic.CHECK_RESOURCE,
    TrainingTopic.CANCEL_RESOURCE,
    TrainingTopic.DEPLOY,
    TrainingTopic.START_JOB,
    TrainingTopic.NOTIFY_JOB_STATUS,
    TrainingTopic.ABORT,
    SysCommandTopic.REPORT_VERSION,
}


def start_coordinator(kit: Kit) -> None:
    about = kit.about
    kit.require_valid_certificates()
    try:
        socket.create_server(("127.0.0.1", int(about.address.rpartition(":")[2]))).close()
    except OSError:
        raise RingfenceError(f"{about.address} is in use. Is the coordinator running?") from None
    lock_down(kit.workspace, coordinator=True)
    print(
        f"Coordinating {', '.join(about.members)} at {about.address}. Stop with Ctrl-C.", flush=True
    )
    os.environ[KIT_VARIABLE] = str(kit.folder)
    _run_flare(kit, "server")


def start_bank(site: Site) -> None:
    kit, about = site.kit, site.kit.about
    kit.require_valid_certificates()
    rules = read_rules(kit.policy_file)
    if rules.identities().get(about.name) != kit.identity().public:
        raise RingfenceError(
            f"{kit.policy_file} lists another key for {about.name} than its own. "
            "Send the operator this bank's public-keys.json again."
        )
    kit.ledger.debits()
    n_rows = OwnRows(site).count()
    lock_down(kit.workspace, coordinator=False)
    refuse_remote_commands()
    os.environ[SITE_VARIABLE] = site.to_json()
    print(
        f"{about.name} has {n_rows:,} rows, and offers {len(rules.columns)} columns to the "
        f"coordinator at {about.address}. Models go to {site.out}. Stop with Ctrl-C.",
        flush=True,
    )
    _await_coordinator(kit)
    print("Connected.", flush=True)
    _run_flare(kit, "client", f"uid={about.name}")


def _await_coordinator(kit: Kit) -> None:
    """Shake hands once. With a wrong certificate, FLARE would try for ever and say nothing."""
    startup = kit.workspace / "startup"
    tls = ssl.create_default_context(cafile=startup / "rootCA.pem")
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as FLARE, whose certificates are not strict
    rebuffs, told = 0, ""
    while rebuffs < _MOST_REBUFFS:
        try:
            tls.load_cert_chain(startup / "client.crt", kit.tls_key_file)
            with closing(HTTPSConnection(kit.about.address, timeout=10, context=tls)) as connection:
                connection.request("HEAD", "/")
                connection.getresponse()
            return
        except (ssl.SSLError, HTTPException, ConnectionResetError, BrokenPipeError):
            rebuffs += 1
        except OSError as error:  # it is not up yet, or its name or a firewall is wrong
            if (cause := error.strerror or str(error)) != told:
                print(f"Waiting for the coordinator: {cause}.", flush=True)
            rebuffs, told = 0, cause
        time.sleep(0.5)
    raise RingfenceError(
        f"This bank and the coordinator at {kit.about.address} do not accept each other's "
        "certificates. Both must use kits from the same `ringfence consortium init`."
    )


def refuse_remote_commands() -> None:
    """Take away FLARE's remote shell, log settings and the like.

    Its client checks its own rights file only if the server's message asks it to, so that file
    would not hold against a dishonest coordinator.
    """
    handlers = ClientRequestProcessors.request_processors
    handlers[:] = [h for h in handlers if set(h.get_topics()) <= _NEEDED_FOR_JOBS]


def _run_flare(kit: Kit, side: str, *settings: str) -> None:
    common = ["secure_train=true", f"org={ORGANISATION}", "config_folder=config"]
    sys.argv[1:] = ["-m", str(kit.workspace), "-s", f"fed_{side}.json", "--set", *common, *settings]
    runpy.run_module(f"nvflare.private.fed.app.{side}.{side}_train", run_name="__main__")
