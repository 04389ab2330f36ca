"""The one error family. Every message is a single line that names the cause and the remedy."""


class MlxSpeechError(Exception):
    """Base of every error that this package raises on purpose."""

    input_index: int | None = None
    """From `transcribe_many`: the place of the input that failed, from 0."""
    input_name: str | None = None


class AudioError(MlxSpeechError):
    """The input cannot be read as audio."""


class ModelError(MlxSpeechError):
    """A model cannot be found, downloaded or loaded."""


class OptionError(MlxSpeechError, ValueError):
    """An argument is invalid, or the model cannot honour it."""


class TranscriptError(MlxSpeechError):
    """A transcript or script cannot be read, or is not the recording's."""


class OutputError(MlxSpeechError):
    """A result cannot be written."""


class CancelledError(MlxSpeechError):
    """The caller stopped the work."""


class TooLongError(AudioError):
    """The input passed the caller's `max_seconds`."""
