"""When each cue of a transcript shows, and what it says."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mlx_speech.core.results import Segment, Transcript, Word
from mlx_speech.core.subtitles import CueLimits
from mlx_speech.formats.layout import LONGEST_SECONDS, MOST_WORDS, Line, fits, lay_out
from mlx_speech.text.breaks import split_words
from mlx_speech.text.phrases import TIE, reading_seconds
from mlx_speech.text.sentences import ends_clause, ends_sentence
from mlx_speech.text.words import timed_words

_BRIEFEST_LAST_SECONDS = 0.25
_BRIEFEST_MS, _BRIEFEST_INTERRUPTED_MS = 200, 700
_DIRECTIONS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_PHRASE_PAUSE_SECONDS, _LONGEST_PHRASE_SECONDS = 0.3, 3.0


@dataclass(frozen=True)
class Cue:
    start_ms: int
    end_ms: int
    lines: tuple[Line, ...]
    underlined: Word | None = None
    source: Segment | None = None
    """The segment that it shows, if that was a cue already."""

    @property
    def words(self) -> list[Word]:
        return [word for line in self.lines for word in line]

    @property
    def speaker(self) -> str | None:
        return (self.source or self.lines[0][0]).speaker


def cues(
    transcript: Transcript,
    limits: CueLimits,
    *,
    name_speakers: bool = False,
    speaker: str | None = None,
    short: bool = False,
) -> list[Cue]:
    """In the order of the segments. Only those that were cues already may overlap.

    name_speakers: write a name wherever it changes, from `speaker` on.
    short: even those have only so many words.
    """
    found: list[Cue] = []
    for run, later in itertools.pairwise([*_runs(transcript.segments), []]):
        words = _in_order_of_time(run)
        if name_speakers and words:
            words, speaker = list(_with_names(words, speaker)), words[-1].speaker
        if not words:  # A drawing has none.
            found += (Cue(_ms(s.start), _ms(s.end), (), source=s) for s in run if s.cue and s.style)
        elif not run[0].cue:
            last = max(transcript.duration, words[-1].end, words[-1].start + _BRIEFEST_LAST_SECONDS)
            if following := next(filter(None, (s.start for s in later if s.text.strip())), None):
                last = min(last, max(following, words[-1].end))
            wishes = [_readable(lines, last) for lines in lay_out(words, limits)]
            found += _one_at_a_time(wishes, by_the_word=bool(limits.words))
        elif fits(lines := _own_lines(words), limits) and not (short and words[MOST_WORDS:]):
            found.append(Cue(_ms(run[0].start), _ms(run[0].end), lines, source=run[0]))
        else:
            found += _wrapped_anew(run[0], words, limits)
    return found


def _wrapped_anew(cue: Segment, words: list[Word], limits: CueLimits) -> Iterator[Cue]:
    """Within its own time. Direction marks that all its lines had go on all the new ones."""
    edges = {
        (line.removesuffix(line.lstrip(_DIRECTIONS)), line.removeprefix(line.rstrip(_DIRECTIONS)))
        for line in cue.text.strip().split("\n")
    }
    opening, closing = edges.pop() if len(edges) == 1 else ("", "")
    if opening or closing:
        bare = (
            replace(w, word=w.word.translate(dict.fromkeys(map(ord, opening + closing))))
            for w in words
        )
        words = [word for word in bare if word.word.strip()] or words
    parts = list(lay_out(words, limits))
    start, stop = _ms(cue.start), _ms(cue.end)
    least = max(1, min(_BRIEFEST_MS, (stop - start) // len(parts)))
    for index, lines in enumerate(parts, 1):
        wished = _ms(parts[index][0][0].start) if index < len(parts) else stop
        end = max(start + least, min(wished, stop - least * (len(parts) - index)))
        yield Cue(start, end, tuple(_marked(line, opening, closing) for line in lines), source=cue)
        start = end


def _marked(line: Line, opening: str, closing: str) -> Line:
    words = [replace(line[0], word=opening + line[0].word.lstrip()), *line[1:]]
    return *words[:-1], replace(words[-1], word=words[-1].word + closing)


def highlighted(cue: Cue) -> Iterator[Cue]:
    """The cue once for each of its words that takes any time."""
    starts = (min(max(_ms(word.start), cue.start_ms), cue.end_ms) for word in cue.words[1:])
    edges = [*itertools.accumulate(starts, max, initial=cue.start_ms), cue.end_ms]
    for word, (start, end) in zip(cue.words, itertools.pairwise(edges), strict=True):
        if end > start:
            yield Cue(start, end, cue.lines, word, cue.source)


def _ms(seconds: float) -> int:
    return max(0, round(1000 * seconds))


def _runs(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Text flows from segment to segment, except where they are cues already."""
    runs = itertools.groupby(enumerate(segments), lambda pair: pair[0] if pair[1].cue else None)
    return ([segment for _, segment in run] for _, run in runs)


