"""The routes."""

import time
from collections.abc import Sequence
from typing import Any

from fastapi import Depends, FastAPI, Request, Response, WebSocket
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect

from mlx_speech import __version__
from mlx_speech.core.errors import MlxSpeechError
from mlx_speech.server import realtime, replies, speech, transcriptions
from mlx_speech.server.errors import ApiError
from mlx_speech.server.fields import SpeechFields, TranscriptionFields
from mlx_speech.server.guard import Guard, Limits
from mlx_speech.server.inbox import Backlog
from mlx_speech.server.service import Service

_UPLOAD = TranscriptionFields.documented(
    "multipart/form-data", file={"type": "string", "format": "binary"}, model={"type": "string"}
)
_TEXT = SpeechFields.documented("application/json", model={"type": "string"})
_ABOUT = "OpenAI's audio API. Live transcription is a WebSocket at `/v1/realtime`."


def create_app(
    service: Service, limits: Limits, api_key: str | None, origins: Sequence[str] = ()
) -> FastAPI:
    # The guard checks the key. This only gives the page at /docs a place to type it.
    key = [Depends(HTTPBearer(auto_error=False))] * bool(api_key)
    app = FastAPI(
        title="mlx-speech",
        version=__version__,
        description=_ABOUT,
        redoc_url=None,
        dependencies=key,
    )
    app.add_middleware(Guard, limits=limits, api_key=api_key, origins=origins)
    if origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )
    for kind in (ApiError, MlxSpeechError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, lambda request, error: ApiError.of(error).response())

    names: list[str] = []
    if service.recognizer:
        names += service.recognizer, replies.RECOGNISER.usual
    if service.voice:
        names += service.voice, replies.VOICE.usual
    common = {"object": "model", "created": int(time.time()), "owned_by": "mlx-speech"}
    models = {name: {"id": name, **common} for name in names}

    @app.post("/v1/audio/transcriptions", openapi_extra=_UPLOAD)
    async def transcribe(request: Request) -> Response:
        return await transcriptions.transcribe(request, service, "transcribe", limits.seconds)

    @app.post("/v1/audio/translations", openapi_extra=_UPLOAD)
    async def translate(request: Request) -> Response:
        return await transcriptions.transcribe(request, service, "translate", limits.seconds)

    @app.post("/v1/audio/speech", openapi_extra=_TEXT)
    async def speak(request: Request) -> Response:
        return await speech.speak(request, service)

    @app.get("/v1/audio/voices")
    async def list_voices() -> dict[str, Any]:
        return speech.voices(service)

    backlog = Backlog()

    async def live(socket: WebSocket) -> None:
        await realtime.serve(socket, service, limits, backlog)

    app.router.add_websocket_route("/v1/realtime", live)

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": list(models.values())}

    @app.get("/v1/models/{name:path}")
    async def describe_model(name: str) -> dict[str, Any]:
        if name not in models:
            raise ApiError(404, f"Only {', '.join(models)} are served.", "model", "model_not_found")
        return models[name]

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "active_requests": service.active}

    return app
