"""`ringfence consortium train`, `shift` and `status`: the operator's view of the runs."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from nvflare.fuel.flare_api import api_spec
from nvflare.fuel.flare_api.flare_api import Session, new_secure_session

from ringfence.consortium.checkpoints import Checkpoint, Status
from ringfence.consortium.flare_settings import write_flare_job
from ringfence.consortium.jobs import Job
from ringfence.consortium.kits import OPERATOR, Kit
from ringfence.errors import FederationError, RingfenceError
from ringfence.workflows.plan import Progress, no_progress

_STARTING_UP = 30  # seconds for the coordinator and the banks to come up
_POLL = 0.2


def run_job(
    kit: Kit, job: Job, *, resume: bool = False, progress: Progress = no_progress
) -> Checkpoint:
    """Run the job to its end. What goes wrong is a `FederationError`, and can be resumed."""
    checkpoint = _unfinished(kit, job) if resume else Checkpoint.create(kit, job)
    while checkpoint.is_live:  # only the command was interrupted, and the run went on
        progress(job.task, checkpoint.status.round, checkpoint.status.of)
        time.sleep(_POLL)
    if checkpoint.status.state == "done":
        return checkpoint
    with _connected(kit, _STARTING_UP) as flare:
        patience, stuck_at = _STARTING_UP if not resume else job.patience.comeback, -1
        while True:
            needed = checkpoint.remaining()
            present = _wait_for(flare, needed, patience, progress)
            if len(present) < (2 if job.survives_dropouts and resume else len(needed)):
                absent = ", ".join(sorted(set(needed) - set(present)))
                raise _stopped(checkpoint, f"These banks are not connected: {absent}.")
            status = _attempt(flare, checkpoint, present, progress)
            if status.state == "done":
                return checkpoint
            if status.state != "waiting" or status.round_trips == stuck_at:
                raise _stopped(checkpoint, status.message or "The run ended early.")
            patience, stuck_at = job.patience.comeback, status.round_trips


def connected_banks(kit: Kit) -> list[str]:
    with _connected(kit, 3) as flare:
        return _answering(flare)


def _unfinished(kit: Kit, job: Job) -> Checkpoint:
    for checkpoint in reversed(Checkpoint.all_in(kit)):
        order = checkpoint.order
        if msgspec.structs.replace(order.job, patience=job.patience) == job:
            if checkpoint.status.state != "done":
                return checkpoint
            break
    raise RingfenceError("This job has no unfinished run to resume. Leave out --resume.")


def _stopped(checkpoint: Checkpoint, cause: str) -> FederationError:
    status = checkpoint.status
    checkpoint.report(Status(state="failed", round_trips=status.round_trips, message=cause))
    if checkpoint.has_answers:
        cause += " Nothing is lost: once that is mended, run this again with --resume."
    return FederationError(cause)


@contextmanager
def _connected(kit: Kit, timeout: float) -> Iterator[Session]:
    kit.require_valid_certificates()
    unreachable = (api_spec.NoConnection, api_spec.InternalError, api_spec.SessionClosed)
    try:
        with redirect_stdout(io.StringIO()):  # FLARE prints that it is connecting
            flare = new_secure_session(OPERATOR, str(kit.operator), timeout=timeout)
        try:
            yield flare
        finally:
            flare.close()
    except (*unreachable, api_spec.AuthenticationError) as error:
        raise FederationError(
            f"The coordinator at {kit.about.address} does not answer. Start it with `ringfence "
            "consortium start`. If it stopped during a run, repeat this with --resume."
        ) from error


def _answering(flare: Session) -> list[str]:
    """FLARE lists a killed bank for minutes, so each is asked for a sign of life."""
    listed = sorted({client.name for client in flare.get_connected_client_list()})
    alive = _signs_of_life(flare, listed) if listed else []
    if alive is None:
        return [bank for bank in listed if _signs_of_life(flare, [bank])]
    return alive


def _signs_of_life(flare: Session, banks: list[str]) -> list[str] | None:
    """None if one of them hangs: FLARE's server waits longer for it than we are let wait."""
    try:
        statuses = flare.get_client_job_status(banks) or []
    except (api_spec.NoClientsAvailable, api_spec.NoReply):
        return []
    except (api_spec.NoConnection, api_spec.InvalidTarget):
        return None
    return sorted({s["client_name"] for s in statuses if s.get("status") != "no_reply"})


def _wait_for(
    flare: Session, needed: tuple[str, ...], patience: float, progress: Progress
) -> list[str]:
    deadline = time.monotonic() + patience
    while True:
        present = [bank for bank in _answering(flare) if bank in needed]
        progress("Waiting for the banks", len(present), len(needed))
        if len(present) == len(needed) or time.monotonic() > deadline:
            return present
        time.sleep(2 * _POLL)


def _attempt(
    flare: Session, checkpoint: Checkpoint, banks: list[str], progress: Progress
) -> Status:
    checkpoint.report(Status())
    task = checkpoint.order.job.task
    with TemporaryDirectory() as scratch:
        write_flare_job(Path(scratch, "job"), checkpoint.folder.name, banks)
        flare_job = flare.submit_job(str(Path(scratch, "job")))
    ended, asked_at = False, time.monotonic()
    while (status := checkpoint.status).state in ("starting", "running") and not ended:
        progress(task, status.round, status.of)
        time.sleep(_POLL)
        if time.monotonic() - asked_at > 2:
            ended = (flare.get_job_status(flare_job) or "").startswith("FINISHED")
            asked_at = time.monotonic()
    progress(task, int(status.state == "done"), 1)
    return status
