"""The names of the formats that can be written."""

from mlx_speech.core.errors import OptionError

TRANSCRIPT_FORMATS = ("txt", "srt", "vtt", "tsv", "json")
"""Those that `all` stands for."""
WRITTEN_FORMATS = (*TRANSCRIPT_FORMATS, "md", "html")
SUBTITLE_FORMATS = frozenset({"srt", "vtt"})
AUDIO_FORMATS = ("wav", "flac", "ogg", "opus", "mp3", "aac")


def audio_format(suffix: str) -> str:
    """The format that a name such as `mp3` or `.MP3` stands for."""
    if (name := suffix.lower().removeprefix(".")) not in AUDIO_FORMATS:
        choices = ", ".join(AUDIO_FORMATS)
        raise OptionError(f"Cannot write {suffix!r} audio. End the name in {choices}.")
    return name
