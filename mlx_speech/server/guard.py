"""What every request passes before its body is read: the API key, the queue and the size."""

import hmac
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mlx_speech.server.errors import ApiError

_LARGEST_JSON = 2**20


@dataclass(frozen=True)
class Limits:
    upload_bytes: int
    seconds: float
    requests: int


class Guard:
    def __init__(self, app: ASGIApp, limits: Limits, api_key: str | None) -> None:
        self._app, self._limits, self._api_key = app, limits, api_key
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self._app(scope, receive, send)
        limit = _LARGEST_JSON if scope["path"].endswith("/speech") else self._limits.upload_bytes
        too_large = ApiError(
            413, f"The request is over {limit / 2**20:g} MB. Compress or split it."
        )
        if refusal := self._refusal(Headers(scope=scope), scope["method"], limit, too_large):
            return await refusal.response()(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:  # A chunked upload declares no length.
                raise too_large
            return message

        self._in_flight += 1
        try:
            await self._app(scope, counted, send)
        finally:
            self._in_flight -= 1

    def _refusal(
        self, headers: Headers, method: str, limit: int, too_large: ApiError
    ) -> ApiError | None:
        offered = headers.get("authorization", "").partition(" ")[2].encode("latin-1")
        if self._api_key and not hmac.compare_digest(offered, self._api_key.encode()):
            message = "The API key is missing or wrong. Send `Authorization: Bearer KEY`."
            return ApiError(401, message, code="invalid_api_key")
        if int(headers.get("content-length", 0)) > limit:
            return too_large
        if method == "POST" and self._in_flight >= self._limits.requests:
            message = f"{self._in_flight} requests are already waiting. Try again shortly."
            return ApiError(429, message, code="rate_limit_exceeded")
        return None
