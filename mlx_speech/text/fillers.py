"""Dropping "um" and "uh" from a verbatim transcript."""

import re
from collections.abc import Iterable
from dataclasses import replace

from mlx_speech.core.results import Segment, Word
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.words import timed_words

_ANYWHERE = r"uh+|uh+m+|umm+|erm+|ehm+|[äøö]h+m*|euh+"
_FILLER = r"(\s*)([\"“‘(]*)({})([,.…!?—–-]*)([\"”’)]*)"
_ENGLISH, _OTHER = (
    re.compile(_FILLER.format(sounds), re.IGNORECASE)
    for sounds in (f"{_ANYWHERE}|um|er(?=,)", _ANYWHERE)
)
# "Um" is a word in German and Portuguese. These tell those from English where no label does.
_NOT_ENGLISH = re.compile(r"\b(der|das|und|ist|nicht|ich|wir|zu|uhr|não|que|uma|é|eu|para)\b", re.I)
_GRUNTS = re.compile(r"\W*(?:(?:h?[aou]+h*|e+h+|u+h*m+|h?m+(?:hm+)?)\b\W*)+", re.IGNORECASE)


def is_only_grunts(text: str) -> bool:
    """Such as "Oh!" or "Uh-huh", which is how a model spells a cry or an engine."""
    return bool(_GRUNTS.fullmatch(text))


def without_fillers(segments: Iterable[Segment], language: str | None) -> list[Segment]:
    """A segment that has nothing else goes too."""
    segments, kept = list(segments), []
    foreign = bool(_NOT_ENGLISH.search("".join(each.text for each in segments)))
    for segment in segments:
        spoken = segment.language or language
        english = spoken in ("en", "english") if spoken else not foreign
        words = timed_words([segment])
        fluent = _fluent(words, _ENGLISH if english else _OTHER)
        if len(fluent) == len(words):
            kept.append(segment)
        elif fluent:
            text = "".join(word.word for word in fluent)
            kept.append(replace(segment, text=text, words=tuple(fluent) if segment.words else ()))
    return kept


def _fluent(words: list[Word], filler: re.Pattern[str]) -> list[Word]:
    """A filler hands its capital and opening quote on, and its full stop and closing quote back."""
    kept: list[Word] = []
    opening, capital = "", False
    for word in words:
        match = filler.fullmatch(word.word)
        if match and not match[3].isupper():
            space, quote, sound, stop, unquote = match.groups()
            opening, capital = (opening or space) + quote, capital or sound[0].isupper()
            closing = (stop if ends_sentence(stop) and stop not in ("...", "…") else "") + unquote
            if closing and kept and not ends_sentence(kept[-1].word):
                kept[-1] = replace(kept[-1], word=kept[-1].word.rstrip(",;:") + closing)
            opening = space if unquote else opening
            continue
        if opening or capital:
            bare = word.word.lstrip()
            bare = bare[0].upper() + bare[1:] if capital and bare.islower() else bare
            word = replace(word, word=opening + bare)
        kept.append(word)
        opening, capital = "", False
    return kept
