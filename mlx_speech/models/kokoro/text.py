"""A text as sentences of written words, each with what is said for it."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_speech.core.languages import NAMES
from mlx_speech.core.wordlists import word_set
from mlx_speech.models.kokoro.languages import Language
from mlx_speech.models.kokoro.markup import GIVEN, Given
from mlx_speech.models.kokoro.symbols import MARKS, PRIMARY
from mlx_speech.text.breaks import split_words
from mlx_speech.text.reading.rules import LETTER_STOP
from mlx_speech.text.scripts import has_unspaced, uses_spaces, width
from mlx_speech.text.sentences import ends_clause, ends_sentence

logger = logging.getLogger(__name__)

_LONGEST_PART = 250  # Characters. The model rushes in passages that near its 510 phonemes.
_LONGEST_OPENING, _OPENING_PART = 120, range(20, 71)
_JOINING = word_set(
    "and but or because which who that when while where although if as so until before after "
    "y pero que porque cuando et mais qui quand parce e ma che perché quando mas और कि लेकिन"
)
_RAISED = re.compile(r"[⁰¹²³⁴-⁹⁺⁻ⁿ]+(?=(\d?))")
# Lines, boxes, bullets, stars and notes.
_ORNAMENTS = re.compile("[|♩-♬\u2500-\u25ff\u2726-\u274b\u2756-\u2763\u2800\U0001fb00-\U0001fbef]")
_TYPOGRAPHY = {
    r"(?<=[^\W\d])[’‘ʼ](?=[^\W\d])": "'",
    r"\.\s?\.\s?\.+": "…",
    r"--+|[–―]|^-$": "—",
    r"[«„\[{「『《〈【]": "“",
    r"[»\]}」』》〉】]": "”",
    "[。।॥]": ".",
    "、": ",",
}


class Item(NamedTuple):
    """As a rule one word. A date or a measure is several, which are read together."""

    written: str
    spoken: str
    """Both begin with the space before them, if there is one."""
    unread: str = ""
    """Its letters and signs that mean something, and are not said."""


class Sentence(NamedTuple):
    items: Sequence[Item]
    parts: Sequence[range]
    """The items of each piece that the model says at once."""
    given: Given

    def said(self, part: range) -> str:
        spoken = self.given.written("".join(self.items[index].spoken for index in part))
        return re.sub(rf"{LETTER_STOP}\.?", ".", spoken).replace(PRIMARY, "").strip()


def sentences(text: str, language: Language, given: Given, *, opening: bool) -> list[Sentence]:
    """opening: someone is waiting for the first of them."""
    marked = re.sub(rf"\S{{{_LONGEST_PART}}}", r"\g<0> ", given.marked(text))
    every = list(_sentences(items(marked, language, given)))
    found = [own for own in every if any(map(_is_said, own))]
    for character in (c for own in every for item in own for c in item.unread):
        given.unread.setdefault(character, False)
    if found or not opening:  # A text with nothing to say is refused, which says it all.
        _warn_of_unread(given, language)
    return [
        Sentence(own, list(_parts(own, early=opening and not index)), given)
        for index, own in enumerate(found)
    ]


def _warn_of_unread(given: Given, language: Language) -> None:
    new = [character for character, told in given.unread.items() if not told]
    given.unread |= dict.fromkeys(new, True)
    if letters := "".join(filter(str.isalpha, new)):
        name = NAMES[language.code].title()
        logger.warning(
            "Kokoro cannot read these letters as %s, and leaves them out: %s", name, letters[:20]
        )
    if signs := "".join(c for c in new if not c.isalpha()):
        logger.warning("Kokoro cannot read these signs, and leaves them out: %s", signs)


def items(text: str, language: Language, given: Given) -> list[Item]:
    # Compatibility forms are for reading only, so each written word is folded alone.
    written = [re.sub(r"^\s+", " ", word) for word in split_words(" " + text)]
    folded = [_folded(given.respelled(word)) for word in written]
    joined, found, gap = "".join(folded), [], " " * uses_spaces(language.code)
    replacements = language.reader.replacements(joined)
    pending, position, first = next(replacements, None), 0, 0
    end, pieces = 0, []
    for index, word in enumerate(folded):
        end += len(word)
        while pending and pending[0] < end and pending[1] <= end:
            before = joined[position : pending[0]]
            elided = before[-2:-1].isalpha() and before[-1] in "'’"  # As in l'8.
            pieces += [before, gap * (not elided), pending[2], gap]
            position, pending = pending[1], next(replacements, None)
        if not (pending and pending[0] < end):
            read = "".join([*pieces, joined[position:end]]).strip()
            spoken, own = _tidied(read, language), "".join(written[first : index + 1])
            lead = " " * (bool(spoken) and (written[first][0] == " " or bool(gap)))
            found.append(Item(given.written(own), lead + spoken, _unread(own, read, language)))
            position, first, pieces = end, index + 1, []
    return found


def _folded(word: str) -> str:
    """Compatibility folding alone would run 10⁶ together into 106."""
    if word.isascii():
        return word
    word = _RAISED.sub(lambda found: f"^{found[0]}{' ' * bool(found[1])}", word).replace("º", "°")
    apart = "".join(map(_apart, word))
    word = "ª".join(unicodedata.normalize("NFKC", part) for part in apart.split("ª"))
    return "".join(c for c in word.replace("⁄", "/") if unicodedata.category(c) != "Cf")


def _apart(character: str) -> str:
    """A sign that is a number of its own must not join the digits beside it."""
    kind, value = unicodedata.category(character), unicodedata.numeric(character, None)
    if kind == "Nd":
        return str(unicodedata.decimal(character))
    if kind[0] not in "NS" or character == "〇" or _RAISED.match(character):
        return character
    if value is not None and value >= 0 and value.is_integer():
        return f" {value:.0f} "
    plain = unicodedata.normalize("NFKC", character)
    return " " * plain[0].isalnum() + character + " " * plain[-1].isdigit()


def _unread(written: str, read: str, language: Language) -> str:
    lost = {c for c in read if not (language.letter.match(c) or GIVEN.match(c) or _is_ornament(c))}
    lost.update(re.findall(r"(?<=\d)\*", read))  # As in a 4* hotel.
    return "".join(c for c in written if lost.intersection(_folded(c).strip())) if lost else ""


def _is_ornament(character: str) -> bool:
    kind = unicodedata.category(character)
    is_punctuation = kind[0] == "P" and character not in "%‰‱#&@§¶′٪؉؊"
    return (
        is_punctuation
        or kind[0] in "ZMC"
        or kind in ("Sk", "Lm")
        or bool(_ORNAMENTS.match(character))
    )


def _tidied(spoken: str, language: Language) -> str:
    for pattern, replacement in _TYPOGRAPHY.items():
        spoken = re.sub(pattern, replacement, spoken)
    others = f"{MARKS}{LETTER_STOP}'-"
    kept = "".join(
        c if c in others or language.letter.match(c) or GIVEN.match(c) else " " for c in spoken
    )
    kept = re.sub(r" +(?=[;:,.!?…)”]|'s\b|\"\s*$)|(?<=[(“]) +|(?<=^\") +", "", kept)
    edge = f"[{MARKS} '-]"
    return " ".join(re.sub(f"(?:^|(?<={edge}))['-]|['-](?={edge}|$)", " ", kept).split())


def _is_said(item: Item) -> bool:
    return any(map(str.isalpha, item.spoken)) or bool(GIVEN.search(item.spoken))


def _sentences(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    first = 0
    for stop, item in enumerate(items, 1):
        following = items[stop].written.lstrip()[:1] if stop < len(items) else ""
        goes_on = following.islower() or following in ("»", "”")
        goes_on |= (
            stop == 1 and item.written.strip()[:-1].isdecimal()
        )  # The number of a list's item.
        closed = item.spoken == " ”" and stop > 1 and ends_sentence(items[stop - 2].spoken)
        if stop == len(items) or ((closed or ends_sentence(item.spoken)) and not goes_on):
            yield items[first:stop]
            first = stop


def _size(item: Item) -> int:
    """A Chinese or Japanese character takes as long as four letters."""
    return 2 * width(item.spoken) if has_unspaced(item.spoken) else len(item.spoken)


def _parts(sentence: Sequence[Item], *, early: bool) -> Iterator[range]:
    """A long sentence breaks at its last clause that fits, or else between words."""
    first = _opening(sentence) if early and sum(map(_size, sentence)) > _LONGEST_OPENING else 0
    if first:
        yield range(first)
    length = clause = 0
    for index in range(first, len(sentence)):
        item = sentence[index]
        while length + _size(item) > _LONGEST_PART and index > first and _is_said(item):
            stop = clause if clause > first else index
            yield range(first, stop)
            first, length = stop, sum(map(_size, sentence[stop:index]))
        length += _size(item)
        if length > _LONGEST_PART // 4 and (ends_clause(item.spoken) or ends_sentence(item.spoken)):
            clause = index + 1
    yield range(first, len(sentence))


def _opening(sentence: Sequence[Item]) -> int:
    """Where to cut so that sound comes soon: after a clause, before a conjunction, or anywhere."""
    length, ranks = 0, {0: 0.0}
    for stop, item in enumerate(sentence[:-1], 1):
        if (length := length + _size(item)) in _OPENING_PART and _is_said(sentence[stop]):
            joins = sentence[stop].spoken.strip().lower() in _JOINING
            is_long = len(item.spoken) > 4  # Unlike an article, which belongs to the next word.
            ranks[stop] = (
                4 - stop / 100 if ends_clause(item.spoken) else 2 * joins + is_long + stop / 100
            )
    return max(ranks, key=ranks.__getitem__)
