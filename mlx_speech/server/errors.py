"""Errors in OpenAI's shape."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError, TooLongError

_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
_HEADERS = {408: {"Connection": "close"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        match error:
            case ApiError():
                return error
            case TooLongError():
                return cls(413, str(error), "file")
            case AudioError():
                return cls(400, str(error), "file")
            case OptionError():
                return cls(400, str(error))
            case HTTPException():
                return cls(error.status_code, error.detail)
            case ClientDisconnect():
                return cls(499, "The client left.")
            case MlxSpeechError():
                return cls(500, str(error))
        return cls(500, "The server failed on this request. Its log has the cause.")

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        message = str(self).encode(errors="replace").decode()
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))
