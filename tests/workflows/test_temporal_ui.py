"""What an operator can read and do with Temporal's own tools: its UI, its CLI and its search."""

import asyncio
import json
import secrets

import pytest
from playwright.async_api import expect
from temporalio.api.enums.v1 import EventType
from temporalio.api.sdk.v1 import WorkflowMetadata

from hotplug.testing import eventually
from hotplug.workers.dev_server import dev_server
from hotplug.workers.temporal_binary import temporal_binary
from tests.console.chromium import launch
from tests.support import Chat, call, histories, summaries

SUMMARISED = (
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
    EventType.EVENT_TYPE_TIMER_STARTED,
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED,
)
STORY = ["reconcile: +notes__", "call: notes__search", "reconcile: -notes__", "refuse: notes__search (revoked)"]


async def details(chat):
    workflow = chat.stack.workflow(chat.id)
    return (await workflow.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)).current_details


async def shows(chat, *texts):
    async def shown():
        current = await details(chat)
        return all(text in current for text in texts)

    await eventually(shown)


async def upserts(chat):
    kind = EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES
    return sum(event.event_type == kind for event in await chat.settled_history())


async def play_story(stack):
    chat = await Chat.open(stack)
    await chat.say("hello")
    connection = await stack.connect("ada", "notes")
    await shows(chat, "notes__search")
    await chat.say(call("notes__search", query="launch"))
    await stack.client.revoke("ada", connection.id)
    await shows(chat, "revoked")
    await chat.say(call("notes__search", query="roadmap"))
    await chat.settled_history()
    return chat


async def test_conversations_are_found_by_user_status_and_toolkit(start, notes):
    stack = await start(toolkits={"notes": notes.config(approval="writes")})
    user = f"zoë {secrets.token_hex(4)}@example.com"
    chat = await Chat.open(stack, user)

    async def found(condition):
        async def listed():
            query = f"HotplugUser = '{chat.user}' AND {condition}"
            return {run.id async for run in stack.temporal.list_workflows(query)} == {f"conversation-{chat.id}"}

        await eventually(listed)

    await chat.say("hello")
    await found("HotplugStatus = 'awake' AND HotplugToolkits IS NULL")
    connection = await stack.connect(user, "notes")
    await found("HotplugToolkits = 'notes'")
    await chat.ask(call("notes__draft", text="hello"))
    await found("HotplugStatus = 'waiting'")
    await stack.client.revoke(user, connection.id)
    await found("HotplugStatus = 'awake' AND HotplugToolkits IS NULL")
    await stack.restart(conversations={"idle_timeout": 0.2})
    # Another user, since the first conversation sleeps too if its turn outlasts the restart.
    chat = await Chat.open(stack, f"another {user}")
    await chat.say("goodbye")
    await found("HotplugStatus = 'asleep'")


async def test_search_attributes_are_written_only_when_they_change(start, notes):
    chat = await Chat.open(await start(toolkits={"notes": notes.config()}))
    for text in ("one", "two", "three"):
        await chat.say(text)
    assert await upserts(chat) == 1

    await chat.stack.connect("ada", "notes")
    await chat.say(call("notes__whoami"))
    await chat.say("four")
    assert await upserts(chat) == 2


async def test_the_details_tell_the_surface_the_revision_and_the_wait(start, notes):
    rules = {"dependencies": {"rules": {"notes__publish": {"requires": ["notes__draft"]}}}}
    chat = await Chat.open(await start(toolkits={"notes": notes.config(approval="writes")}, tools=rules))
    await chat.ask(f"{call('request_connection', toolkit='notes')}\n{call('notes__draft', text='private')}")
    await shows(chat, "**waiting** in turn 1", "revision 0", "`connection to notes`", "`notes` (not_connected)")

    await chat.stack.connect("ada", "notes")

    await shows(chat, "revision 1", "`approval of notes__draft`", "`notes__search`", "`notes__publish` (requires)")
    assert "private" not in await details(chat)


async def test_every_activity_timer_and_child_has_a_summary(start, notes):
    stack = await start(toolkits={"notes": notes.config(mode="delegate", approval="writes")})
    connection, chat = await stack.connect("ada", "notes"), await Chat.open(stack)
    turn = await chat.ask(call("delegate_notes", prompt=call("notes__draft", text="hello")))
    await shows(chat, "`approval of notes__draft`")
    await stack.client.approve(chat.id, turn.waiting_for[0].id)
    await chat.ended(turn)
    await stack.client.revoke("ada", connection.id)
    await eventually(lambda: notes.revocations)

    async def all_four():
        found = await histories(stack)
        return found if len(found) == 4 else None

    runs = await eventually(all_four)
    events = [event for run in runs for event in run.events if event.event_type in SUMMARISED]
    assert {event.event_type for event in events} == set(SUMMARISED)
    assert len(summaries(events)) == len(events)
    assert {"delegate: notes", "wait for approval of notes__draft", "signal revoke: notes"} <= set(summaries(events))


@pytest.mark.parametrize("payload", [None, {}, {"toolkit": "notes"}], ids=["no payload", "empty", "a toolkit"])
async def test_refresh_sent_by_hand_fetches_the_catalogue_again(start, notes, payload):
    stack = await start(toolkits={"notes": notes.config()})
    await stack.connect("ada", "notes")
    chat = await Chat.open(stack)
    await chat.say("hello")
    await chat.settled_history()
    notes.add_tool("archive", lambda _: "archived")
    assert "notes__archive" not in await chat.available()

    command = ["workflow", "signal", "--name=refresh", f"--workflow-id=conversation-{chat.id}"]
    command += [f"--address={stack.temporal.service_client.config.target_host}", "--namespace=default"]
    command += [] if payload is None else [f"--input={json.dumps(payload)}"]
    assert await (await asyncio.create_subprocess_exec(await temporal_binary(), *command)).wait() == 0

    await shows(chat, "`notes__archive`")
    assert await chat.say(call("notes__archive")) == "archived"


async def test_the_ui_tells_of_connect_use_revoke_and_refuse_and_can_send_refresh(start, notes, tmp_path):
    async with launch() as chromium, dev_server(tmp_path, ui=True) as server:
        temporal = {"task_queue": "story", "ui_url": server.ui_url}
        stack = await start(on=server.client, temporal=temporal, toolkits={"notes": notes.config()})
        chat = await play_story(stack)
        page = await chromium.new_page(viewport={"width": 1400, "height": 1400})

        await page.goto(f"{(await stack.client.info()).temporal_ui_url}conversation-{chat.id}")

        heights = []
        for text in STORY:
            label = page.get_by_text(text).first
            await expect(label).to_be_visible(timeout=90_000)
            heights.append((await eventually(label.bounding_box))["y"])
        assert heights == sorted(heights, reverse=True), "the timeline has the newest at the top"
        await page.get_by_role("tab", name="User Metadata").click()
        listed = page.frame_locator("iframe").get_by_role("listitem")
        await expect(listed.last).to_have_text("Unavailable: notes (revoked)")

        await stack.connect("ada", "notes")
        await shows(chat, "`notes__search`")
        notes.add_tool("archive", lambda _: "archived")
        await page.get_by_role("button", name="More Actions").click()
        await page.get_by_role("menuitem", name="Send a Signal").click()
        await page.get_by_role("button", name="Select a signal").click()
        await page.get_by_role("menuitem", name="refresh").or_(page.get_by_role("option", name="refresh")).click()
        await page.get_by_role("button", name="Submit").click()
        await shows(chat, "`notes__archive`")
        await stack.stop()
