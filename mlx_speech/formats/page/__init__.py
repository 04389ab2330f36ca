"""The page on which a transcript is heard and corrected: one file, which needs no network."""

import graphlib
import html
import json
import os
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any
from urllib.parse import quote

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.subtitles import LINE_WIDTH
from mlx_speech.formats import layout, prose
from mlx_speech.text.scripts import UNSPACED_LETTER
from mlx_speech.text.sentences import SENTENCE_END

_IMPORT = re.compile(r'^import [^;]* from "\./(\w+\.js)";\n', re.M)
_MOST_LEVELS = 2000
_STEPS_A_CUE_LEVEL = 2  # A cue's edges are set on a few seconds of the waveform.
RULES = {
    "sentenceEnd": SENTENCE_END.pattern,
    "unspaced": UNSPACED_LETTER.pattern,
    "pauses": [prose.PAUSE_SECONDS, prose.LONG_PAUSE_SECONDS],
    "lengths": [prose.LONG_PARAGRAPH, prose.LONGEST_PARAGRAPH],
    "lineWidth": LINE_WIDTH,
    "hurriedRate": layout.HURRIED_RATE,
}


def write_page(
    transcript: Mapping[str, Any],
    title: str,
    *,
    audio: StrPath | None = None,
    waveform: Sequence[float] = (),
    file: Mapping[str, Any] | None = None,
) -> str:
    """audio: the recording's path from the page's folder. file: `ServedFile` of types.d.ts."""
    data = {
        "title": title,
        "audio": audio and quote(os.fspath(audio), errors="surrogateescape"),
        "levels": levels(waveform, for_cues=any(s.get("cue") for s in transcript["segments"])),
        "file": file,
    }
    fields = {
        "title": html.escape(title),
        "style": _source("page.css"),
        "script": _script(),
        "data": embedded(data),
        "rules": embedded(RULES),
        "transcript": embedded(transcript),
    }
    return _source("page.html").format_map(fields)


def levels(waveform: Sequence[float], *, for_cues: bool) -> list[int]:
    """From 0 to 99. The loudest hundredth is cut off, or one bang would flatten the rest."""
    try:
        step = len(waveform) // _MOST_LEVELS + 1
        step = min(step, _STEPS_A_CUE_LEVEL) if for_cues else step
        peaks = [max(map(abs, waveform[n : n + step])) for n in range(0, len(waveform), step)]
        top = sorted(peaks)[len(peaks) * 99 // 100] or max(peaks) or 1 if peaks else 1
        return [round(99 * min(float(peak / top), 1)) for peak in peaks]
    except (TypeError, ValueError) as error:
        raise OptionError("waveform is not a list of finite numbers. Leave it out.") from error


def _source(name: str) -> str:
    return (resources.files(__name__) / name).read_text(encoding="utf-8")


def _script() -> str:
    """The modules as one, each after those that it imports. So no two may share a name."""
    names = sorted(e.name for e in resources.files(__name__).iterdir() if e.name.endswith(".js"))
    sources = {name: _source(name) for name in names}
    order = graphlib.TopologicalSorter({n: _IMPORT.findall(text) for n, text in sources.items()})
    joined = "".join(_IMPORT.sub("", sources[name]) for name in order.static_order())
    return re.sub("^export ", "", joined, flags=re.M)


def embedded(data: Mapping[str, Any]) -> str:
    """With no `<`, nothing in it can end its element. JavaScript's JSON has no infinities."""
    finite = json.loads(json.dumps(data), parse_constant=lambda _: None)
    return json.dumps(finite, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
