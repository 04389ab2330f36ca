"""The models that are served, and the options that hold for all requests."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import mlx_speech
from mlx_speech import ModelError, OptionError, Speaker, Transcriber


class Models:
    """Each is loaded when it is first asked for, so one that fails takes no other with it."""

    def __init__(
        self,
        names: Sequence[str] = (),
        loading: Mapping[str, Any] = {},
        options: Mapping[str, Any] = {},
        speakers: Mapping[str, Any] = {},
    ) -> None:
        """options: for every transcription. speakers: for those that ask for speakers."""
        self._names, self._loading, self.options, self.speakers = names, loading, options, speakers
        self._transcriber: Transcriber | None = None
        self._speaker: Speaker | None = None
        self._lock = threading.Lock()
        self.why_no_speakers: str | None = None

    @property
    def transcriber(self) -> Transcriber | None:
        with self._lock:
            if not self._transcriber and (name := self._name(speaking=False)):
                model = mlx_speech.load_transcriber(name, **self._own("checkpoint", "adapter_path"))
                model.preload(**self.options, word_timestamps=True)
                self._transcriber = model
            return self._transcriber

    @property
    def speaker(self) -> Speaker | None:
        with self._lock:
            if not self._speaker and (name := self._name(speaking=True)):
                model = mlx_speech.load_speaker(name, **self._own("codec", "vocoder"))
                model.preload()
                self._speaker = model
            return self._speaker

    def preloaded(self) -> "Models":
        """Everything that a request could need is loaded now, so that none can start a download."""
        if not self.speaker and self._loading.keys() & {"codec", "vocoder"}:
            raise OptionError("--codec and --vocoder are for a voice. Add one with --model.")
        given = {**self.options, **self.speakers, "adapter_path": self._loading.get("adapter_path")}
        if not self.transcriber:
            for name in (name.replace("_", "-") for name, value in given.items() if value):
                raise OptionError(f"--{name} is for a recogniser. Add one with --model.")
            return self
        try:
            self.transcriber.preload(**self.options, **self.speakers, diarize=True)
        except ModelError as error:
            if self.speakers:
                raise
            self.why_no_speakers = str(error)
        return self

    def _name(self, *, speaking: bool) -> str | None:
        found = [name for name in self._names if mlx_speech.speaks(name) == speaking]
        if found[1:]:
            raise OptionError(
                "The server takes one recogniser and one voice. Start another for more."
            )
        return next(iter(found), None)

    def _own(self, *names: str) -> dict[str, Any]:
        return {
            key: self._loading[key] for key in self._loading.keys() & {"dtype", "quantize", *names}
        }

    def with_own(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A request's options under the server's. Their hotwords add up."""
        both = {**options, **self.options}
        if asked := options.get("hotwords"):
            both["hotwords"] = dict.fromkeys(asked) | dict(self.options.get("hotwords", ()))
        return both
