"""Writing SubRip and WebVTT."""

import itertools
from collections.abc import Iterable

from mlx_speech.core.styles import FileStyle
from mlx_speech.formats.shown import Shown, clock


def write_srt(cues: Iterable[Shown]) -> str:
    """A file's own numbers stay for as long as they count up."""
    ordered = _in_order(cues)
    labels = [cue.label for cue in ordered]
    numbers = [int(label) for label in labels if label.isdecimal() and len(label) < 10]
    if len(numbers) < len(labels) or any(a >= b for a, b in itertools.pairwise(numbers)):
        labels = [str(number) for number in range(1, len(labels) + 1)]
    return "".join(
        f"{label}\n{_block(cue, ',')}" for label, cue in zip(labels, ordered, strict=True)
    )


def write_vtt(cues: Iterable[Shown], frame: FileStyle | None) -> str:
    frame = frame or FileStyle("vtt", "WEBVTT\n\n")
    return frame.framed(
        (c.place, (c.label and f"{c.label}\n") + _block(c, ".")) for c in _in_order(cues)
    )


def _in_order(cues: Iterable[Shown]) -> list[Shown]:
    return sorted(cues, key=lambda cue: cue.start_ms)


def _block(cue: Shown, decimal_mark: str) -> str:
    start, end = (clock(ms, decimal_mark) for ms in (cue.start_ms, cue.end_ms))
    lines = [
        f"{start} --> {end}{cue.settings}",
        *filter(None, map(str.rstrip, cue.markup.split("\n"))),
    ]
    return "\n".join(lines) + "\n\n"
