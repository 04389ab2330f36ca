"""`/v1/audio/transcriptions` and `/v1/audio/translations`."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from mlx_speech._languages import NAMES
from mlx_speech._options import Options
from mlx_speech.audio.reader import AudioReader
from mlx_speech.pipeline.job import Job
from mlx_speech.pipeline.transcriber import Transcriber
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.worker import Ticket, Worker
from mlx_speech.types import Transcript
from mlx_speech.writers.formats import as_json, format_transcript

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_FIELDS = {
    *("file", "model", "language", "prompt", "response_format", "temperature", "stream"),
    *("timestamp_granularities", "keywords", "chunking_strategy"),
}


@dataclass(frozen=True)
class _Wishes:
    options: Options
    response_format: str
    granularities: set[str]
    stream: bool


async def transcribe(request: Request, worker: Worker, task: str, max_seconds: float) -> Response:
    model = worker.models.transcriber
    form = await request.form(max_files=1, max_fields=1000)
    try:
        replies.check_model(
            form.get("model"), model.name if model else None, replies.RECOGNISER_ALIASES
        )
        assert model
        wishes, upload = _wishes(form, task, model), form.get("file")
        if not isinstance(upload, UploadFile):
            raise ApiError(400, "No audio came. Upload it as the multipart field `file`.", "file")
    except BaseException:
        await form.close()
        raise

    def start() -> Job:
        model._router.check(wishes.options)
        reader = AudioReader(upload.file, name="The upload", max_seconds=max_seconds)
        return model._job(reader, wishes.options)

    # From here the worker owns the upload, and closes it.
    ticket = worker.submit(Ticket(start, upload.file.close))
    if wishes.stream:
        # Headers wait for the first text, so that bad audio still gets its status.
        (first,) = await replies.wait_for(ticket, request, lambda event: True)
        return replies.TicketStream(ticket, _events(ticket, first), "text/event-stream")
    *_, transcript = await replies.wait_for(ticket, request, lambda e: isinstance(e, Transcript))
    return _reply(transcript, wishes)


def _wishes(form: FormData, task: str, model: Transcriber) -> _Wishes:
    def listed(name: str) -> list[str]:
        return [str(value) for value in (*form.getlist(name), *form.getlist(f"{name}[]"))]

    if unknown := sorted({name.removesuffix("[]") for name in form} - _FIELDS):
        raise ApiError(400, f"{unknown[0][:100]} is not supported. Leave it out.", unknown[0][:100])
    replies.choice("chunking_strategy", form.get("chunking_strategy", "auto"), ["auto"])
    response_format = replies.choice(
        "response_format", form.get("response_format", "json"), _FORMATS
    )
    stream = replies.choice("stream", str(form.get("stream", "false")).lower(), ("true", "false"))
    name = "timestamp_granularities"
    granularities = {replies.choice(name, each, ("word", "segment")) for each in listed(name)}
    if granularities and response_format != "verbose_json":
        raise ApiError(400, f"{name} needs response_format verbose_json.", name)
    if stream == "true" and response_format not in ("json", "text"):
        raise ApiError(400, "stream needs response_format json or text.", "stream")
    try:
        temperature = float(str(form.get("temperature") or 0))
    except ValueError:
        raise ApiError(400, "temperature must be a number.", "temperature") from None

    options = Options.parse(
        {
            "task": task,
            "language": form.get("language") or None,
            "prompt": form.get("prompt"),
            # A mapping is never taken for a file's name.
            "hotwords": dict.fromkeys(listed("keywords")),
            # For OpenAI, 0 means: raise it as needed.
            "temperature": temperature or None,
            "word_timestamps": "word" in granularities,
        }
    )
    options = model._for_formats(options, [response_format])
    return _Wishes(options, response_format, granularities or {"segment"}, stream == "true")


def _reply(transcript: Transcript, wishes: _Wishes) -> Response:
    usage = {"type": "duration", "seconds": round(transcript.duration, 3)}
    match wishes.response_format:
        case "json":
            return JSONResponse({"text": transcript.text, "usage": usage})
        case "text":
            return PlainTextResponse(transcript.text + "\n")
        case "srt" | "vtt":
            return PlainTextResponse(format_transcript(transcript, wishes.response_format))
    body, task = as_json(transcript), wishes.options.task
    language = "en" if task == "translate" else transcript.language
    body |= {"task": task, "language": NAMES.get(language or "", "unknown"), "usage": usage}
    if "word" in wishes.granularities:
        words = (word for segment in body["segments"] for word in segment.get("words", ()))
        body["words"] = [word | {"word": word["word"].strip()} for word in words]
    if "segment" not in wishes.granularities:
        del body["segments"]
    return JSONResponse(body)


async def _events(ticket: Ticket, event: Any) -> AsyncIterator[str]:
    def encoded(data: dict[str, Any]) -> str:
        return f"data: {json.dumps(data)}\n\n"

    opening = True
    try:
        while not isinstance(event, Transcript):
            for segment in event:
                delta, opening = segment.text.lstrip() if opening else segment.text, False
                yield encoded({"type": "transcript.text.delta", "delta": delta})
            event = await ticket.receive()
        yield encoded({"type": "transcript.text.done", "text": event.text})
    except Exception as error:  # The status line has gone, so the error travels as an event.
        yield encoded(ApiError.of(error).body())
