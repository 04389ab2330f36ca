"""The cues of a SubRip or WebVTT file, as editors and people write them. No line goes unread."""

import itertools
import logging
import re
from typing import NamedTuple

from mlx_speech.core.errors import TranscriptError

logger = logging.getLogger(__name__)

_CLOCK = r"(-?)(?:(\d{1,4}): ?)?(\d{1,4}): ?(\d{1,2})(?:[.,:，] ?(\d{1,9}))?"
_TIMES = re.compile(rf"{_CLOCK}\s*(-->|[-–—= ]{{1,4}}>|[-–—→])\s*{_CLOCK}(\s.*)?")
_BROKEN_TIMES = re.compile(r"\S{0,3}\d[\d:.,]{2,15}\s*-->.*")
_OPENS_WITH_A_CLOCK = re.compile(r"\d+:\d\d:\d\d[.,]\d")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE)(\s|$)|(STYLE|REGION)$|Region:|Style:|X-TIMESTAMP-MAP")


class Block(NamedTuple):
    start: float
    end: float
    markup: str
    label: str
    settings: str


def is_webvtt(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT")


def are_subtitles(text: str) -> bool:
    lines = _lines(text)
    found = (_times(lines, n) or _BROKEN_TIMES.fullmatch(line) for n, line in enumerate(lines))
    return is_webvtt(text) or any(found)


def blocks(text: str, name: str) -> tuple[list[Block], list[str]]:
    """And the header, and the notes that follow each."""
    lines, webvtt, written = _lines(text), is_webvtt(text), text.lstrip("\ufeff").split("\n")
    timed = {index: span for index in range(len(lines)) if (span := _times(lines, index))}
    found: list[Block] = []
    number, own_label, notes = None, "", list[str]()
    for at, following in itertools.pairwise([-1, *timed, len(lines)]):
        stop = following
        if following - at > 1 and following in timed:
            label, apart = lines[following - 1], following < 2 or not lines[following - 2]
            counted = label.isdecimal() and len(label) < 10
            # With no blank line before it, a number is the last cue's text unless it counts on.
            is_label = (apart and (counted or webvtt)) or (counted and int(label) - 1 == number)
            stop -= bool(label and is_label)
            number = int(label) if counted and is_label else None
        body, others = _body(lines, range(at + 1, stop), name, webvtt=webvtt, in_a_cue=at in timed)
        if at in timed:
            start, end, settings = timed[at]
            if end < start:
                logger.warning("%s, line %d: the cue ends before it starts. Mend it.", name, at + 1)
            found.append(Block(start, max(start, end), body, own_label, settings))
        own_label = lines[stop] if stop < following else ""
        notes.append("".join("\n".join(written[row] for row in rows) + "\n\n" for rows in others))
    return found, notes


def _lines(text: str) -> list[str]:
    """Files that were joined have a byte order mark in their midst."""
    return [line.replace("\0", "").strip().strip("\ufeff") for line in text.split("\n")]


def _times(lines: list[str], index: int) -> tuple[float, float, str] | None:
    if not (found := _TIMES.fullmatch(lines[index])):
        return None
    parts = found.groups()
    if parts[5] != "-->":  # Any other arrow could be text, unless it is where a cue's times go.
        before = ["", "", *lines[max(0, index - 2) : index]]
        opens = not before[-1] or (before[-1].isdecimal() and not before[-2])
        fractions, hours = parts[4] and parts[10], parts[1] and parts[7]
        if not (opens and (fractions or (hours and ">" in parts[5]))):
            return None
    return clock_seconds(*parts[:5]), clock_seconds(*parts[6:11]), parts[11] or ""


def clock_seconds(
    sign: str, hours: str | None, minutes: str, seconds: str, part: str | None
) -> float:
    whole = 3600 * int(hours or 0) + 60 * int(minutes) + int(seconds)
    return 0.0 if sign else round(float(f"{whole}.{part or 0}"), 3)


def _body(
    lines: list[str], rows: range, name: str, *, webvtt: bool, in_a_cue: bool
) -> tuple[str, list[list[int]]]:
    """A cue's text, with whatever follows a blank line in it; and the rows of each note."""
    kept, notes = [], []
    for filled, run in itertools.groupby(rows, lambda row: bool(lines[row])):
        paragraph = list(run)
        later = paragraph[0] != rows[0] or not in_a_cue
        if not filled:
            continue
        if later and webvtt and _NOT_A_CUE.match(lines[paragraph[0]]):
            notes.append(paragraph)
            continue
        for row in paragraph:
            opening = later and row - paragraph[0] < 2 and _OPENS_WITH_A_CLOCK.match(lines[row])
            if opening or _BROKEN_TIMES.fullmatch(lines[row]):
                raise TranscriptError(
                    f"{name}, line {row + 1}: the times {lines[row][:60]!r} cannot be read. "
                    "Write them as 00:01:02,500 --> 00:01:04,000."
                )
        if in_a_cue:
            kept += paragraph
        else:
            logger.warning(
                "%s, line %d: this is in no cue, and is left out.", name, paragraph[0] + 1
            )
    return "\n".join(lines[row] for row in kept), notes
