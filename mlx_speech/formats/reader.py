"""Transcripts back in: our JSON and that of OpenAI's `whisper`, SubRip, WebVTT and ASS."""

import io
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import IO, Any, TypeVar, cast

from mlx_speech.core.errors import OptionError, TranscriptError
from mlx_speech.core.files import StrPath, expanded, read_text, text_of
from mlx_speech.core.results import Alternative, Segment, Token, Transcript, Word
from mlx_speech.core.styles import CueStyle, FileStyle
from mlx_speech.formats.ass import is_ass, read_ass
from mlx_speech.formats.blocks import are_subtitles
from mlx_speech.formats.captions import read_subtitles
from mlx_speech.formats.markup import DIALECTS
from mlx_speech.formats.restyling import with_italics
from mlx_speech.text.words import separated, with_edits

_LATEST_SECONDS = 1e8
_REQUIRED: Any = object()
Style = TypeVar("Style", CueStyle, FileStyle)


def read_transcript(
    path: StrPath | bytes | IO[bytes] | IO[str] | Mapping[str, Any], *, encoding: str | None = None
) -> Transcript:
    """Read JSON, SRT, WebVTT or ASS: a path, a file, its content, or what `to_dict` gave.

    Where a segment's text was edited, its words follow it. encoding: of what is not UTF-8.
    """
    if isinstance(path, Mapping):
        return _transcript(_Record(path, "The transcript"))
    return parse_transcript(*_content(path, encoding))


def parse_transcript(text: str, name: str) -> Transcript:
    transcript = _parsed(text, name)
    if transcript is None and not text.strip() and name.lower().endswith(".srt"):
        return Transcript(segments=(), duration=0.0)  # As it is written for silence.
    if transcript is None:
        raise TranscriptError(
            f"{name} is no JSON, SRT, WebVTT or ASS transcript. To time plain text, use align."
        )
    return transcript


def _content(source: Any, encoding: str | None) -> tuple[str, str]:
    """The text, and what to call it."""
    is_text = isinstance(source, str) and ("\n" in source or source.lstrip().startswith('{"'))
    if isinstance(source, str | os.PathLike) and (not is_text or os.path.exists(source)):  # noqa: PTH110
        return read_file(source, encoding), str(source)
    name = str(getattr(source, "name", "The transcript"))
    try:
        data = source.read() if hasattr(source, "read") else source
        data = data.encode(errors="replace") if isinstance(data, str) else data
        return text_of(io.BytesIO(memoryview(data)), name, encoding), name
    except OptionError as error:
        raise TranscriptError(str(error)) from error
    except (TypeError, ValueError, OSError) as error:
        raise TranscriptError(
            f"Cannot read {source!r:.60} as a transcript. Give a path, bytes, a dict, or a file "
            "that is open with 'rb'."
        ) from error


def read_script(script: StrPath | Transcript) -> str | Transcript:
    """Text, or a file of it, as a transcript if it is one."""
    if isinstance(script, Transcript):
        return script
    if not isinstance(script, str | os.PathLike):
        raise OptionError(f"The script must be text, a path or a transcript, not {script!r:.40}.")
    if isinstance(script, os.PathLike) or ("\n" not in script and os.path.isfile(script)):  # noqa: PTH113
        text, name = read_file(script), str(script)
    else:
        text, name = re.sub("\r\n?", "\n", script.removeprefix("\ufeff")), "The script"
    if text.startswith("{\\rtf"):
        raise TranscriptError(f"{name} is rich text. Save it as plain text.")
    return _parsed(text, name) or text


def read_file(path: StrPath, encoding: str | None = None) -> str:
    try:
        return read_text(expanded(path), encoding)
    except OptionError as error:
        raise TranscriptError(str(error)) from error


def _parsed(text: str, name: str) -> Transcript | None:
    """None for plain text."""
    if not re.match(r'\s*\{\s*"', text):
        if is_ass(text):
            return read_ass(text, name)
        return read_subtitles(text, name) if are_subtitles(text) else None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TranscriptError(f"{name} is not valid JSON: {error}. Mend it there.") from error
    return _transcript(_Record(data, name))


