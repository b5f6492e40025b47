"""The HTTP under one MCP exchange: pooled connections, a bound on replies, and a record of what left."""

import json
from collections.abc import AsyncIterator
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from hotplug import tls
from hotplug.toolkits.http import MAX_REPLY_BYTES, may_have_acted, retry_after

_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


def connection_pool() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=tls.context(),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        # Many servers close after 5 s. A write that meets a closing connection would have an unknown outcome.
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100, keepalive_expiry=4),
    )


class Exchange(httpx2.AsyncBaseTransport):
    """Closing it leaves the pool open."""

    def __init__(self, pool: httpx2.AsyncClient) -> None:
        self._pool = pool
        self._open_calls = 0
        self._received = 0
        self.status = 0
        """Of the last request that asked for something."""
        self.retry_after = 0.0

    @property
    def may_have_run(self) -> bool:
        return self._open_calls > 0

    @property
    def flooded(self) -> bool:
        return self._received > MAX_REPLY_BYTES

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        message = json.loads(await request.aread()) if request.method == "POST" else {}
        is_call = message.get("method") == "tools/call"
        self._open_calls += is_call
        try:
            response = await self._pool.send(request, stream=True)
        except _NEVER_LEFT:
            self._open_calls -= is_call
            raise
        if "id" in message:
            self.status, self.retry_after = response.status_code, retry_after(response.headers)
        if not may_have_acted(response.status_code):
            self._open_calls -= is_call
        headers = [(name, value) for name, value in response.headers.multi_items() if name != "content-encoding"]
        return httpx2.Response(response.status_code, headers=headers, stream=_Counted(response, self))

    def count(self, size: int) -> None:
        self._received += size
        if self.flooded:
            raise httpx2.ReadError("The reply is too large")


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, exchange: Exchange) -> None:
        self._response = response
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            self._exchange.count(len(chunk))
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()
