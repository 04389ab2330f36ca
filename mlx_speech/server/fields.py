"""The fields that the routes take. Any other field, or value, gets a 400 that names it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mlx_speech.server.errors import ApiError

_LONGEST_INPUT = 20_000
_LONGEST_QUOTE = 100


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            name = ".".join(p for p in fault["loc"] if isinstance(p, str))[:_LONGEST_QUOTE]
            name = name or "The request"
            if fault["type"] == "extra_forbidden":
                raise ApiError(400, f"{name} is not supported. Leave it out.", name) from None
            raise ApiError(400, f"{name} is not valid. {fault['msg']}.", name) from None

    @classmethod
    def documented(cls, media_type: str, **others: dict[str, str]) -> dict[str, Any]:
        """The body for OpenAPI, with the fields that the route reads itself."""
        schema = cls.model_json_schema()
        schema["properties"] = others | schema["properties"]
        return {"requestBody": {"content": {media_type: {"schema": schema}}}}


class TranscriptionFields(Fields):
    """Beside `file` and `model`."""

    language: str = ""
    languages: tuple[str, ...] = ()
    prompt: str | None = None
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"] = "json"
    temperature: Annotated[float, BeforeValidator(lambda text: text or 0)] = 0
    stream: bool = False
    timestamp_granularities: frozenset[Literal["word", "segment"]] = frozenset()
    keywords: tuple[str, ...] = ()
    grammar: Annotated[str | None, Field(pattern="::=")] = None
    """Its text. Anything else would be taken for a path."""
    choices: tuple[str, ...] = ()
    include: frozenset[Literal["logprobs"]] = frozenset()
    chunking_strategy: str = "auto"
    known_speaker_names: tuple[str, ...] = ()
    known_speaker_references: tuple[str, ...] = ()

    @property
    def diarized(self) -> bool:
        return self.response_format == "diarized_json"


def _voice_name(voice: Any) -> Any:
    return voice.get("id") if isinstance(voice, dict) else voice


class SpeechFields(Fields):
    """Beside `model`."""

    input: Annotated[str, Field(max_length=_LONGEST_INPUT)]
    voice: Annotated[str | None, BeforeValidator(_voice_name)] = None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    seed: int | None = None
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    stream_format: Literal["audio", "sse"] = "audio"
    instructions: str = ""
