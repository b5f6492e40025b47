"""Composio's callback, its verifier flow and its webhooks."""

import asyncio
import os
import time
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from pydantic import Field

from hotplug import api
from hotplug.activities.services import Services
from hotplug.errors import Forbidden, NotFound, UpstreamFailed
from hotplug.gateway import linking, pages, views
from hotplug.gateway.access import App, Who
from hotplug.gateway.bodies import Body, UserId
from hotplug.store import accounts, connections, links
from hotplug.store.tables import Connection
from hotplug.toolkits.base import Unreachable
from hotplug.toolkits.composio import webhooks
from hotplug.toolkits.composio.authorizer import CALLBACK_PATH
from hotplug.toolkits.composio.tracker import denial

_PAUSES = (0.25, 0.5, 1, 2, 4)
"""Between reads of an account that Composio has yet to call ACTIVE, while the browser waits."""

router = APIRouter(tags=["composio"])
_pages = APIRouter(route_class=linking.PageRoute, include_in_schema=False)


class Verification(Body):
    session_uri: str = Field(min_length=1, max_length=4_000, description="As Composio passed it to your verifier URL.")


@_pages.get(CALLBACK_PATH)
async def composio_callback(
    request: Request, app: App, state: str = "", status: str = "", session_uri: str = ""
) -> Response:
    """Anyone can write this query. The nonce and the cookie name the connection, and Composio says how it went."""
    if session_uri:
        connection = await _verified(app, request, session_uri)
    else:
        connection = await app.db.read(links.by_state, state)
    if connection.account is None:
        raise NotFound("unknown_state", "This callback belongs to no authorisation at Composio")
    links.check_not_returned(connection)
    linking.browser_of(request, connection)
    linking.source_of(app, connection)
    return await linking.attempting(app, connection, _finish(app, connection, denied=status == "failed"))


@router.post("/v1/users/{user}/connections/verify")
async def verify_connection(user: UserId, body: Verification, app: App, caller: Who) -> api.Connection:
    """For a Composio verifier URL in your own application. `user` is whoever is signed in there."""
    caller.must_be(user)
    caller.must_hold_key("Verifying a connection")
    account = await _complete(app, body.session_uri, user)
    connection = await app.db.read(accounts.connection_of, account) if account else None
    if connection is None or connection.user_id != user:
        raise NotFound("session_not_found", "This session is spent, has expired, or is not for a link of this user")
    await app.db.write(links.vouch, connection.id)
    if await _ready(app, connection.id):
        await app.db.write(connections.activate, connection.id)
    return views.connection(app, await app.db.read(connections.owned, user, connection.id))


@router.post("/webhooks/composio")
async def composio_webhook(request: Request, app: App) -> dict[str, bool]:
    """Verified by its signature. Events of other types, and repeats, are accepted and ignored."""
    body, secret = await request.body(), os.environ.get("COMPOSIO_WEBHOOK_SECRET", "").strip()
    id = webhooks.verify(secret, request.headers, body, time.time())
    event = webhooks.account_event(body)
    if event and event.type == webhooks.EXPIRED:
        await app.db.write(accounts.report_expired, id, event.account, event.timestamp.timestamp())
    elif event and app.toolkits.tracker.toolkits:
        await app.db.write(accounts.report_activated, id, event.account)
    return {"received": True}


router.include_router(_pages)


async def _finish(app: Services, connection: Connection, *, denied: bool) -> Response:
    ready = await _ready(app, connection.id, wait=not denied)
    now = await app.db.read(connections.get, connection.id)
    if now and now.status == "failed" and now.error:
        raise (Forbidden if now.error["code"] == "access_denied" else UpstreamFailed)(**now.error)
    if now is None or now.status not in ("pending", "active"):
        raise linking.withdrawn()
    if ready or now.status == "active":
        return await linking.authorised(app, connection)
    if denied:
        raise Forbidden(*denial(connection))
    page = pages.failed(202, "still_connecting", f"Composio is still connecting {now.toolkit}. This page will reload")
    page.headers["Refresh"] = "3"
    return page


async def _ready(app: Services, id: str, *, wait: bool = True) -> bool:
    """Whether the connection is pending with an account that is ready. An outage only means "not yet"."""
    for pause in (0, *(_PAUSES if wait else ())):
        await asyncio.sleep(pause)
        if (pending := await app.db.read(links.awaited, id)) is None:
            return False
        with suppress(Unreachable):
            if await app.toolkits.tracker.authorised(pending):
                return True
        if await app.db.read(links.awaited, id) is None:
            return False
    return False


async def _verified(app: Services, request: Request, session_uri: str) -> Connection:
    """As the project's verifier URL this gets no nonce, so the browser's cookies say whose link it opened."""
    opened = await app.db.read(links.opened_by, linking.browsers(request))
    if not opened:
        raise Forbidden("wrong_browser", "Finish connecting in the browser that opened the link")
    account = await _complete(app, session_uri, opened[0].user_id)
    # A reload finds the session spent. The account, which is read back either way, says what came of it.
    return next((connection for connection in opened if connection.account == account), opened[0])


async def _complete(app: Services, session_uri: str, user: str) -> str | None:
    if not app.toolkits.tracker.toolkits:
        return None
    try:
        return await app.toolkits.composio.complete_auth(session_uri, user)
    except Unreachable as failure:
        raise UpstreamFailed("verification_failed", f"The toolkit {failure}. Try again") from None
