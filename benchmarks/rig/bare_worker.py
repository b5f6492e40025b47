"""The floor's worker process. Its argument is Temporal's address."""

import sys

from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.rig import tuned
from benchmarks.rig.bare import QUEUE, Bare, nothing


async def _work(address: str) -> None:
    await Worker(await Client.connect(address), task_queue=QUEUE, workflows=[Bare], activities=[nothing]).run()


if __name__ == "__main__":
    tuned.run(_work(sys.argv[1]))
