"""Connecting, approving and revoking in the console, in real Chromium."""

from playwright.async_api import expect

from tests.support import call, refused

ORDERED = {"dependencies": {"rules": {"notes__publish": {"requires": ["notes__draft"]}}}}


async def test_connect_use_approve_and_revoke_in_one_conversation(start, console, notes):
    ui = await console(await start(toolkits={"notes": notes.config(approval="writes")}, tools=ORDERED))
    await expect(ui.tools("Unavailable")).to_have_text(["notes"])

    await ui.connect(ui.button("Connect notes"))
    await expect(ui.tools("Available")).to_have_text(["notes__draft", "notes__search", "notes__whoami"])
    await expect(ui.page.get_by_role("list", name="Locked")).to_have_text("notes__publishUnlocks after notes__draft")

    await ui.say(call("notes__search", query="launch"))
    await expect(ui.replies).to_have_text(["Launch plan: the beta ships on Friday."])

    await ui.send(call("notes__draft", text="Hello"))
    await expect(ui.page.get_by_role("region", name="Waiting for approval")).to_contain_text('"text": "Hello"')
    await ui.page.reload()
    assert [seen.tool for seen in notes.calls] == ["search"]
    await ui.button("Approve").click()
    await expect(ui.replies.last).to_have_text("Drafted: Hello")
    await expect(ui.tools("Available")).to_have_count(4)

    await ui.send(call("notes__publish", text="Hello"))
    await ui.button("Deny").click()
    await expect(ui.replies).to_have_count(3)

    await ui.button("Revoke notes").click()
    await expect(ui.page.get_by_role("list", name="Unavailable")).to_contain_text("Revoked. Connect notes again")
    await expect(ui.tools("Available")).to_have_count(0)
    await ui.say(call("notes__search", query="roadmap"))

    await expect(ui.outcomes).to_have_text(["done", "done", "denied", "refused: revoked"])
    await expect(ui.thread).to_contain_text("notes revoked")
    assert [seen.tool for seen in notes.calls] == ["search", "draft"]


async def test_a_long_number_is_shown_for_approval_as_it_will_be_sent(start, console, serve):
    server = await serve(auth="none")
    server.add_tool("delete", lambda _: "Deleted")
    ui = await console(await start(toolkits={"posts": server.config(approval="writes")}))
    card = ui.page.get_by_role("region", name="Waiting for approval")

    await ui.send(call("posts__delete", id=1234567890123456789))
    await expect(card).to_contain_text('"id": 1234567890123456789')
    await ui.page.reload()
    await expect(card).to_contain_text('"id": 1234567890123456789')
    await ui.button("Approve").click()

    await expect(ui.replies).to_have_text(["Deleted"])
    await expect(ui.page.locator(".gist")).to_have_text("1234567890123456789")
    assert [seen.arguments for seen in server.calls] == [{"id": 1234567890123456789}]


async def test_a_turn_that_asks_for_a_connection_goes_on_once_it_is_made(start, console, notes):
    ui = await console(await start(toolkits={"notes": notes.config()}))
    await ui.send(f"{call('request_connection', toolkit='notes')}\n{call('notes__whoami')}")

    await ui.connect(ui.button("Connect notes", within=ui.thread))

    await expect(ui.outcomes).to_have_text(["done", "done"])
    await expect(ui.replies).to_contain_text(["demo"])
    await expect(ui.button("Revoke notes")).to_be_visible()
    await expect(ui.page.get_by_role("region", name="Waiting for connection")).to_have_count(0)


async def test_an_expired_connection_can_be_made_again_or_revoked(start, console, notes):
    stack = await start(toolkits={"notes": notes.config()})
    connection = await stack.connect("ada", "notes")
    notes.revoke_grants()
    with refused(409, "connection_not_active"):
        await stack.client.refresh_connection("ada", connection.id)
    ui = await console(stack)
    await expect(ui.button("Connect notes")).to_be_visible()

    await ui.button("Revoke notes").click()

    await expect(ui.button("Revoke notes")).to_have_count(0)
    assert [connection.status for connection in await stack.client.connections("ada")] == ["revoked"]


async def test_a_refusal_at_the_provider_is_shown(start, console, notes):
    notes.deny = True
    ui = await console(await start(toolkits={"notes": notes.config()}))

    await ui.button("Connect notes").click()

    card = ui.page.get_by_role("region", name="Connections")
    await expect(card).to_contain_text("Failed")
    await expect(card).to_contain_text((await ui.stack.client.connections("ada"))[0].error.message)


async def test_a_pasted_token_connects_and_a_sub_agents_calls_outlast_a_reload(start, console, serve):
    server = await serve(auth="token")
    ui = await console(await start(toolkits={"notes": server.config(mode="delegate")}))
    await ui.button("Connect notes").click()
    await ui.page.get_by_role("dialog").get_by_label("Token").fill(server.issue_token("grace"))
    await ui.page.keyboard.press("Enter")
    await expect(ui.page.get_by_role("list", name="Available", exact=True)).to_contain_text("Through delegate_notes")

    await ui.say(call("delegate_notes", prompt=call("notes__whoami")))
    await ui.page.reload()

    await expect(ui.replies).to_have_text(["grace"])
    await expect(ui.thread.locator("summary code")).to_have_text(["delegate_notes", "notes__whoami"])
    await expect(ui.thread.locator(".call .call summary code")).to_have_text(["notes__whoami"])
