"""A transcript's cues as one format's markup, with the styling that they came with."""

import bisect
import html
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_speech.core.results import Transcript, Word
from mlx_speech.core.styles import CueStyle
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats.cues import Cue, cues, highlighted
from mlx_speech.formats.layout import fits, line_text
from mlx_speech.formats.markup import (
    ASS,
    CLOCK_TAG,
    SRT,
    VOICE,
    VTT,
    Dialect,
    Tag,
    voice_in,
)
from mlx_speech.formats.restyling import restyled
from mlx_speech.text.breaks import split_words


class Shown(NamedTuple):
    start_ms: int
    end_ms: int
    markup: str
    speaker: str | None
    label: str = ""
    settings: str = ""
    place: int = 0


def clock(ms: int, decimal_mark: str) -> str:
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{ms % 1000:03}"


def shown(
    transcript: Transcript,
    dialect: Dialect,
    limits: CueLimits,
    highlight: bool,
    speaker: str | None = None,
) -> list[Shown]:
    """In the order of the segments. speaker: who was speaking before them."""
    found, drawn = list[Shown](), set[object]()
    all_cues = cues(
        transcript, limits, name_speakers=dialect is SRT, speaker=speaker, short=highlight
    )
    for _, run in itertools.groupby(all_cues, lambda cue: id(cue.source or cue)):
        parts = list(run)
        source = parts[0].source
        style = source.style if source and source.style else CueStyle(dialect.name, "")
        native = style.format == dialect.name
        own = list(_styled(parts, style, dialect, highlight))
        # ASS draws a line again on another layer for an effect. Elsewhere it would show twice.
        layer = parts[0].start_ms, parts[0].end_ms, source and tuple(source.text.split())
        if not own or (style.format == "ass" and not native and layer in drawn):
            continue
        drawn.add(layer)
        if native:
            own = [each._replace(settings=style.settings, place=style.place) for each in own]
            own[0] = own[0]._replace(label=style.label)
        joins = native and style.joined and found and not own[1:] and _at_once(found[-1], own[0])
        both = found[-1].markup + own[0].markup if joins else ""
        if joins and _fits(dialect.plain(both), limits):
            found[-1] = found[-1]._replace(markup=both)
        else:
            found += own
    return found


def _styled(
    parts: Sequence[Cue], style: CueStyle, dialect: Dialect, highlight: bool
) -> Iterator[Shown]:
    texts = ["\n".join(line_text(line).replace("\0", "") for line in cue.lines) for cue in parts]
    first = parts[0]
    if (
        style.format == dialect.name
        and (style.markup or dialect is ASS)
        and not (highlight and first.lines)
    ):
        same_voice = dialect is not VTT or voice_in(style.markup) == first.speaker
        if same_voice and [dialect.plain(style.markup)] == texts:
            markup = _with_new_clocks(style.markup, first) if dialect is VTT else style.markup
            yield Shown(first.start_ms, first.end_ms, markup, first.speaker)
            return
    underlines = dialect.switch("u", True), dialect.switch("u", False)
    for cue, text, tags in zip(parts, texts, restyled(style, texts, dialect), strict=True):
        if highlight:  # An underline now means the spoken word.
            tags = [tag for tag in tags if tag.markup not in underlines]
        if dialect is VTT:
            tags = _with_voice(tags, cue.speaker)
        for each in (highlighted(cue) if highlight else [cue]) if text else ():
            markup = dialect.write(text, _with_underline(tags, each, text, dialect))
            if dialect is VTT:  # The white space at its end parts it from the cue's next voice.
                markup = _with_new_clocks(markup, each) + style.markup[len(style.markup.rstrip()) :]
            yield Shown(each.start_ms, each.end_ms, markup, cue.speaker)


def _with_voice(tags: list[Tag], speaker: str | None) -> list[Tag]:
    name = " ".join((speaker or "").split()) or None
    if voice_in("".join(tag.markup for tag in tags)) == name:
        return tags
    if name and (own := next((tag for tag in tags if VOICE.match(tag.markup)), None)):
        renamed = f"{own.markup.split()[0]} {html.escape(name, quote=False)}>"  # With its classes.
        return [own._replace(markup=renamed) if tag is own else tag for tag in tags]
    others = [tag for tag in tags if not (VOICE.match(tag.markup) or tag.markup == "</v>")]
    return [Tag(0, f"<v {html.escape(name, quote=False)}>"), *others] if name else others


def _with_underline(tags: list[Tag], cue: Cue, text: str, dialect: Dialect) -> list[Tag]:
    letters = [match.start() for match in re.finditer(r"\S", text)] if cue.underlined else []
    sizes = [_letters(word.word) for word in cue.words] if letters else []
    marked = [index for index, word in enumerate(cue.words) if word is cue.underlined]
    if not (sizes and marked and sizes[marked[0]]):
        return tags
    first = sum(sizes[: marked[0]])
    start, stop = letters[first], letters[first + sizes[marked[0]] - 1] + 1
    before = [tag for tag in tags if tag.offset <= start]
    within = [tag for tag in tags if start < tag.offset < stop]
    on, off = Tag(start, dialect.switch("u", True)), Tag(stop, dialect.switch("u", False))
    return [*before, on, *within, off, *tags[len(before) + len(within) :]]


def _letters(text: str) -> int:
    return len("".join(text.replace("\0", "").split()))


def _with_new_clocks(markup: str, cue: Cue) -> str:
    """A karaoke cue's inner times follow its words, if those have times."""
    opening, *rest = re.split(CLOCK_TAG, markup)
    if not (rest and cue.source and cue.source.words):
        return markup
    words = cue.words
    ends = list(itertools.accumulate(_letters(word.word) for word in words))
    parts, letter, latest = [opening], _letters(VTT.plain(opening)), cue.start_ms
    for part in rest:
        index = min(bisect.bisect(ends, letter), len(words) - 1)
        word, size = words[index], max(1, _letters(words[index].word))
        seconds = word.end - (word.end - word.start) * (ends[index] - letter) / size
        latest = min(max(latest + 1, round(1000 * seconds)), max(latest, cue.end_ms - 1))
        parts += f"<{clock(latest, '.')}>", part
        letter += _letters(VTT.plain(part))
    return "".join(parts)


def _at_once(last: Shown, cue: Shown) -> bool:
    return (last.start_ms, last.end_ms) == (cue.start_ms, cue.end_ms)


def _fits(text: str, limits: CueLimits) -> bool:
    return fits(
        [tuple(Word(w, 0, 0, 1) for w in split_words(line)) for line in text.split("\n")], limits
    )
