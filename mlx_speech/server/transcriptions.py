"""`/v1/audio/transcriptions` and `/v1/audio/translations`."""

import base64
import string
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from mlx_speech import Segment, TranscribeOptions, Transcriber, Transcript, format_transcript
from mlx_speech.core import people
from mlx_speech.core.formats import SUBTITLE_FORMATS
from mlx_speech.core.languages import NAMES
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.fields import TranscriptionFields
from mlx_speech.server.models import Models
from mlx_speech.server.service import Leaving, Service, Ticket

_NAMES, _REFERENCES = "known_speaker_names", "known_speaker_references"
_LISTS = (
    "timestamp_granularities",
    "keywords",
    "choices",
    "languages",
    "include",
    _NAMES,
    _REFERENCES,
)
_LARGEST_FIELD, _MOST_REFERENCES = 2**24, 100


async def transcribe(request: Request, service: Service, task: str, max_seconds: float) -> Response:
    form = await request.form(max_files=1, max_fields=1000, max_part_size=_LARGEST_FIELD)
    try:
        replies.check_model(form.get("model"), service.recognizer, replies.RECOGNISER)
        fields, upload = _fields(form), form.get("file")
        if not isinstance(upload, UploadFile):
            raise ApiError(400, "No audio came. Upload it as the multipart field `file`.", "file")
        references = _references(fields)
        if fields.diarized and (reason := service.why_no_speakers):
            message = f"This server has no speaker model. Start it with --speaker-model. {reason}"
            raise ApiError(400, message, "response_format")
    except BaseException:
        await form.close()
        raise

    def work(models: Models, left: Leaving) -> Iterator[Any]:
        with upload.file as file:
            model = models.transcriber
            assert model
            options = models.with_own({**_options(fields, model), "task": task})
            if fields.diarized:
                options |= {"diarize": True, **models.speakers}
            if references:
                served = defaultdict(list)
                for name, path in people.recordings(options.get("known_speakers", {})):
                    served[name].append(path)
                options["known_speakers"] = served | references
            job = model.start(file, name="The upload", max_seconds=max_seconds, **options)
            yield from service.steps(model, job, left)

    ticket = service.submit(work)
    if fields.stream:
        # Headers wait for the first text, so that bad audio still gets its status.
        (first,) = await replies.wait_for(ticket, request, lambda event: True)
        return replies.TicketStream(ticket, _events(ticket, first, fields), "text/event-stream")
    *_, transcript = await replies.wait_for(ticket, request, lambda e: isinstance(e, Transcript))
    return _reply(transcript, fields, task)


def _fields(form: FormData) -> TranscriptionFields:
    given: dict[str, Any] = {name: form[name] for name in form.keys() - {"file", "model"}}
    for name in [name for name in given if name.startswith("chunking_strategy[")]:
        given["chunking_strategy"] = "server_vad"
        del given[name]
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


def _references(fields: TranscriptionFields) -> dict[str, list[bytes]]:
    """Only data URLs are read. Nothing is fetched or opened."""
    names, urls = fields.known_speaker_names, fields.known_speaker_references
    if len(names) != len(urls) or len(names) > _MOST_REFERENCES:
        message = f"Give one of {_REFERENCES} for each of {_NAMES}, and at most {_MOST_REFERENCES}."
        raise ApiError(400, message, _REFERENCES)
    if names and not fields.diarized:
        raise ApiError(400, f"{_NAMES} needs response_format diarized_json.", _NAMES)
    found = defaultdict(list)
    for name, url in zip(names, urls, strict=True):
        head, _, data = url.partition(";base64,")
        try:
            if not (head.startswith("data:") and data):
                raise ValueError(head)
            found[name].append(base64.b64decode(data))
        except ValueError:
            message = (
                f"The reference of {name[:100]!r} is no data URL. Send data:audio/wav;base64,…"
            )
            raise ApiError(400, message, _REFERENCES) from None
    return found


def _options(fields: TranscriptionFields, model: Transcriber) -> TranscribeOptions:
    if fields.chunking_strategy != "auto":
        replies.ignore("chunking_strategy", model.name)
    wants_words = fields.include or fields.response_format in SUBTITLE_FORMATS
    # For OpenAI, a temperature of 0 means: raise it as needed.
    hints = {
        "prompt": fields.prompt,
        "temperature": fields.temperature,
        "hotwords": fields.keywords,
    }
    hints["languages"] = () if fields.language else fields.languages
    options: TranscribeOptions = replies.usable(hints, model)
    options["grammar"], options["choices"] = fields.grammar, fields.choices or None
    options["language"] = fields.language or None
    options["word_timestamps"] = "word" in fields.timestamp_granularities or bool(wants_words)
    return options


def _reply(transcript: Transcript, fields: TranscriptionFields, task: str) -> Response:
    usage = {"type": "duration", "seconds": round(transcript.duration, 3)}
    match fields.response_format:
        case "json":
            return JSONResponse(_text(transcript, fields) | {"usage": usage})
        case "text":
            return PlainTextResponse(transcript.text + "\n")
        case "srt" | "vtt":
            return PlainTextResponse(format_transcript(transcript, fields.response_format))
        case "diarized_json":
            facts = {"task": task, "duration": usage["seconds"], "text": transcript.text}
            segments = [_diarized(each, fields) for each in transcript.segments]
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


def _text(transcript: Transcript, fields: TranscriptionFields) -> dict[str, Any]:
    body = {"text": transcript.text} | _logprobs(transcript.segments, fields)
    if transcript.in_grammar is not None:
        body["in_grammar"] = transcript.in_grammar
    if fields.languages:
        codes = dict.fromkeys(each.language for each in transcript.segments if each.language)
        body["languages"] = [{"code": code} for code in codes]
    return body


def _logprobs(segments: Iterable[Segment], fields: TranscriptionFields) -> dict[str, Any]:
    """Of each token where the model times its tokens, and otherwise of each word."""
    pieces = (piece for segment in segments for piece in segment.timed_tokens or segment.words)
    return {"logprobs": replies.logprobs(pieces)} if fields.include else {}


def _diarized(segment: Segment, fields: TranscriptionFields) -> dict[str, Any]:
    if people.is_label(name := str(segment.speaker)):
        number = int(name.rpartition("_")[2])
        name = string.ascii_uppercase[number % 26] * (1 + number // 26)  # As OpenAI's are.
        name += "_" * (name in fields.known_speaker_names)
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{segment.id}",
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "speaker": name,
    }


async def _events(ticket: Ticket, event: Any, fields: TranscriptionFields) -> AsyncIterator[str]:
    opening = True
    try:
        while not isinstance(event, Transcript):
            for segment in event:
                delta, opening = segment.text.lstrip() if opening else segment.text, False
                scores = _logprobs([segment], fields)
                yield replies.event({"type": "transcript.text.delta", "delta": delta} | scores)
                if segment.speaker:
                    yield replies.event(_diarized(segment, fields))
            event = await ticket.receive()
        yield replies.event({"type": "transcript.text.done"} | _text(event, fields))
    except Exception as error:  # The status line has gone, so the error travels as an event.
        yield replies.event(ApiError.of(error).body())
