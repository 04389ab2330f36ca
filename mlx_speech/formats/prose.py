"""A transcript for reading: its paragraphs, and those as Markdown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_speech.core.results import Segment, Transcript
from mlx_speech.formats.markup import tidied
from mlx_speech.text.sentences import ends_sentence

PAUSE_SECONDS, LONG_PAUSE_SECONDS = 1.5, 4.0
LONG_PARAGRAPH, LONGEST_PARAGRAPH = 600, 1500  # Characters.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>~|$#]|&(?=#?\w+;)")


class Passage(NamedTuple):
    speaker: str
    clock: str
    text: str


def passages(transcript: Transcript) -> Iterator[Passage]:
    for group in _paragraphs([each for each in transcript.segments if each.text.strip()]):
        minutes, seconds = divmod(int(group[0].start), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else f"{minutes:02}"
        # A subtitle's line breaks are for the screen.
        text = "".join(s.text.replace("\n", " ") if s.cue else s.text for s in group)
        speaker = " ".join((group[0].speaker or "").split())
        yield Passage(speaker, f"{clock}:{seconds:02}", tidied(text))


def _paragraphs(segments: Sequence[Segment]) -> list[list[Segment]]:
    found: list[list[Segment]] = []
    length = 0
    for segment in segments:
        if not found or _opens_paragraph(found[-1][-1], segment, length):
            found.append([])
            length = 0
        found[-1].append(segment)
        length += len(segment.text)
    return found


def _opens_paragraph(before: Segment, segment: Segment, length: int) -> bool:
    """The page has the same rule, in source.js."""
    if segment.speaker != before.speaker:
        return True
    if segment.paragraph is not None:
        return segment.paragraph
    pause = segment.start - before.end
    if ends_sentence(before.text.rstrip()) and (pause >= PAUSE_SECONDS or length > LONG_PARAGRAPH):
        return True
    return pause >= LONG_PAUSE_SECONDS or length > LONGEST_PARAGRAPH


def markdown(transcript: Transcript) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))

    return "\n".join(
        f"**{f'{escaped(speaker)} ({clock})'.strip()}** {escaped(text)}\n"
        for speaker, clock, text in passages(transcript)
    )
