"""Dropping "um" and "uh" from a verbatim transcript."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from mlx_speech.core.languages import code_of
from mlx_speech.core.results import Segment, Word
from mlx_speech.text.identify import language_odds
from mlx_speech.text.sentences import ends_sentence
from mlx_speech.text.words import timed_words

# "Um" is a word in German and Portuguese, and "er" in several more.
_SOUNDS = {
    "en": r"uh+|uh*m+|erm+|ehm+|er(?=,)",
    "de": r"[äö]h+m*|ehm+|uhm+",
    "nl": r"uh+m*|ehm+|euh+m*",
    "fr": r"h?euh+m*",
    **dict.fromkeys(("sv", "da", "no", "fi"), r"[øö]h+m*|[eä]hm+"),
    **dict.fromkeys(("es", "it", "pt", "cs", "sk", "pl"), r"ehm+"),
}
_FILLER = r"(\s*)([\u200e\u200f\u202a\u202b\"“‘(]*)({})([,.…!?—–-]*)([\"”’)]*)"
_FILLERS = {code: re.compile(_FILLER.format(s), re.IGNORECASE) for code, s in _SOUNDS.items()}
_ANY_FILLER = re.compile(rf"\b({'|'.join(_SOUNDS.values())})\b", re.IGNORECASE)
_DASHES = ("-", "–", "—")
_SURE_OF_A_LANGUAGE = 0.3  # Among over a hundred. A short English sentence gets about 0.4.
_TELLING_CHARACTERS = 5000
_GRUNTS = re.compile(r"\W*(?:(?:h?[aou]+h*|e+h+|u+h*m+|h?m+(?:hm+)?)\b\W*)+", re.IGNORECASE)


def is_only_grunts(text: str) -> bool:
    """Such as "Oh!" or "Uh-huh", which is how a model spells a cry or an engine."""
    return bool(_GRUNTS.fullmatch(text))


def without_fillers(segments: Iterable[Segment], language: str | None) -> list[Segment]:
    """A segment that has nothing else goes too."""
    segments, kept = list(segments), []
    capital = False
    unlabelled = "".join(each.text for each in segments if not (each.language or language))
    usual = _language_of(unlabelled) if _ANY_FILLER.search(unlabelled) else None
    for segment in segments:
        spoken = segment.language or language
        if usual and not spoken and _ANY_FILLER.search(segment.text):
            spoken = usual if _language_of(segment.text) in (None, usual) else None
        words, filler = timed_words([segment]), _FILLERS.get(code_of(spoken) or "")
        fluent, capital = _fluent(words, filler, capital) if filler else (words, False)
        if fluent == words:
            kept.append(segment)
        elif fluent:
            text = "".join(word.word for word in fluent)
            kept.append(replace(segment, text=text, words=tuple(fluent) if segment.words else ()))
    return kept


def _language_of(text: str) -> str | None:
    """None on doubt."""
    code, odds = next(iter(language_odds(_ANY_FILLER.sub("", text[:_TELLING_CHARACTERS])).items()))
    return code if odds > _SURE_OF_A_LANGUAGE else None


def _fluent(words: list[Word], filler: re.Pattern[str], capital: bool) -> tuple[list[Word], bool]:
    """A filler hands its capital and opening quote on, and its full stop and closing quote back.

    So a capital may come from the last segment, and be left for the next.
    """
    kept: list[Word] = []
    opening = ""
    for word, following in itertools.zip_longest(words, words[1:]):
        match = filler.fullmatch(word.word)
        if match and not match[3].isupper():
            space, quote, sound, stop, unquote = match.groups()
            ends_line = not following or "\n" in following.word
            if ends_line and kept and kept[-1].word.strip() in _DASHES:  # All that someone said.
                opening, capital = "" if kept[1:] else " ", False
                kept.pop()
                continue
            opening, capital = (opening or space) + quote, capital or sound[0].isupper()
            closing = (stop if ends_sentence(stop) and stop not in ("...", "…") else "") + unquote
            if closing and kept and not ends_sentence(kept[-1].word):
                kept[-1] = replace(kept[-1], word=kept[-1].word.rstrip(",;:") + closing)
            opening = space if unquote else opening
            continue
        if opening or capital:
            bare = word.word.lstrip()
            bare = bare[0].upper() + bare[1:] if capital and bare.islower() else bare
            word = replace(word, word=(opening or word.word[: -len(bare)]) + bare)
        kept.append(word)
        opening, capital = "", False
    return kept, capital
