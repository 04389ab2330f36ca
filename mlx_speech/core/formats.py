"""The names of the formats that can be read and written."""

import re
from typing import Literal, get_args

from mlx_speech.core.errors import OptionError

TextFormat = Literal["txt", "srt", "vtt", "ass", "tsv", "json", "md", "html"]
OutputFormat = Literal[TextFormat, "docx"]
TRANSCRIPT_FORMATS = ("txt", "srt", "vtt", "tsv", "json")
"""Those that `all` stands for."""
WRITTEN_FORMATS = get_args(OutputFormat)
SUBTITLE_FORMATS = frozenset({"srt", "vtt", "ass"})
TRANSCRIPT_SUFFIXES = frozenset({".json", ".srt", ".vtt", ".ass", ".ssa"})
"""Of the files that `read_transcript` takes."""
AUDIO_FORMATS = ("wav", "flac", "ogg", "opus", "mp3", "aac")
MEDIA_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        "3gp aac ac3 aif aifc aiff amr ape au caf flac m4a m4b mka mp2 mp3 mpga oga ogg opus",
        "spx w64 wav wave weba wma wv avi flv m4v mkv mov mp4 mpeg mpg mts ogv qta ts webm wmv",
        "3g2 3gpp asf awb dts eac3 m2ts m4r mxf vob",
    )
    for suffix in group.split()
)
CONTAINER = re.compile(
    rb"RIFF|RF64|riff|fLaC|OggS|FORM|caff|ID3[\2-\4]|#!AMR|\.snd|FLV\x01|wvpk|\x1aE\xdf\xa3|0&\xb2u"
    rb"|....(ftyp|moov|mdat|wide)",
    re.DOTALL,
)
"""How a recording's file begins, and raw PCM does not."""


def audio_format(suffix: str) -> str:
    """The format that a name such as `mp3` or `.MP3` stands for."""
    if (name := suffix.lower().removeprefix(".")) not in AUDIO_FORMATS:
        choices = ", ".join(AUDIO_FORMATS)
        raise OptionError(f"Cannot write {suffix!r} audio. End the name in {choices}.")
    return name
