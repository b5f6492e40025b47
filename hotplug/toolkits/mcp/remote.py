"""MCP servers over HTTP.

Each exchange has a client of its own, so that no stream or session outlives the ledger entry that allowed it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from hotplug.config import ToolkitConfig
from hotplug.store.tables import Connection
from hotplug.surface.calls import Result
from hotplug.toolkits.base import Invocation, Listed, Unauthorized, Unreachable
from hotplug.toolkits.http import MAX_REPLY_BYTES
from hotplug.toolkits.mcp import oauth, protocol
from hotplug.toolkits.mcp.transport import Exchange

_TIMEOUT = httpx2.Timeout(None, connect=10)


class RemoteServer:
    abortable = True

    def __init__(
        self, config: ToolkitConfig, pool: httpx2.AsyncClient, auth: Callable[[Connection], httpx2.Auth] | None = None
    ) -> None:
        self.shared_catalogue = None if auth else ""
        self._config = config
        self._pool = pool
        self._auth = auth
        self._mode = "auto"
        """The protocol that the server last spoke, which spares a call the probe."""

    async def list_actions(self, connection: Connection | None, limit: int) -> Listed:
        exchange, self._mode = Exchange(self._pool), "auto"
        try:
            async with self._client(connection, exchange) as client:
                return await protocol.list_actions(client, limit)
        except Exception as error:
            raise _failure(protocol.root_cause(error), exchange) from None

    async def call(self, invocation: Invocation) -> Result:
        exchange, result = Exchange(self._pool), None
        try:
            async with asyncio.timeout(invocation.timeout), self._client(invocation.connection, exchange) as client:
                result = await protocol.call(client, invocation.request)
        except Exception as error:
            # With a result in hand, only closing the session went wrong.
            result = result or self._answer(protocol.root_cause(error), exchange)
        return result

    def _answer(self, error: BaseException, exchange: Exchange) -> Result:
        pinned, self._mode = self._mode != "auto", "auto"
        answered = exchange.status == 200 or (exchange.status == 400 and not pinned)
        if answered and (answer := protocol.as_answer(error)):
            return answer
        raise _failure(error, exchange) from None

    @asynccontextmanager
    async def _client(self, connection: Connection | None, exchange: Exchange) -> AsyncIterator[Client]:
        url, sse = self._config.url or "", self._config.transport == "sse"
        auth = self._auth(connection) if self._auth and connection else None
        http = httpx2.AsyncClient(transport=exchange, auth=auth, headers=self._config.headers, timeout=_TIMEOUT)
        transport: Any = (
            sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_REPLY_BYTES)
            if sse
            else streamable_http_client(url, http_client=http, max_sse_event_size=MAX_REPLY_BYTES)
        )
        async with Client(transport, mode="legacy" if sse else self._mode, **protocol.client_options()) as client:
            self._mode = client.protocol_version if client.session.discover_result else "legacy"
            yield client


def _failure(error: BaseException, exchange: Exchange) -> Exception:
    sent = exchange.may_have_run
    if isinstance(error, Unreachable | Unauthorized):
        return error
    if isinstance(error, OAuthError) and not sent:
        return oauth.failure(error)
    if exchange.status == 401 and not sent:
        return Unauthorized()
    if exchange.flooded:
        return Unreachable(f"sent more than {MAX_REPLY_BYTES:,} bytes", sent=sent, retry=False)
    if isinstance(error, TimeoutError):
        return Unreachable("did not answer in time", sent=sent, retry=False)
    if exchange.status >= 300:
        return Unreachable(f"answered HTTP {exchange.status}", sent=sent, retry_after=exchange.retry_after)
    return Unreachable(f"did not answer ({type(error).__name__})", sent=sent)
