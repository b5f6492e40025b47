"""One conversation of 10,000 turns, with compaction on and the server's default limits."""

import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from statistics import linear_regression, mean

from benchmarks.measures import resume
from benchmarks.report import Row, Target, ratio_row
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import Deployment
from benchmarks.rig.history import history_of
from benchmarks.timing import Chat, p50

_CONTROL_TURNS = 10
_FLAT_BYTES = 1_000
"""A turn has 2,600 bytes of text, so keeping them would show."""


@dataclass
class _Window:
    """A stretch of timed turns, and among them turns of young conversations, which show the machine's own drift."""

    name: str
    turns: list[float] = field(default_factory=list)
    control: list[float] = field(default_factory=list)


async def run(bench: Bench) -> AsyncIterator[Row]:
    total, stretch = bench.size((10_000, 500), quick=(60, 12))
    async with bench.hotplug(context_tokens=resume.CONTEXT_TOKENS) as app:
        chat = await app.chat(compacts=True)
        await chat.take(stretch)
        early = await _timed(app, chat, stretch)
        if bench.shares("resume"):
            yield await resume.compare(bench, app, chat)
        # Memory is read from here on, since `resume` has restarted the worker.
        memory = {}
        for turn in range(3 * stretch, total, stretch):
            await chat.take(turn - chat.turns)
            memory[turn] = app.worker_megabytes
            print(f"  turn {turn:,}: {memory[turn]:.0f} MB", file=sys.stderr, flush=True)
        late = await _timed(app, chat, stretch)
        memory[total] = app.worker_megabytes
    history = await history_of(bench.temporal.client, chat.workflow_id)
    finished = f"All {chat.turns:,} turns were answered, in {history.runs} runs of the workflow."
    yield _time_row(early, late, finished)
    means = {window.name: 1000 * mean(window.turns) for window in (late, early)}
    note = "Unlike the median, this counts the turns that compact or continue-as-new."
    yield ratio_row("Tool turn in a long conversation, mean", "ms", means, 1.1, note)
    yield _memory_row(memory)


async def _timed(app: Deployment, chat: Chat, turns: int) -> _Window:
    window, control = _Window(f"turns {chat.turns + 1:,}-{chat.turns + turns:,}"), await app.chat()
    for number in range(turns):
        window.turns.append(await chat.turn())
        if number % 10 == 0:
            if control.turns == _CONTROL_TURNS:
                control = await app.chat()
            window.control.append(await control.turn())
    return window


def _time_row(early: _Window, late: _Window, finished: str) -> Row:
    figures = {window.name: p50(window.turns) for window in (late, early)}
    figures |= {f"young conversations, during {window.name}": p50(window.control) for window in (late, early)}
    drift = p50(late.control) / p50(early.control)
    corrected = p50(late.turns) / p50(early.turns) / drift
    note = f"The young conversations moved by {drift:.2f}x. Divided by that, the ratio is {corrected:.2f}x."
    return ratio_row("Tool turn in a long conversation, p50", "ms", figures, 1.1, finished, note)


def _memory_row(memory: dict[int, float]) -> Row:
    first, last, peak = min(memory), max(memory), max(memory.values())
    figures = {f"at turn {first:,}": memory[first], f"at turn {last:,}": memory[last], "highest": peak}
    growth = 1e6 * linear_regression(list(memory), list(memory.values())).slope
    target = Target(growth, "under", _FLAT_BYTES, "bytes a turn")
    return Row("Worker memory in a long conversation", "MB", figures, target, ["The growth is a least-squares slope."])
