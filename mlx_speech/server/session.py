"""The settings of a live transcription session, in OpenAI's shape."""

import io
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from mlx_speech.server.fields import Fields

_BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
# At OpenAI these find no turns, so their clients leave the setting out and commit by themselves.
_WITHOUT_TURNS = ("gpt-realtime-whisper", "gpt-live-transcribe")


class _Settings(Fields):
    model_config = ConfigDict(extra="allow")  # The rest are hints.


class Format(_Settings):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Annotated[int, Field(ge=8000, le=192_000)] | None = None

    @property
    def hertz(self) -> int:
        return (self.rate or 24_000) if self.type == "audio/pcm" else 8000

    def as_pcm(self, data: bytes) -> bytes:
        if self.type == "audio/pcm":
            return data
        import soundfile

        codec = {"format": "RAW", "subtype": "ULAW" if self.type == "audio/pcmu" else "ALAW"}
        samples, _ = soundfile.read(
            io.BytesIO(data), dtype="int16", samplerate=8000, channels=1, **codec
        )
        return bytes(samples)


class Transcription(_Settings):
    model: str | None = None
    language: str | None = None
    languages: tuple[str, ...] | None = None
    prompt: str | None = None
    keywords: tuple[str, ...] | None = None


class TurnDetection(_Settings):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    silence_duration_ms: Annotated[int, Field(ge=0, le=60_000)] = 500
    prefix_padding_ms: Annotated[int, Field(ge=0, le=60_000)] = 300
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5

    @property
    def seconds(self) -> float:
        return self.silence_duration_ms / 1000


class Session(_Settings):
    """What OpenAI keeps under `audio.input`, and `include`."""

    format: Format = Format(rate=24_000)
    transcription: Transcription | None = Transcription()
    turn_detection: TurnDetection | None = TurnDetection()
    include: tuple[Literal["item.input_audio_transcription.logprobs"], ...] | None = None

    def updated(self, session: dict[str, Any]) -> "Session":
        """With what a `session.update` gives, or the beta's `transcription_session.update`."""
        changes = dict((session.get("audio") or {}).get("input") or {})
        changes |= {name: session[name] for name in session.keys() & {"include", "turn_detection"}}
        if "input_audio_transcription" in session:
            changes["transcription"] = session["input_audio_transcription"]
        if kind := session.get("input_audio_format"):
            changes["format"] = {"type": _BETA_FORMATS.get(kind, kind)}
        own = self.model_dump()
        for name in changes.keys() & {"transcription", "turn_detection"}:
            if isinstance(changes[name], dict):
                changes[name] = (own[name] or {}) | _cleared(changes[name]) | changes[name]
        model = (changes.get("transcription") or {}).get("model")
        if str(model).startswith(_WITHOUT_TURNS) and model != (own["transcription"] or {}).get(
            "model"
        ):
            changes.setdefault("turn_detection", None)
        return self.parse(own | changes)

    def hints(self) -> list[str]:
        """Settings that were given, and that mean nothing here."""
        parts = filter(None, (self, self.transcription, self.turn_detection))
        return [name for part in parts for name, value in (part.model_extra or {}).items() if value]

    def described(self) -> dict[str, Any]:
        own = self.model_dump(mode="json")
        return {"type": "transcription", "include": own.pop("include"), "audio": {"input": own}}


def _cleared(given: dict[str, Any]) -> dict[str, None]:
    """`language` and `languages` are one setting."""
    return dict.fromkeys(("language", "languages") if given.get("languages") else ())
