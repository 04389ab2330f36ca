"""Advanced SubStation Alpha, and the SSA before it. All but the times and words is kept as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.core.styles import CueStyle, FileStyle
from mlx_speech.formats.blocks import clock_seconds
from mlx_speech.formats.markup import ASS
from mlx_speech.formats.shown import Shown

_COLUMNS = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text"
_HEADER = f"""[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080
WrapStyle: 0
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, \
Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Default,Arial,60,&H00FFFFFF,&H000000FF,&H00000000,&H00000000,0,0,0,0,100,100,0,0,1,3,0,2,\
60,60,50,1

[Events]
Format: {_COLUMNS}
"""
_SECTION = re.compile(r"^[ \t]*\[(?:Script Info|V4\+? Styles\+?|Events)\][ \t]*$", re.I | re.M)
_EVENT = re.compile(r"^[ \t]*Dialogue:[ \t]*(.*)\n?", re.I | re.M)
_FORMAT = re.compile(r"^[ \t]*Format:(.*)", re.I | re.M)
_STYLE = re.compile(r"^[ \t]*Style:(.*)", re.I | re.M)
_CLOCK = re.compile(r"(-?)(\d{1,4}):(\d{1,2}):(\d{1,2})(?:[.:](\d{1,9}))?")
_EMPHASES = {"bold": "b", "italic": "i", "underline": "u"}


def is_ass(text: str) -> bool:
    return bool(_SECTION.search(text) and _FORMAT.search(text))


def read_ass(text: str, name: str) -> Transcript:
    """A segment for each line of dialogue, in the file's order. A drawing has no text."""
    events = list(_EVENT.finditer(text))
    header, *notes = _EVENT.split(text.lstrip())[::2]
    columns, emphases, segments = _columns(header), _emphases(header), list[Segment]()
    for place, event in enumerate(events):
        values = event[1].split(",", len(columns) - 1)
        fields = {column: value.strip() for column, value in zip(columns, values, strict=False)}
        start, end = _seconds(fields.get("start", "")), _seconds(fields.get("end", ""))
        if start is None or end is None or len(values) < len(columns):
            line = text.count("\n", 0, event.start()) + 1
            raise TranscriptError(
                f"{name}, line {line}: {event[1][:60]!r} cannot be read. "
                "Give it the fields of the Format line, with times as 0:01:02.50."
            )
        style = CueStyle(
            "ass",
            markup=values[-1],
            settings=",".join(values[:-1]),
            place=place,
            emphasis=emphases.get(fields.get("style", "").lstrip("*"), ""),
        )
        plain = ASS.plain(style.markup)
        segments.append(
            Segment(
                id=place,
                start=start,
                end=max(start, end),
                text=plain and f" {plain}",
                speaker=" ".join(fields.get("name", "").split()) or None,
                cue=True,
                style=style,
            )
        )
    duration = max((each.end for each in segments), default=0.0)
    frame = FileStyle("ass", header, tuple(notes))
    return Transcript(segments=tuple(segments), duration=duration, style=frame)


def write_ass(cues: Iterable[Shown], frame: FileStyle | None) -> str:
    frame = frame or FileStyle("ass", _HEADER)
    frame = replace(frame, header=frame.header.removesuffix("\n") + "\n")
    columns, lines = _columns(frame.header)[:-1], []
    for cue in cues:
        values = cue.settings.split(",")
        if len(values) != len(columns):
            values = [{"style": "Default", "name": "", "effect": ""}.get(c, "0") for c in columns]
        fields = dict(zip(columns, values, strict=True))
        fields |= {"start": _clock(cue.start_ms), "end": _clock(cue.end_ms)}
        if fields.get("name", "").split() != (name := (cue.speaker or "").split()):
            fields["name"] = " ".join(name).replace(",", ";")  # A comma would end the field.
        markup = cue.markup.replace("\n", "\\N")
        lines.append((cue.place, f"Dialogue: {','.join(fields[c] for c in columns)},{markup}\n"))
    return frame.framed(lines)


def _names(listing: str) -> list[str]:
    return [each.strip().lower().replace("actor", "name") for each in listing.split(",")]


def _columns(header: str) -> Sequence[str]:
    formats = map(_names, _FORMAT.findall(header))
    return next((each for each in formats if "start" in each), _names(_COLUMNS))


def _emphases(header: str) -> dict[str, str]:
    """By style. Bold that every style has is the film's typeface, and stresses nothing."""
    columns = next((c for c in map(_names, _FORMAT.findall(header)) if "italic" in c), [])
    rows = (map(str.strip, row.split(",")) for row in _STYLE.findall(header))
    styles = [dict(zip(columns, row, strict=False)) for row in rows]
    found = {
        style.get("name", ""): "".join(k for c, k in _EMPHASES.items() if style.get(c, "0") != "0")
        for style in styles
    }
    typeface = "b" * all("b" in kinds for kinds in found.values())
    return {name: kinds.removeprefix(typeface) for name, kinds in found.items()}


def _seconds(clock: str) -> float | None:
    found = _CLOCK.fullmatch(clock)
    return clock_seconds(*found.groups()) if found else None


def _clock(ms: int) -> str:
    seconds, hundredths = divmod((ms + 5) // 10, 100)
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{hundredths:02}"
