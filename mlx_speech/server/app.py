"""The routes."""

import time
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mlx_speech.core.errors import MlxSpeechError
from mlx_speech.server import replies, speech, transcriptions
from mlx_speech.server.errors import ApiError
from mlx_speech.server.guard import Guard, Limits
from mlx_speech.server.worker import Worker


def create_app(worker: Worker, limits: Limits, api_key: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, limits=limits, api_key=api_key)
    for kind in (ApiError, MlxSpeechError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, lambda request, error: ApiError.of(error).response())

    names: list[str] = []
    if worker.models.transcriber:
        names += worker.models.transcriber.name, replies.RECOGNISER_ALIASES[0]
    if worker.models.speaker:
        names += worker.models.speaker.name, replies.VOICE_ALIASES[0]
    common = {"object": "model", "created": int(time.time()), "owned_by": "mlx-speech"}
    models = {name: {"id": name, **common} for name in names}

    @app.post("/v1/audio/transcriptions")
    async def transcribe(request: Request) -> Response:
        return await transcriptions.transcribe(request, worker, "transcribe", limits.seconds)

    @app.post("/v1/audio/translations")
    async def translate(request: Request) -> Response:
        return await transcriptions.transcribe(request, worker, "translate", limits.seconds)

    @app.post("/v1/audio/speech")
    async def speak(request: Request) -> Response:
        return await speech.speak(request, worker)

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
        return {"status": "ok", "active_requests": worker.active}

    return app
