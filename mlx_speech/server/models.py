"""The models that are served, and the options that hold for all requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mlx_speech
from mlx_speech import ModelError, OptionError, Speaker, Transcriber


@dataclass
class Models:
    transcriber: Transcriber | None = None
    speaker: Speaker | None = None
    voices: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """For every transcription."""
    speakers: Mapping[str, Any] = field(default_factory=dict)
    """For those that ask for speakers."""
    why_no_speakers: str | None = None

    def with_own(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A request's options under the server's. Their hotwords add up."""
        both = {**options, **self.options}
        if asked := options.get("hotwords"):
            both["hotwords"] = dict.fromkeys(asked) | dict(self.options.get("hotwords", ()))
        return both


def load_models(
    names: Sequence[str],
    options: Mapping[str, Any],
    decoding: Mapping[str, Any],
    speakers: Mapping[str, Any],
) -> Models:
    """Everything that a request could need is loaded now, so that none can start a download."""
    models = Models(options=decoding, speakers=speakers)
    common = {key: options[key] for key in options.keys() & {"dtype", "quantize"}}
    parts = {key: options[key] for key in options.keys() & {"codec", "vocoder"}}
    for name in names:
        speaks = mlx_speech.speaks(name)
        if models.speaker if speaks else models.transcriber:
            raise OptionError(
                "The server takes one recogniser and one voice. Start another for more."
            )
        if speaks:
            models.speaker = mlx_speech.load_speaker(name, **common, **parts)
            models.speaker.preload()
            models.voices = models.speaker.voices
        else:
            models.transcriber = mlx_speech.load_transcriber(
                name,
                **common,
                checkpoint=options.get("checkpoint"),
                adapter_path=options.get("adapter_path"),
            )
            models.transcriber.preload(**decoding, word_timestamps=True)
            try:
                models.transcriber.preload(**decoding, **speakers, diarize=True)
            except ModelError as error:
                if speakers:
                    raise
                models.why_no_speakers = str(error)
    if parts and not models.speaker:
        raise OptionError("--codec and --vocoder are for a voice. Add one with --model.")
    given = [
        name
        for name, value in {
            **decoding,
            **speakers,
            "adapter_path": options.get("adapter_path"),
        }.items()
        if value
    ]
    if given and not models.transcriber:
        raise OptionError(
            f"--{given[0].replace('_', '-')} is for a recogniser. Add one with --model."
        )
    return models
