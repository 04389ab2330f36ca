"""What a word is: groups of tokens, or stretches of a segment's text."""

import bisect
import codecs
import difflib
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mlx_speech.core.results import Segment, Word
from mlx_speech.text.breaks import split_words
from mlx_speech.text.scripts import UNSPACED_LETTER, has_unspaced, width

WORD = re.compile(rf"(?:(?!{UNSPACED_LETTER.pattern})(?:[^\W_]|[\u0300-\u036f\u0900-\u0dff]))+")
"""Letters and digits of a script with spaces. An apostrophe or a hyphen ends it."""
_OPENERS = ("Ps", "Pi")


def group_tokens(pieces: Sequence[bytes], *, spaced: bool) -> list[tuple[str, range, range]]:
    """Words as (text, its tokens, those of them that are spoken and not punctuation).

    A word is whole characters. Punctuation joins the word it opens or closes.
    """
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    words: list[tuple[str, range, range]] = []
    text, first = "", 0
    for end, piece in enumerate(pieces, 1):
        text += decoder.decode(piece, final=end == len(pieces))
        if decoder.getstate()[0]:
            continue
        tokens = range(first, end)
        spoken = tokens if _is_spoken(text) else range(0)
        if words and _continues(words[-1][0], text, spaced):
            before, earlier, heard = words.pop()
            text, tokens = before + text, range(earlier.start, end)
            spoken = range((heard or spoken).start, (spoken or heard).stop)
        words.append((text, tokens, spoken))
        text, first = "", end
    return [(text, tokens, spoken or tokens) for text, tokens, spoken in words]


def _is_spoken(text: str) -> bool:
    return any(unicodedata.category(character)[0] in "LNS" for character in text)


def _continues(before: str, text: str, spaced: bool) -> bool:
    if not _is_spoken(before):
        return True
    if not text.strip():
        return False
    if not _is_spoken(text):
        opens = unicodedata.category(text.strip()[0]) in _OPENERS or text.strip()[0] in "¿¡\"'-"
        return not (opens and (text[0].isspace() or not spaced))
    latin = before[-1].isascii() and before[-1].isalnum() and text[0].isascii()
    return not text[0].isspace() and (spaced or latin)


def spelling(word: str) -> str:
    """What is left to compare without case, punctuation and spaces."""
    if word.isascii():
        return "".join(filter(str.isalnum, word.lower()))
    folded = unicodedata.normalize("NFKC", word).casefold()
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LMN")


def compared(ours: str, theirs: str) -> Iterator[tuple[str, str]]:
    """Both texts in stretches of words, which are in turn equal and not."""
    spaced = not has_unspaced(ours + theirs)
    first, second = (
        [word for word, _, _ in group_tokens([c.encode() for c in f" {text}"], spaced=spaced)]
        for text in (ours, theirs)
    )
    for _, a, b, c, d in difflib.SequenceMatcher(None, first, second, False).get_opcodes():
        yield "".join(first[a:b]).strip(), "".join(second[c:d]).strip()


def spread(texts: Sequence[str], start: float, end: float) -> list[tuple[float, float]]:
    """A share of the time for each text, by its length."""
    edges = [0, *itertools.accumulate(map(len, texts))]
    times = (round(start + (end - start) * edge / max(1, edges[-1]), 3) for edge in edges)
    return list(itertools.pairwise(times))


def timed_words(segments: Iterable[Segment]) -> list[Word]:
    """The whole words of the segments' text. Without word times, they share their segment's."""
    return [word for segment in segments for word in _words_of(segment)]


def separated(segments: Iterable[Segment]) -> list[Segment]:
    """An edit may have taken the space that parts a segment from the last."""
    found, before = [], ""
    for segment in segments:
        seam = before[-1:] + segment.text[:1]
        if len(seam.strip()) == 2 and width(seam) <= 2 and not has_unspaced(seam):
            words = [replace(w, word=" " + w.word.lstrip()) for w in segment.words[:1]]
            segment = replace(segment, text=" " + segment.text, words=(*words, *segment.words[1:]))
        found.append(segment)
        before = segment.text or before
    return found


def with_edits(segment: Segment) -> Segment:
    """With words that follow its text and its speaker, wherever those were changed."""
    words: Iterable[Word] = segment.words
    if words and _joined(words).split() != segment.text.split():
        words = _words_of(segment)
    speaker = segment.speaker
    labelled = (
        word if word.speaker == speaker else replace(word, speaker=speaker) for word in words
    )
    return replace(segment, words=tuple(labelled))


def _joined(words: Iterable[Word]) -> str:
    return "".join(word.word for word in words)


def _words_of(segment: Segment) -> list[Word]:
    texts = split_words(segment.text)
    if not segment.words:
        probability = math.exp(min(0, segment.avg_logprob))
        spans = zip(texts, spread(texts, segment.start, segment.end), strict=True)
        return [Word(text, *span, probability, segment.speaker) for text, span in spans]
    words = list(segment.words)
    if [word.word for word in words] != texts:
        if "".join(_joined(words).split()) == "".join(segment.text.split()):
            words = _recut(words, texts)
        else:
            words = _edited(words, texts, segment)
    return [
        w if w.speaker == segment.speaker else replace(w, speaker=segment.speaker) for w in words
    ]


def _recut(words: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """The same letters in other words. A model's words can be parts of a grapheme."""
    words = [word for word in words if word.word.strip()]
    ends = list(itertools.accumulate(len("".join(word.word.split())) for word in words))

    def time(index: int, letter: int) -> float:
        word, first = words[index], ends[index - 1] if index else 0
        return round(
            word.start + (word.end - word.start) * (letter - first) / (ends[index] - first), 3
        )

    recut, letter = [], 0
    for text in texts:
        stop = letter + len(text.strip())
        first, last = bisect.bisect_right(ends, letter), bisect.bisect_left(ends, stop)
        start, end = time(first, letter), time(last, stop)
        least = min(words[first : last + 1], key=lambda word: word.probability)
        recut.append(replace(least, word=text, start=start, end=max(start, end)))
        letter = stop
    return recut


def _edited(words: Sequence[Word], texts: Sequence[str], segment: Segment) -> list[Word]:
    """Unchanged words keep their times, and new ones take those of the words they replace."""
    if any(has_unspaced(word.word) for word in words):
        words = _recut(words, split_words(_joined(words)))
    old, new = [spelling(word.word) for word in words], list(map(spelling, texts))
    edited: list[Word] = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, len(new) > 2000).get_opcodes():
        if b - a == d - c:
            pairs = zip(words[a:b], texts[c:d], strict=True)
            edited += (
                replace(word, word=text)
                if kind == "equal"
                else Word(text, word.start, word.end, 1.0)
                for word, text in pairs
            )
            continue
        if b > a:
            start, end = words[a].start, words[b - 1].end
        else:
            start = words[a - 1].end if a else segment.start
            end = words[a].start if a < len(words) else segment.end
        spans = spread(
            texts[c:d], min(start, end) if not a else start, max(start, end) if a else end
        )
        edited += (Word(text, *span, 1.0) for text, span in zip(texts[c:d], spans, strict=True))
    return edited
