"""The file of a live session, which is written anew at every turn and so must not cost more."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mlx_speech.core.formats import OutputFormat
from mlx_speech.core.results import Segment, Transcript, Word
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats.ass import write_ass
from mlx_speech.formats.markup import ASS, SRT, VTT
from mlx_speech.formats.shown import Shown, shown
from mlx_speech.formats.subtitles import write_srt, write_vtt
from mlx_speech.formats.writers import format_transcript
from mlx_speech.text.fillers import without_fillers
from mlx_speech.text.timeline import sentences_of

# Earlier sentences are laid out for good. These many words still tell their language.
_OPEN_WORDS = 60
_DIALECTS = {"srt": SRT, "vtt": VTT, "ass": ASS}


class GrowingTranscript:
    def __init__(
        self,
        empty: Transcript,
        output_format: OutputFormat,
        *,
        audio: str | None = None,
        remove_fillers: bool = False,
        highlight_words: bool = False,
        **limits: int,
    ) -> None:
        """empty: has the model and the language. The rest are as for `format_transcript`."""
        self._empty, self._format, self._audio = empty, output_format, audio
        self._remove_fillers, self._highlight = remove_fillers, highlight_words
        names = "max_line_width", "max_line_count", "max_words_per_line"
        self._limits = CueLimits(*map(limits.get, names))
        self._open: list[Word] = []
        self._segments: list[Segment] = []
        self._formatted: list[Any] = []
        """For `_segments`: their cues, or the JSON of each."""

    def add(self, words: Iterable[Word]) -> None:
        for word in words:
            self._open.append(word)
            if not len(self._open) % _OPEN_WORDS:
                self._settle()

    def content(self, duration: float) -> str | bytes:
        last = self._tidied(sentences_of(self._open))
        formatted = self._formatted + self._parts(last, duration)
        whole = replace(self._empty, segments=(*self._segments, *last), duration=duration)
        match self._format:
            case "srt":
                return write_srt(formatted)
            case "vtt":
                return write_vtt(formatted, None)
            case "ass":
                return write_ass(formatted, None)
            case "json" | "html":
                bare = replace(whole, segments=())
                frame = format_transcript(bare, self._format, audio=self._audio)
                return _filled(frame, whole.text, formatted, in_a_page=self._format == "html")
        return format_transcript(whole, self._format, audio=self._audio)

    def _settle(self) -> None:
        sentences, kept = sentences_of(self._open), 0
        while sentences and kept < _OPEN_WORDS:
            kept += len(sentences.pop().words)
        if len(self._open) - kept >= _OPEN_WORDS:
            self._open, settled = self._open[-kept:], self._tidied(sentences)
            self._formatted += self._parts(settled, self._open[0].start)
            self._segments += settled

    def _tidied(self, segments: list[Segment]) -> list[Segment]:
        if self._remove_fillers:
            segments = without_fillers(segments, self._empty.language)
        return [replace(each, id=id) for id, each in enumerate(segments, len(self._segments))]

    def _parts(self, segments: Sequence[Segment], until: float) -> list[Shown] | list[str]:
        stretch = Transcript(segments=tuple(segments), duration=until)
        if self._format in ("json", "html"):
            return [json.dumps(each, ensure_ascii=False) for each in stretch.to_dict()["segments"]]
        if self._format not in _DIALECTS:
            return []
        speaker = self._segments[-1].speaker if self._segments else None
        cues = shown(stretch, _DIALECTS[self._format], self._limits, self._highlight, speaker)
        # A brief cue is held a little longer, which may take it past the next one's start.
        free = self._formatted[-1].end_ms if self._formatted else 0
        for index, cue in enumerate(cues):
            start = max(free, cue.start_ms)
            cues[index] = cue._replace(start_ms=start, end_ms=(free := max(start + 1, cue.end_ms)))
        return cues


def _filled(frame: str, text: str, segments: list[str], *, in_a_page: bool) -> str:
    """An empty transcript's JSON or page, given its text and the JSON of its segments."""
    values = {"text": json.dumps(text, ensure_ascii=False), "segments": f"[{', '.join(segments)}]"}
    if in_a_page:  # With no `<`, nothing in it can end its element.
        values = {key: value.replace("<", "\\u003c") for key, value in values.items()}
    return re.sub(r'"(text|segments)": ?(""|\[\])', lambda m: f'"{m[1]}": {values[m[1]]}', frame)
