"""A text as sentences of written words, each with what is said for it."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_speech.models.kokoro.spoken import Reader
from mlx_speech.text.sentences import ends_clause, ends_sentence

logger = logging.getLogger(__name__)

MARKS = ';:,.!?—…"()“”'
"""The punctuation that the model takes."""
_LONGEST_PART = 250  # Characters. The model rushes in passages that near its 510 phonemes.
_PARAGRAPH = re.compile(r"\n\s*\n|\n(?=[ \t]*(?:[-*•#]+|\d+[.)])\s)")
_TYPOGRAPHY = {
    r"(?<=[^\W\d])[’‘ʼ](?=[^\W\d])": "'",
    r"\.\s?\.\s?\.+": "…",
    r"--+|[–―]|^-$": "—",
    r"[«„\[{]": "“",
    r"[»\]}]": "”",
}


class Item(NamedTuple):
    """As a rule one word. A date or a measure is several, which are read together."""

    written: str
    spoken: str


def items(text: str, reader: Reader) -> list[Item]:
    # Compatibility forms are for reading only, so each written word is folded alone.
    written = text.split()
    folded = [_folded(word) for word in written]
    joined, found = " ".join(folded), []
    replacements = reader.replacements(joined)
    pending, position, first = next(replacements, None), 0, 0
    end, pieces = -1, []
    for index, word in enumerate(folded):
        end += 1 + len(word)
        while pending and pending[0] < end and pending[1] <= end:
            pieces += [joined[position : pending[0]], f" {pending[2]} "]
            position, pending = pending[1], next(replacements, None)
        if not (pending and pending[0] < end):
            spoken = _tidied("".join([*pieces, joined[position:end]]))
            found.append(Item(" ".join(written[first : index + 1]), spoken))
            position, first, pieces = end + 1, index + 1, []
    return found


def _folded(word: str) -> str:
    word = re.sub("(?=[¼-¾⅐-⅞])(?<=\\d)", " ", word)
    word = unicodedata.normalize("NFKC", word.replace("º", "°")).replace("⁄", "/")
    return "".join(c for c in word if unicodedata.category(c) != "Cf")


def _tidied(spoken: str) -> str:
    for pattern, replacement in _TYPOGRAPHY.items():
        spoken = re.sub(pattern, replacement, spoken)
    kept = "".join(c if c in f"{MARKS}'-" or _is_latin(c) else " " for c in spoken)
    kept = re.sub(r" +(?=[;:,.!?…)”]|'s\b|\"\s*$)|(?<=[(“]) +|(?<=^\") +", "", kept)
    return " ".join(re.sub(r"(?<!\w)-|-(?!\w)|(?<!\w)'|'(?!\w)", " ", kept).split())


def _is_latin(character: str) -> bool:
    return character.isalpha() and unicodedata.name(character, "").startswith("LATIN")


def is_said(item: Item) -> bool:
    return any(map(str.isalpha, item.spoken))


def sentences(text: str, reader: Reader) -> list[str]:
    """As written, each short enough for the model."""
    found = [
        " ".join(item.written for item in part)
        for paragraph in _PARAGRAPH.split(text)
        for sentence in _sentences(items(_with_short_words(paragraph), reader))
        for part in _parts(sentence)
        if any(map(is_said, part))
    ]
    foreign = "".join(c for c in sorted(set(_folded(text))) if c.isalpha() and not _is_latin(c))
    if found and foreign:
        logger.warning("Kokoro reads only Latin letters, and leaves out %s.", foreign[:20])
    return found


def _with_short_words(text: str) -> str:
    return re.sub(rf"\S{{{_LONGEST_PART}}}", r"\g<0> ", text)


def _sentences(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    first = 0
    for stop, item in enumerate(items, 1):
        goes_on = stop < len(items) and items[stop].written[0].islower()
        goes_on |= stop == 1 and item.written[:-1].isdecimal()  # The number of a list's item.
        if stop == len(items) or (ends_sentence(item.spoken) and not goes_on):
            yield items[first:stop]
            first = stop


def _parts(sentence: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """A long sentence breaks at its last clause that fits, or else between words."""
    first, length, clause = 0, 0, 0
    for index, item in enumerate(sentence):
        if length + len(item.spoken) > _LONGEST_PART and index > first:
            stop = clause if clause > first else index
            yield sentence[first:stop]
            first, length = stop, sum(len(each.spoken) + 1 for each in sentence[stop:index])
        length += len(item.spoken) + 1
        if length > _LONGEST_PART // 4 and (ends_clause(item.spoken) or ends_sentence(item.spoken)):
            clause = index + 1
    yield sentence[first:]
