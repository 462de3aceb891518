"""The demo's server."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from ringfence.service.demo.rounds import Rounds
from ringfence.service.demo.traffic import Script, Traffic
from ringfence.service.server import Address, serve
from ringfence.service.service import Service
from ringfence.service.startup import Launch


def serve_demo(out: Path, script: Script, address: Address) -> None:
    """Each start simulates new banks, so its store and ledger are removed when it ends."""
    print("Simulating ten banks. The figures say nothing of real ones.", flush=True)
    traffic = Traffic(script)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="live-", dir=out) as name:
        folder = Path(name)
        traffic.so_far().write_parquet(folder / "history.parquet")

        async def play(service: Service, url: str, key: str | None) -> None:
            rounds = Rounds(service, traffic, script, folder)
            service.consortium = rounds.progress
            print(f"Open {url}/{f'#key={key}' if key else ''}\nPress Ctrl-C to stop.", flush=True)
            await traffic.backfill(service)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(traffic.stream(service))
                tasks.create_task(rounds.keep_training())

        launch = Launch(
            db=str(folder / "ringfence.db"),
            history=folder / "history.parquet",
            id_field=traffic.roles.id,
            clock=traffic.clock,
        )
        serve(launch, address, play)
