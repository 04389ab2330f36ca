"""What a subtitle file came with, beside its words and times, so that it can come back whole."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class CueStyle:
    format: str
    markup: str = ""
    """Its text with all its tags, as it was read. The segment's text may have changed since."""
    label: str = ""
    """SubRip's number, or WebVTT's identifier."""
    settings: str = ""
    """What followed its times. For ASS, all of its line before the text."""
    place: int = 0
    """Its cue's index in the file."""
    emphasis: str = ""
    """Those of `i`, `b` and `u` that its named ASS style gives it."""
    joined: bool = False
    """Whether it is a further voice in the last segment's cue."""


@dataclass(frozen=True)
class FileStyle:
    format: str
    header: str = ""
    notes: tuple[str, ...] = ()
    """What stood after each cue: notes, comments, and at the end further sections."""

    def framed(self, cues: Iterable[tuple[int, str]]) -> str:
        """cues: the place and the text of each. A note stays when its neighbours have gone."""
        parts, done = [self.header], 0
        for place, text in cues:
            stop = max(done, min(place, len(self.notes) - 1))
            parts += *self.notes[done:stop], text
            done = stop
        return "".join([*parts, *self.notes[done:]])
