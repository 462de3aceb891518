"""How FLARE is set up so that a coordinator can ask queries of a bank, and do nothing else."""

import json
from pathlib import Path
from typing import Any

from ringfence.data.splitting import MOST_BANKS

TOPIC = "ringfence"
# How `start` tells the processes that FLARE launches where things are.
KIT_VARIABLE, SITE_VARIABLE = "RINGFENCE_KIT", "RINGFENCE_SITE"

_CONTROLLER = "ringfence.consortium.flare_parts.RingfenceController"
_EXECUTOR = "ringfence.consortium.flare_parts.RingfenceExecutor"

# A right that is not listed is denied, and so is every role but the operator's.
_AUTHORIZATION = {
    "format_version": "1.0",
    "permissions": {
        "project_admin": {
            "submit_job": "any",
            "manage_job": "any",
            "view": "any",
            "byoc": "none",
            "shell_commands": "none",
            "operate": "none",
        },
        **{role: {"byoc": "none"} for role in ("org_admin", "lead", "member")},
    },
}
_LOOPBACK = {"host": "127.0.0.1", "listen_host": "127.0.0.1"}
_LOG_SHARING = ("log_receiver", "site_log_streamer")


def lock_down(workspace: Path, *, coordinator: bool) -> None:
    """Write the site's own settings. Done at each start, so that no kit can loosen them."""
    local = workspace / "local"
    resources = json.loads((local / "resources.json.default").read_text())
    resources |= {
        "class_list_enforcement_mode": "enforce",
        "class_allow_list": [_CONTROLLER if coordinator else _EXECUTOR],
        "allow_log_streaming": False,
        "components": [c for c in resources["components"] if c["id"] not in _LOG_SHARING],
    }
    if coordinator:
        _keep_state_in(workspace, resources)
        resources["servers"][0]["max_num_clients"] = MOST_BANKS  # FLARE's own limit is 100
    else:
        resources["client"]["retry_timeout"] = 3600  # a bank outlasts a coordinator's restart
    _write(local / "resources.json", resources)
    _write(local / "authorization.json", _AUTHORIZATION)
    # A site's job processes talk to it in the clear, so that port must not face the network.
    _write(local / "comm_config.json", {"internal": {"scheme": "tcp", "resources": _LOOPBACK}})
    logs = json.loads((local / "log_config.json.default").read_text())
    logs["handlers"]["consoleHandler"]["level"] = "ERROR"
    _write(local / "log_config.json", logs)


def _keep_state_in(workspace: Path, resources: dict[str, Any]) -> None:
    """FLARE's default is a folder under /tmp, which all its users on a machine would share."""
    storage = resources["snapshot_persistor"]["args"]["storage"]
    storage["args"]["root_dir"] = str(workspace / "snapshots")
    (manager,) = (c for c in resources["components"] if c["id"] == "job_manager")
    manager["args"]["uri_root"] = str(workspace / "jobs")
    resources["servers"][0]["max_num_clients"] = 1000


def write_flare_job(folder: Path, run: str, banks: list[str]) -> None:
    """A job with no code in it, only the names of the two installed classes."""
    meta = {"name": run, "deploy_map": {"app": ["server", *banks]}, "min_clients": 1}
    workflow = {"id": TOPIC, "path": _CONTROLLER, "args": {"run": run}}
    executor = {"tasks": [TOPIC], "executor": {"path": _EXECUTOR, "args": {}}}
    config = folder / "app" / "config"
    config.mkdir(parents=True)
    _write(folder / "meta.json", meta)
    _write(config / "config_fed_server.json", {"format_version": 2, "workflows": [workflow]})
    _write(config / "config_fed_client.json", {"format_version": 2, "executors": [executor]})


def _write(path: Path, settings: dict[str, Any]) -> None:
    path.write_text(json.dumps(settings, indent=2))
