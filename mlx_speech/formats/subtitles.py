"""Writing SubRip and WebVTT."""

import html
import itertools
import re
from collections.abc import Callable, Iterable

from mlx_speech.core.results import Transcript
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats.cues import Cue, cues, highlighted

# SubRip has no escapes. An invisible word joiner stops a tag, entity or arrow from forming.
_JOINER = "\u2060"
_SRT_MARKUP = re.compile(r"(<(?=[A-Za-z/!])|\{(?=\\|/?[biuBIU]\})|--(?=>)|&(?=#?\w+;)|\\(?=[Nnh]))")
SRT_ESCAPE = re.compile(rf"(<|\{{|--|&|\\){_JOINER}")


def srt(transcript: Transcript, limits: CueLimits, highlight: bool) -> str:
    shown = _shown(cues(transcript, limits, name_speakers=True, short=highlight), highlight)
    blocks = (
        _block(cue, ",", "", lambda text: _SRT_MARKUP.sub(rf"\1{_JOINER}", text)) for cue in shown
    )
    return "".join(f"{number}\n{block}" for number, block in enumerate(blocks, 1))


def vtt(transcript: Transcript, limits: CueLimits, highlight: bool) -> str:
    def escape(text: str) -> str:
        return html.escape(text, quote=False)

    blocks = ["WEBVTT\n\n"]
    for cue in _shown(cues(transcript, limits, short=highlight), highlight):
        voice = f"<v {escape(' '.join(cue.speaker.split()))}>" if cue.speaker else ""
        blocks.append(_block(cue, ".", voice, escape))
    return "".join(blocks)


def _shown(whole: list[Cue], highlight: bool) -> Iterable[Cue]:
    return itertools.chain.from_iterable(map(highlighted, whole)) if highlight else whole


def _block(cue: Cue, decimal_mark: str, opening: str, escape: Callable[[str], str]) -> str:
    lines = []
    for line in cue.lines:
        marked = ""
        for underlined, run in itertools.groupby(line, lambda word: word is cue.underlined):
            text = escape("".join(word.word for word in run))
            marked += re.sub(r"\S.*", r"<u>\g<0></u>", text) if underlined else text
        lines.append(" ".join(marked.replace("\0", "").split()))
    start, end = (_clock(ms, decimal_mark) for ms in (cue.start_ms, cue.end_ms))
    return f"{start} --> {end}\n{opening}" + "\n".join(lines) + "\n\n"


def _clock(ms: int, decimal_mark: str) -> str:
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{ms % 1000:03}"
