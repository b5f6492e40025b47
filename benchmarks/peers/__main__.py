"""`python -m benchmarks.peers MODULE worker|driver`: one of a peer's two processes.

The driver stands where an application's backend would. It answers each line of JSON on its input with another.
"""

import asyncio
import importlib
import json
import sys
from types import ModuleType

from temporalio.worker import Worker

from benchmarks.peers import agents, shared
from benchmarks.rig import tuned
from benchmarks.rig.children import tell


async def _work(peer: ModuleType) -> None:
    client = await peer.connect()
    async with (
        agents.SESSION,
        Worker(client, task_queue=shared.QUEUE, workflows=[peer.Conversation], plugins=peer.worker_plugins()),
    ):
        tell("ready")
        await asyncio.Event().wait()


async def _drive(peer: ModuleType) -> None:
    client = await peer.connect()
    while line := await asyncio.to_thread(sys.stdin.readline):
        request = json.loads(line)
        try:
            work = peer.ask(client, **request) if "text" in request else peer.start(client, **request)
            tell({"reply": await asyncio.wait_for(work, 60)})
        except Exception as error:
            tell({"error": f"{error!r}, from {error.__cause__!r}"})


if __name__ == "__main__":
    name, role = sys.argv[1:]
    tuned.run({"worker": _work, "driver": _drive}[role](importlib.import_module(f"benchmarks.peers.{name}")))
