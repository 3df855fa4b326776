"""The HTTP server of `serve --http`. It serves the page's files, the control WebSocket and the metrics."""

from __future__ import annotations

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from lineament.errors import LineamentError
from lineament_daemon.config.addresses import host_and_port, is_loopback
from lineament_daemon.control.operations import Operations
from lineament_daemon.web.control_socket import WebControl

_SHUTDOWN_S = 0.2  # When the daemon stops, it waits this long for HTTP requests in progress.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def _page_files() -> dict[str, tuple[bytes, str]]:
    """Return the content and the media type of each of the page's files, by URL path.

    They are read once, so that an upgrade cannot give a running daemon another release's page.
    """
    folder = Path(__file__).with_name("page")
    return {
        "/" + file.relative_to(folder).as_posix().removesuffix("index.html"): (file.read_bytes(), kind)
        for file in folder.rglob("*")
        if (kind := _MEDIA_TYPES.get(file.suffix))
    }


def _has_token(request: web.Request, token: str) -> bool:
    """Return whether the request carries the token, as a bearer token or as a WebSocket subprotocol.

    A browser cannot add its own header to a WebSocket, so it sends the token as a subprotocol.
    """
    subprotocol = request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, "").rpartition(",")[2].strip()
    bearer = request.headers.get(hdrs.AUTHORIZATION, "")
    pairs = (bearer, f"Bearer {token}"), (subprotocol, f"token.{token.encode().hex()}")
    return any(hmac.compare_digest(given.encode(errors="replace"), wanted.encode()) for given, wanted in pairs)


def _access_middleware(token: str | None, public: frozenset[str]) -> Middleware:
    """Return the middleware that checks each request's host, origin and token. The `public` paths need no token."""

    @web.middleware
    async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            local = is_loopback(request.url.host or "")
        except ValueError:
            raise web.HTTPBadRequest(text="the Host header is malformed") from None
        if not token and not local:  # This prevents DNS rebinding, where another site's name points at this machine.
            raise web.HTTPForbidden(text="without a token, only localhost is served")
        origin = request.headers.get(hdrs.ORIGIN)
        if origin is not None and origin.partition("://")[2].lower() != request.host.lower():
            raise web.HTTPForbidden(text="another site's page is not served")
        if token and request.path not in public and not _has_token(request, token):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    return check_access


@asynccontextmanager
async def web_server(
    operations: Operations, registry: CollectorRegistry, address: str, token: str | None
) -> AsyncIterator[None]:
    """Serve HTTP at the address while the context is open."""
    page = _page_files()
    control = WebControl(operations)

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def page_file(request: web.Request) -> web.Response:
        body, kind = page[request.path]
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_PAGE_HEADERS)

    # The page's files hold no data of the station, and must load in order to ask for the token.
    application = web.Application(middlewares=[_access_middleware(token, frozenset(page))])
    application.add_routes([web.get("/metrics", metrics), web.get("/control", control.serve)])
    application.add_routes([web.get(path, page_file) for path in page])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_S)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *host_and_port(address)).start()
        except OSError as error:
            raise LineamentError(f"cannot listen at {address}: {error.strerror}") from None
        yield
    finally:
        control.disconnect_all()
        await runner.cleanup()
