"""What a word is: groups of tokens, or stretches of a segment's text."""

import codecs
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from mlx_speech.core.results import Segment, Word
from mlx_speech.text.scripts import HAN_AND_KANA

# Closing punctuation stays with the character that it follows.
_WORD = re.compile(rf"\s*(?:[「『（]?[{HAN_AND_KANA}][^\w\s「『（]*|[^\s{HAN_AND_KANA}]+)")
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


def timed_words(segments: Iterable[Segment]) -> list[Word]:
    """The segments' own words; failing those, their text spread evenly over their time."""
    return [word for segment in segments for word in segment.words or _spread(segment)]


def _spread(segment: Segment) -> list[Word]:
    texts = _WORD.findall(segment.text)
    edges = [0, *itertools.accumulate(map(len, texts))]
    times = [segment.start + (segment.end - segment.start) * e / max(1, edges[-1]) for e in edges]
    probability = math.exp(segment.avg_logprob)
    spans = itertools.pairwise(round(time, 3) for time in times)
    return [
        Word(text, *span, probability, segment.speaker)
        for text, span in zip(texts, spans, strict=True)
    ]
