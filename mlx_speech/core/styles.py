"""What a subtitle file came with, beside its words and times, so that it can come back whole."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CueStyle:
    format: str
    markup: str
    """Its text with all its tags, as it was read. The segment's text may have changed since."""
    label: str = ""
    """SubRip's number, or WebVTT's identifier."""
    settings: str = ""
    """What followed its times. For ASS, all of its line before the text."""
    before: str = ""
    """Notes and comments between the last cue and this one."""
    emphasis: str = ""
    """Those of `i`, `b` and `u` that its named ASS style gives it."""
    joined: bool = False
    """Whether it is a further voice in the last segment's cue."""


@dataclass(frozen=True)
class FileStyle:
    format: str
    header: str = ""
    footer: str = ""
