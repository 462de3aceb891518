"""Training again whenever enough new labels have come, for as long as the budget lasts."""

import asyncio
import logging
import sys
from pathlib import Path

import msgspec

from ringfence.errors import RingfenceError
from ringfence.models.model import load
from ringfence.privacy.ledger import Ledger
from ringfence.service import rollout
from ringfence.service.demo import training
from ringfence.service.demo.traffic import Script, Traffic, verdicts
from ringfence.service.provenance import Consortium, TrainingRun
from ringfence.service.service import Service
from ringfence.service.store.log import moment

logger = logging.getLogger(__name__)

_ACTOR = "(consortium)"


class Rounds:
    def __init__(self, service: Service, traffic: Traffic, script: Script, folder: Path) -> None:
        self._service, self._traffic, self._script, self._folder = service, traffic, script, folder
        self.progress = Consortium(cap=script.cap, labels_a_round=script.labels_a_round)

    async def keep_training(self) -> None:
        progress, tally = self.progress, self._service.state.tally
        try:
            while True:
                seen, progress.state, progress.new_labels = tally.labels, "training", 0
                self._service.feed.publish("round", progress)
                if not await self._run(len(progress.runs) + 1):
                    progress.state = "spent"
                    break
                progress.state = "waiting"
                while (new_labels := tally.labels - seen) < progress.labels_a_round:
                    progress.new_labels = new_labels
                    self._service.feed.publish("round", progress)
                    await asyncio.sleep(1)
        except (RingfenceError, OSError) as error:
            progress.state = "failed"
            logger.error("Training has stopped, and serving goes on: %s", error)
        self._service.feed.publish("round", progress)

    async def _run(self, number: int) -> bool:
        """False if the ledger refused the run."""
        service, folder, script = self._service, self._folder, self._script
        payments = self._traffic.so_far(await verdicts(service))
        await asyncio.to_thread(payments.write_parquet, folder / training.PAYMENTS)
        (folder / training.INCUMBENT).unlink(missing_ok=True)
        if incumbent := service.state.release.live.decider.model:
            incumbent.save(folder / training.INCUMBENT)
        job = training.Job(
            number=number,
            roles=self._traffic.roles,
            epsilon=script.epsilon,
            cap=script.cap,
            seed=script.seed,
        )
        result = await _in_child(folder, job)
        ledger = Ledger(folder / training.LEDGER)
        self.progress.spent = {b: ledger.spent(b).epsilon for b in payments["bank"].unique().sort()}
        if result is None:
            return False
        self.progress.runs.append(
            TrainingRun(
                number=number,
                at=moment(service.journal.clock()),
                rows=result.rows,
                epsilon=script.epsilon,
                shared=result.shared,
                blended=result.blended,
                incumbent=result.incumbent,
                published=await self._publish(result) if result.improves else None,
            )
        )
        return True

    async def _publish(self, result: training.Result) -> str:
        model = await asyncio.to_thread(load, self._folder / training.CANDIDATE)
        version = await rollout.upload(self._service, model, result.convergence)
        await rollout.swap(self._service, rollout.Candidate(model=version), _ACTOR)
        return version


async def _in_child(folder: Path, job: training.Job) -> training.Result | None:
    (folder / training.JOB).write_bytes(msgspec.json.encode(job))
    # In a session of its own, Ctrl-C does not reach it: the parent ends it, with no traceback.
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", training.__name__, folder),
        stdin=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        if await child.wait():
            raise RingfenceError(f"Its process ended with code {child.returncode}.")
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    result = (folder / training.RESULT).read_bytes()
    return msgspec.json.decode(result, type=training.Result | None)
