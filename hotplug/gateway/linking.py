"""The browser's way from a connect link, through the provider, to a result."""

import re
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import URL

from hotplug.activities.services import Services
from hotplug.errors import Forbidden, Gone, HotplugError, NotFound, UpstreamFailed
from hotplug.gateway import bodies, pages, problems
from hotplug.gateway.access import App
from hotplug.store import connections, links
from hotplug.store.tables import Connection
from hotplug.toolkits.mcp.oauth import CALLBACK_PATH, McpOAuth
from hotplug.toolkits.registry import Source

_COOKIE_PREFIX = "hotplug_"
_COOKIE_SECONDS = 3600


class PageRoute(APIRoute):
    """Answers a refusal with a page, since a person is reading."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_for_people(request: Request) -> Response:
            try:
                return await handle(request)
            except HotplugError as error:
                return pages.failed(problems.status_of(error), error.code, error.message)

        return handle_for_people


router = APIRouter(route_class=PageRoute, include_in_schema=False)


@router.get("/connect/{code}")
async def open_link(code: str, app: App) -> Response:
    browser = secrets.token_urlsafe(32)
    connection = await app.db.write(links.open_once, _connection_of(app, code), browser)
    response = await attempting(app, connection, _start(app, connection, browser))
    secure = app.settings.public_url.startswith("https:")
    response.set_cookie(_cookie(connection), browser, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/connect/{code}")
async def submit_token(code: str, token: Annotated[bodies.Token, Form()], request: Request, app: App) -> Response:
    connection = await app.db.read(connections.get, _connection_of(app, code))
    if connection is None or source_of(app, connection).config.auth != "token":
        raise _unknown_link()
    browser_of(request, connection)
    links.check_unfinished(connection)
    return await authorised(app, connection, token=app.vault.seal(token))


@router.get(CALLBACK_PATH)
async def oauth_callback(issuer_hash: str, request: Request, app: App, state: str = "") -> Response:
    connection = await app.db.read(links.by_state, state)
    links.check_unfinished(connection)
    browser = browser_of(request, connection)
    oauth = source_of(app, connection).authorizer
    if not isinstance(oauth, McpOAuth):
        raise _unknown_link()
    callback_url = f"{app.settings.public(CALLBACK_PATH.format(issuer_hash=issuer_hash))}?{request.url.query}"

    async def finish() -> Response:
        return await authorised(app, connection, renew_at=await oauth.finish(connection, callback_url, browser))

    return await attempting(app, connection, finish())


async def attempting(app: Services, connection: Connection, step: Awaitable[Response]) -> Response:
    """If the provider says no, the connection has failed: waiting turns go on, and the browser is told why."""
    try:
        return await step
    except (UpstreamFailed, Forbidden) as error:
        await app.db.write(connections.fail, connection.id, error.code, error.message)
        if connection.return_url is None:
            return pages.failed(problems.status_of(error), error.code, error.message)
        return _onward(connection.return_url, connection, status="failed", error=error.code)


async def authorised(
    app: Services, connection: Connection, *, token: str | None = None, renew_at: float | None = None
) -> Response:
    confirm_url = app.config.connections.confirm_url
    code = secrets.token_urlsafe(32) if confirm_url else None
    if not await app.db.write(links.authorised, connection.id, token=token, renew_at=renew_at, confirm_code=code):
        raise withdrawn()
    if confirm_url and code:
        response = _onward(confirm_url, connection, code=code)
    elif connection.return_url:
        response = _onward(connection.return_url, connection, status="active")
    else:
        response = pages.connected(connection.toolkit)
    response.delete_cookie(_cookie(connection))
    return response


def browser_of(request: Request, connection: Connection) -> str:
    browser = request.cookies.get(_cookie(connection), "")
    links.check_browser(connection, browser)
    return browser


def browsers(request: Request) -> dict[str, str]:
    """The secret that the browser holds for each link that it has opened, by connection."""
    named = ((re.fullmatch(rf"{_COOKIE_PREFIX}(\w+)", name), secret) for name, secret in request.cookies.items())
    return {match[1]: secret for match, secret in named if match}


def source_of(app: Services, connection: Connection) -> Source:
    if connection.toolkit not in app.toolkits.configured:
        raise Gone("toolkit_removed", f"{connection.toolkit} is no longer offered")
    return app.toolkits.configured[connection.toolkit]


async def _start(app: Services, connection: Connection, browser: str) -> Response:
    authorizer = source_of(app, connection).authorizer
    if authorizer is None:
        return pages.token_form(connection.toolkit)
    previous = (await app.db.read(connections.latest, connection.user_id)).get(connection.toolkit)
    redirect = await authorizer.start(connection, browser, previous)
    await app.db.write(links.expect, connection.id, redirect.state, redirect.account, redirect.auth_config)
    return RedirectResponse(redirect.url, 303, pages.PRIVATE)


def withdrawn() -> Gone:
    return Gone("connection_withdrawn", "This connection was withdrawn before it was finished")


def _onward(url: str, connection: Connection, **query: str) -> Response:
    target = URL(url).include_query_params(connection=connection.id, toolkit=connection.toolkit, **query)
    return RedirectResponse(target, 303, pages.PRIVATE)


def _connection_of(app: Services, code: str) -> str:
    if (id := app.vault.connection_of(code)) is None:
        raise _unknown_link()
    return id


def _unknown_link() -> NotFound:
    return NotFound("unknown_link", "This is not a link that was made here. Check that all of it was copied")


def _cookie(connection: Connection) -> str:
    return _COOKIE_PREFIX + connection.id