def _in_order_of_time(segments: Sequence[Segment]) -> list[Word]:
    """Where speakers talk at once, their phrases take turns."""
    phrases: list[tuple[float, list[Word]]] = []
    reached: dict[str | None, float] = {}
    for word in timed_words(segments):
        if not phrases or _opens_phrase(phrases[-1][1], word):
            reached[word.speaker] = max(word.start, reached.get(word.speaker, 0))
            phrases.append((reached[word.speaker], []))
        phrases[-1][1].append(word)
    return [word for _, phrase in sorted(phrases, key=lambda each: each[0]) for word in phrase]


def _opens_phrase(phrase: list[Word], word: Word) -> bool:
    last = phrase[-1]
    return (
        word.speaker != last.speaker
        or ends_sentence(last.word)
        or ends_clause(last.word)
        or word.start - last.end >= _PHRASE_PAUSE_SECONDS
        or word.end - phrase[0].start > _LONGEST_PHRASE_SECONDS
    )


def _with_names(words: Sequence[Word], speaker: str | None) -> Iterator[Word]:
    for word in words:
        if word.speaker and word.speaker != speaker:
            name = split_words(f" {' '.join(word.speaker.split())}:")
            yield from (replace(word, word=part, end=word.start) for part in name)
            word = replace(word, word=TIE + word.word.lstrip())
        speaker = word.speaker
        yield word


def _own_lines(words: Sequence[Word]) -> tuple[Line, ...]:
    lines = [[words[0]]]
    for word in words[1:]:
        if re.match(r"\s*\n", word.word):
            lines.append([])
        lines[-1].append(word)
    return tuple(map(tuple, lines))


def _readable(lines: tuple[Line, ...], latest: float) -> Cue:
    """It stays up into the pause after it, for as long as reading it takes."""
    start, spoken = lines[0][0].start, lines[-1][-1].end
    text = " ".join("".join(word.word for word in line).strip() for line in lines)
    read = math.ceil(1000 * min(start + reading_seconds(text), latest) - 1e-6)
    end = min(max(_ms(spoken), read), _ms(start) + _ms(LONGEST_SECONDS))
    return Cue(_ms(start), end, lines)


def _one_at_a_time(wishes: list[Cue], *, by_the_word: bool) -> Iterator[Cue]:
    """by_the_word: a cue may be as brief as its words, or the text would fall behind them."""
    free = 0
    for cue, following in itertools.zip_longest(wishes, wishes[1:]):
        start, end = max(cue.start_ms, free), cue.end_ms
        if following and following.start_ms < end:
            end = following.start_ms
        if following and cue.speaker != following.speaker and end < _ms(cue.words[-1].end):
            end = max(end, min(start + _BRIEFEST_INTERRUPTED_MS, cue.end_ms))
        elif start > cue.start_ms + _BRIEFEST_INTERRUPTED_MS // 2 and cue.speaker:
            end = max(end, start + min(_BRIEFEST_INTERRUPTED_MS, cue.end_ms - cue.start_ms) // 2)
        spoken = _ms(cue.words[-1].end) - cue.start_ms if by_the_word else _BRIEFEST_MS
        free = max(end, start + max(1, min(spoken, _BRIEFEST_MS)))
        yield replace(cue, start_ms=start, end_ms=free)