class _Record:
    """A JSON object, whose faults are reported with their place."""

    def __init__(self, data: Any, place: str) -> None:
        if not isinstance(data, Mapping):
            raise TranscriptError(f"{place} is {data!r:.40}, not an object. Mend it.")
        self._data, self.place = data, place

    def has(self, key: str) -> bool:
        return self._data.get(key) is not None

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        value = self._data.get(key)
        if value is None and default is _REQUIRED:
            raise TranscriptError(
                f"{self.place} has no {key!r}. Give a transcript as it was written."
            )
        if value is None:
            return default
        if kind is list and isinstance(value, tuple):
            return value
        if kind is float and isinstance(value, float):
            return float(value)
        if kind is str and isinstance(value, str):  # JSON can hold a NUL, or half a character.
            return value.replace("\0", "").encode(errors="replace").decode()
        if type(value) is kind or (kind is float and type(value) is int and abs(value) < 1e300):
            return value
        noun = {float: "a number", int: "a whole number", str: "text", list: "a list"}
        raise self._fault(key, noun.get(kind, f"a {kind.__name__}"))

    def time(self, key: str, default: Any = _REQUIRED) -> float:
        if not 0 <= (value := self.get(key, float, default)) < _LATEST_SECONDS:
            raise self._fault(key, "a time in seconds")
        return value

    def span(self) -> tuple[float, float]:
        if self.time("end") < self.time("start"):
            raise self._fault("end", "a time after its start")
        return self.time("start"), self.time("end")

    def score(self, key: str, default: float | None) -> Any:
        value = self.get(key, float, default)
        return default if value is None or not math.isfinite(value) else value

    def record(self, key: str) -> "_Record":
        return _Record(self.get(key, dict), f"{self.place}, {key}")

    def records(self, key: str, default: Any = ()) -> list["_Record"]:
        items = enumerate(self.get(key, list, default))
        return [_Record(item, f"{self.place}, {key}[{index}]") for index, item in items]

    def style(self, kind: type[Style]) -> Style | None:
        """Another program's key of this name is passed over."""
        data = self._data.get("style")
        if not isinstance(data, Mapping) or data.get("format") not in list(DIALECTS):
            return None
        record = _Record(data, f"{self.place}, style")
        values: dict[str, Any] = {}
        for each in (each for each in fields(kind) if record.has(each.name)):
            is_list = each.name == "notes"
            value = record.get(each.name, list if is_list else cast(type, each.type))
            values[each.name] = tuple(map(str, value)) if is_list else value
        if slanted := kind is CueStyle and record.own_text("slanted"):
            values["markup"] = with_italics(CueStyle(**values), slanted).markup
        return kind(**values)

    def ids(self, key: str) -> tuple[int, ...]:
        if not all(type(each) is int for each in self.get(key, list, ())):
            raise self._fault(key, "a list of whole numbers")
        return tuple(self.get(key, list, ()))

    def own_text(self, key: str) -> str | None:
        """Another program's key of this name is passed over."""
        return self.get(key, str) if isinstance(self._data.get(key), str) else None

    def pairs(self, key: str) -> tuple[tuple[str, str], ...]:
        """Another program's key of this name is passed over."""
        data = self._data.get(key)
        rows = data if isinstance(data, list | tuple) else ()
        listed = (row for row in rows if isinstance(row, list | tuple))
        return tuple((row[0], row[1]) for row in listed if list(map(type, row)) == [str, str])

    def _fault(self, key: str, wanted: str) -> TranscriptError:
        value = self._data[key]
        return TranscriptError(f"{self.place}: {key!r} is {value!r:.40}, not {wanted}. Mend it.")


def _from_whisper_cpp(record: _Record) -> Transcript:
    segments = []
    for index, each in enumerate(record.records("transcription")):
        offsets = each.record("offsets")
        start, end = (offsets.get(edge, float) / 1000 for edge in ("from", "to"))
        times = {"start": start, "end": max(start, end), "text": each.get("text", str)}
        segments.append(_segment(_Record(times, offsets.place), index))
    language = record.record("result").get("language", str, None) if record.has("result") else None
    duration = max((each.end for each in segments), default=0.0)
    return Transcript(segments=tuple(separated(segments)), duration=duration, language=language)


def _transcript(record: _Record) -> Transcript:
    if record.has("transcription") and not record.has("segments"):
        return _from_whisper_cpp(record)
    language = record.get("language", str, None)
    records = enumerate(record.records("segments", _REQUIRED))
    segments = tuple(separated(_segment(each, index) for index, each in records))
    likely = record.get("language_probabilities", dict, {})
    scores, speakers = record.get("speaker_scores", dict, {}), {each.speaker for each in segments}
    return Transcript(
        speaker_scores={k: v for k, v in scores.items() if k in speakers and type(v) is float},
        segments=segments,
        duration=record.time("duration", max((each.end for each in segments), default=0.0)),
        language=language,
        language_probabilities={k: v for k, v in likely.items() if type(v) in (int, float)},
        model=record.get("model", str, ""),
        style=record.style(FileStyle),
        recording=record.own_text("recording"),
        in_grammar=record.get("in_grammar", bool, None),
    )


def _segment(record: _Record, index: int) -> Segment:
    start, end = record.span()
    segment = Segment(
        start=start,
        end=end,
        text=record.get("text", str),
        tokens=record.ids("tokens"),
        token_logprobs=tuple(
            p for p in record.get("token_logprobs", list, ()) if type(p) in (int, float)
        ),
        words=tuple(_word(each) for each in record.records("words") if each.has("start")),
        timed_tokens=tuple(map(_token, record.records("timed_tokens"))),
        alternatives=tuple(map(_alternative, record.records("alternatives"))),
        language=record.get("language", str, None),
        temperature=record.score("temperature", 0.0),
        avg_logprob=record.score("avg_logprob", 0.0),
        no_speech_prob=record.score("no_speech_prob", 0.0),
        speaker=" ".join(record.get("speaker", str, "").split()) or None,
        cue=record.get("cue", bool, False),
        style=record.style(CueStyle),
        paragraph=record.get("paragraph", bool, None),
        in_grammar=record.get("in_grammar", bool, None),
        corrections=record.pairs("corrections"),
    )
    return with_edits(replace(segment, id=index))


def _word(record: _Record) -> Word:
    text, probability = record.get("word", str), record.score("probability", 1.0)
    return Word(text, *record.span(), probability, heard=record.get("heard", bool, True))


def _token(record: _Record) -> Token:
    probability = record.score("probability", 1.0)
    return Token(record.get("id", int), record.get("text", str), *record.span(), probability)


def _alternative(record: _Record) -> Alternative:
    scores = (
        record.score("score", 0.0),
        record.score("logprob", 0.0),
        record.score("lm_logprob", None),
    )
    return Alternative(record.get("text", str), record.ids("tokens"), *scores)
