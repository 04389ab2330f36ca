"""`/v1/audio/transcriptions` and `/v1/audio/translations`."""

import json
import string
from collections.abc import AsyncIterator
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from mlx_speech import Job, Segment, TranscribeOptions, Transcriber, Transcript, format_transcript
from mlx_speech.core.formats import SUBTITLE_FORMATS
from mlx_speech.core.languages import NAMES
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.fields import TranscriptionFields
from mlx_speech.server.worker import Ticket, Worker

_LISTS = ("timestamp_granularities", "keywords")


async def transcribe(request: Request, worker: Worker, task: str, max_seconds: float) -> Response:
    model = worker.models.transcriber
    form = await request.form(max_files=1, max_fields=1000)
    try:
        replies.check_model(
            form.get("model"), model.name if model else None, replies.RECOGNISER_ALIASES
        )
        assert model
        fields, upload = _fields(form), form.get("file")
        if not isinstance(upload, UploadFile):
            raise ApiError(400, "No audio came. Upload it as the multipart field `file`.", "file")
        if fields.diarized and (reason := worker.models.why_no_speakers):
            message = f"This server has no speaker model. Start it with --speaker-model. {reason}"
            raise ApiError(400, message, "response_format")
    except BaseException:
        await form.close()
        raise

    def start() -> Job:
        options = _options(fields, model) | {"task": task, "vad": worker.models.vad}
        if fields.diarized:
            options |= {"diarize": True, "speaker_model": worker.models.speaker_model}
        return model.start(upload.file, name="The upload", max_seconds=max_seconds, **options)

    # From here the worker owns the upload, and closes it.
    ticket = worker.submit(Ticket(start, upload.file.close))
    if fields.stream:
        # Headers wait for the first text, so that bad audio still gets its status.
        (first,) = await replies.wait_for(ticket, request, lambda event: True)
        return replies.TicketStream(ticket, _events(ticket, first), "text/event-stream")
    *_, transcript = await replies.wait_for(ticket, request, lambda e: isinstance(e, Transcript))
    return _reply(transcript, fields, task)


def _fields(form: FormData) -> TranscriptionFields:
    given: dict[str, Any] = {name: form[name] for name in form.keys() - {"file", "model"}}
    for name in _LISTS:
        given.pop(f"{name}[]", None)
        given[name] = [*form.getlist(name), *form.getlist(f"{name}[]")]
    fields = TranscriptionFields.parse(given)
    if fields.timestamp_granularities and fields.response_format != "verbose_json":
        name = "timestamp_granularities"
        raise ApiError(400, f"{name} needs response_format verbose_json.", name)
    if fields.stream and fields.response_format not in ("json", "text", "diarized_json"):
        raise ApiError(400, "stream needs response_format json, text or diarized_json.", "stream")
    return fields


def _options(fields: TranscriptionFields, model: Transcriber) -> TranscribeOptions:
    cues = model.times_words and fields.response_format in SUBTITLE_FORMATS
    return {
        "language": fields.language or None,
        "prompt": fields.prompt,
        "hotwords": fields.keywords,
        "temperature": fields.temperature or None,  # For OpenAI, 0 means: raise it as needed.
        "word_timestamps": cues or "word" in fields.timestamp_granularities,
    }


def _reply(transcript: Transcript, fields: TranscriptionFields, task: str) -> Response:
    usage = {"type": "duration", "seconds": round(transcript.duration, 3)}
    match fields.response_format:
        case "json":
            return JSONResponse({"text": transcript.text, "usage": usage})
        case "text":
            return PlainTextResponse(transcript.text + "\n")
        case "srt" | "vtt":
            return PlainTextResponse(format_transcript(transcript, fields.response_format))
        case "diarized_json":
            facts = {"task": task, "duration": usage["seconds"], "text": transcript.text}
            segments = list(map(_diarized, transcript.segments))
            return JSONResponse(facts | {"segments": segments, "usage": usage})
    body, granularities = transcript.to_dict(), fields.timestamp_granularities or {"segment"}
    language = "en" if task == "translate" else transcript.language
    body |= {"task": task, "language": NAMES.get(language or "", "unknown"), "usage": usage}
    if "word" in granularities:
        words = (word for segment in body["segments"] for word in segment.get("words", ()))
        body["words"] = [word | {"word": word["word"].strip()} for word in words]
    if "segment" not in granularities:
        del body["segments"]
    return JSONResponse(body)


def _diarized(segment: Segment) -> dict[str, Any]:
    number = int(str(segment.speaker).rpartition("_")[2])
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{segment.id}",
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "speaker": string.ascii_uppercase[number % 26] * (1 + number // 26),  # As OpenAI's are.
    }


async def _events(ticket: Ticket, event: Any) -> AsyncIterator[str]:
    def encoded(data: dict[str, Any]) -> str:
        return f"data: {json.dumps(data)}\n\n"

    opening = True
    try:
        while not isinstance(event, Transcript):
            for segment in event:
                delta, opening = segment.text.lstrip() if opening else segment.text, False
                yield encoded({"type": "transcript.text.delta", "delta": delta})
                if segment.speaker:
                    yield encoded(_diarized(segment))
            event = await ticket.receive()
        yield encoded({"type": "transcript.text.done", "text": event.text})
    except Exception as error:  # The status line has gone, so the error travels as an event.
        yield encoded(ApiError.of(error).body())
