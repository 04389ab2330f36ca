"""A transcript for reading: Markdown, and a page that plays its recording."""

import html
import json
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import PurePath
from urllib.parse import quote

from mlx_speech.core.results import Segment, Transcript
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.words import timed_words

_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 1.5, 4.0
_LONG_PARAGRAPH, _LONGEST_PARAGRAPH = 600, 1500  # Characters.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>~|$#]|&(?=#?\w+;)")


def paragraphs(segments: Sequence[Segment]) -> list[list[int]]:
    """The indices of each paragraph's segments."""
    found: list[list[int]] = []
    length = 0
    for index, segment in enumerate(segments):
        if not found or _opens_paragraph(segments[index - 1], segment, length):
            found.append([])
            length = 0
        found[-1].append(index)
        length += len(segment.text)
    return found


def _opens_paragraph(before: Segment, segment: Segment, length: int) -> bool:
    pause = segment.start - before.end
    if ends_sentence(before.text.rstrip()) and (
        pause >= _PAUSE_SECONDS or length > _LONG_PARAGRAPH
    ):
        return True
    changed = segment.speaker != before.speaker
    return changed or pause >= _LONG_PAUSE_SECONDS or length > _LONGEST_PARAGRAPH


def markdown(transcript: Transcript) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))

    segments, blocks = [each for each in transcript.segments if each.text.strip()], []
    for indices in paragraphs(segments):
        first = segments[indices[0]]
        minutes, seconds = divmod(int(first.start), 60)
        clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else f"{minutes:02}"
        heading = f"{escaped(first.speaker or '')} ({clock}:{seconds:02})".strip()
        blocks.append(f"**{heading}** {escaped(''.join(segments[i].text for i in indices))}\n")
    return "\n".join(blocks)


def page(transcript: Transcript, audio: str | None) -> str:
    """audio: the recording's path from the page's folder."""
    title = PurePath(audio).stem.encode(errors="replace").decode() if audio else "Transcript"
    data = {
        "transcript": transcript.to_dict(),
        "paragraphs": paragraphs(transcript.segments),
        "words": [
            [[w.word, w.start, w.end, round(w.probability, 2) if s.words else 1] for w in words]
            for s, words in ((each, timed_words([each])) for each in transcript.segments)
        ],
        "audio": audio and quote(audio, errors="surrogateescape"),
    }
    folder = resources.files(__package__)
    fields = {
        "title": html.escape(title),
        "style": (folder / "page.css").read_text(encoding="utf-8"),
        "script": (folder / "page.js").read_text(encoding="utf-8"),
        # With no `<`, nothing in it can end its element.
        "data": json.dumps(data, ensure_ascii=False).replace("<", "\\u003c"),
    }
    return (folder / "page.html").read_text(encoding="utf-8").format_map(fields)
