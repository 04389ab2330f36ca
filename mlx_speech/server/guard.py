"""What every request passes: its origin, the key, its size, the queue, and a line of log."""

import asyncio
import hmac
import ipaddress
import logging
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlx_speech.server.errors import ApiError

logger = logging.getLogger(__name__)

_LARGEST_JSON = 2**20
_OPEN_ROUTES = ("/health", "/docs", "/openapi.json")
_BROWSERS_KEY = "openai-insecure-api-key."  # A page cannot give a WebSocket a header.


@dataclass(frozen=True)
class Limits:
    upload_bytes: int
    seconds: float
    requests: int
    idle_seconds: float = 30.0

    @property
    def patience(self) -> float:
        """For a listener or a live speaker, who may pause."""
        return 10 * self.idle_seconds


class Guard:
    def __init__(
        self, app: ASGIApp, limits: Limits, api_key: str | None, origins: Collection[str] = ()
    ) -> None:
        self._app, self._limits, self._api_key, self._origins = app, limits, api_key, origins
        self._admitted: Counter[str] = Counter()
        """Requests whose bodies have come, and live sessions. Each kind has its own queue."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        began, status = time.monotonic(), 0

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", 101 if message["type"] == "websocket.accept" else status)
            try:
                async with asyncio.timeout(self._limits.patience):
                    await send(message)
            except TimeoutError:
                raise ClientDisconnect from None

        try:
            if refusal := self._refusal(scope):
                await refusal.response()(scope, receive, watched)
            else:
                await self._serve(scope, receive, watched)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            if not status:
                stopping = ApiError(503, "The server is shutting down. Try again later.")
                await stopping.response()(scope, receive, watched)
        finally:
            logger.info(
                "%s %s %s %d %.2f s",
                *((scope.get("client") or "-")[0], scope.get("method", "GET")),
                *(quote(scope["path"][:200], errors="replace"), status or 500),
                time.monotonic() - began,
            )

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind, received = scope["type"], 0
        admitted = kind == "websocket"
        self._admitted[kind] += admitted

        async def counted() -> Message:
            nonlocal received, admitted
            if admitted or scope["method"] != "POST":
                return await receive()
            try:
                async with asyncio.timeout(self._limits.idle_seconds):
                    message = await receive()
            except TimeoutError:
                raise ApiError(408, "The upload stalled. Send it again.") from None
            received += len(message.get("body", b""))
            # A chunked upload declares no length. One that is still coming holds no place.
            if refusal := self._too_large(scope, received):
                raise refusal
            if message["type"] == "http.request" and not message.get("more_body"):
                if refusal := self._full(kind):
                    raise refusal
                admitted = True
                self._admitted[kind] += 1
            return message

        try:
            await self._app(scope, counted, send)
        finally:
            self._admitted[kind] -= admitted

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        if (origin := headers.get("origin")) and not self._welcomes(origin, headers.get("host")):
            message = "Pages of this origin may not use the server. Name it with --allow-origin."
            return ApiError(403, message, code="origin_not_allowed")
        if scope["path"] in _OPEN_ROUTES and scope.get("method") == "GET":
            return None
        offered = [headers.get("authorization", "").partition(" ")[2]]
        offered += (each.removeprefix(_BROWSERS_KEY) for each in scope.get("subprotocols", ()))
        if (key := self._api_key) and not any(
            hmac.compare_digest(each.encode("latin-1"), key.encode()) for each in offered
        ):
            message = "The API key is missing or wrong. Send `Authorization: Bearer KEY`."
            return ApiError(401, message, code="invalid_api_key")
        if refusal := self._too_large(scope, int(headers.get("content-length", 0))):
            return refusal
        return self._full(scope["type"]) if scope.get("method", "POST") == "POST" else None

    def _welcomes(self, origin: str, host: str | None) -> bool:
        """The server's own page is welcome, but not under a name: any site can point one here."""
        if "*" in self._origins or origin in self._origins:
            return True
        try:
            address = urlsplit(origin)
            name = address.hostname or ""
            return address.netloc == host and bool(
                name == "localhost" or ipaddress.ip_address(name)
            )
        except ValueError:
            return False

    def _too_large(self, scope: Scope, size: int) -> ApiError | None:
        limit = _LARGEST_JSON if scope["path"].endswith("/speech") else self._limits.upload_bytes
        message = f"The request is over {limit / 2**20:g} MB. Compress or split it."
        return ApiError(413, message) if size > limit else None

    def _full(self, kind: str) -> ApiError | None:
        message = f"{self._admitted[kind]} requests are already waiting. Try again shortly."
        full = self._admitted[kind] >= self._limits.requests
        return ApiError(429, message, code="rate_limit_exceeded") if full else None
