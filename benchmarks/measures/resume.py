"""The first turn of a conversation whose workflow has ended, on a worker that has never seen it."""

import time
from collections.abc import AsyncIterator
from functools import partial
from statistics import median

from benchmarks import workload
from benchmarks.report import Row, ratio_row
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import Deployment, reply_of
from benchmarks.timing import Chat, interleave, p50_of_each

CONTEXT_TOKENS = 16_000
"""Compacting at this size keeps the context near what 10 turns make. The row reports both."""

_QUEUED = 50


def stored_turns(bench: Bench) -> int:
    return bench.size(1000, quick=24)


async def run(bench: Bench) -> AsyncIterator[Row]:
    async with bench.hotplug(context_tokens=CONTEXT_TOKENS) as app:
        chat = await app.chat(compacts=True)
        await _fill(app, chat, stored_turns(bench))
        yield await compare(bench, app, chat)


async def compare(bench: Bench, app: Deployment, long: Chat) -> Row:
    """Restarts the worker for every pair of samples."""
    few, rounds = bench.size((10, 5), quick=(2, 1))
    names = f"{long.turns:,} turns stored", f"{few} turns stored"
    samples: dict[str, list[float]] = {name: [] for name in names}
    tokens: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        chats = dict(zip(names, (long, await app.chat()), strict=True))
        await _fill(app, chats[names[1]], few)
        await _go_cold(bench, app, *chats.values())
        samplers = {name: partial(_first_turn, app, chat, tokens[name]) for name, chat in chats.items()}
        for name, seconds in (await interleave(samplers, 1, pause=0.1)).items():
            samples[name] += seconds
    note = "Median context: " + " and ".join(f"{median(counts):,.0f}" for counts in tokens.values()) + " tokens."
    return ratio_row("First turn after resume, p50", "ms", p50_of_each(samples), 1.5, note)


async def _fill(app: Deployment, chat: Chat, turns: int) -> None:
    """Tool turns, queued so that the worker never waits for the driver."""
    for start in range(0, turns, _QUEUED):
        tags = [chat.next_tag() for _ in range(min(_QUEUED, turns - start))]
        sent = [await app.client.send(chat.id, workload.message(tag)) for tag in tags]
        await app.client.wait(chat.id, sent[-1].id)
        for tag, turn in zip(tags, sent, strict=True):
            workload.results_seen(tag, reply_of(await app.client.turn(chat.id, turn.id)))


async def _go_cold(bench: Bench, app: Deployment, *chats: Chat) -> None:
    await bench.settle()
    for chat in chats:
        # As the idle timeout does, this leaves the store alone to start from.
        await bench.temporal.client.get_workflow_handle(chat.workflow_id).terminate("Put to sleep by the benchmark")
    await app.restart_worker()
    # The new process is warmed up, but on another conversation.
    await (await app.chat()).take(bench.size(3, quick=1))
    await bench.settle()


async def _first_turn(app: Deployment, chat: Chat, tokens: list[float]) -> float:
    tag, started = chat.next_tag(), time.perf_counter()
    turn = await app.client.ask(chat.id, workload.message(tag))
    seconds = time.perf_counter() - started
    chat.check(tag, reply_of(turn))
    tokens.append(turn.usage.input_tokens / turn.usage.requests)
    return seconds
