"""Sounds that the user gives: `[word](/phonemes/)`, `[word](+1)`, and those of `pronounce`."""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import NamedTuple

from mlx_speech.core.errors import OptionError
from mlx_speech.core.replacements import Pairs
from mlx_speech.core.speaking import WORD_MARKUP, is_link
from mlx_speech.models.kokoro.symbols import PRIMARY, stressed
from mlx_speech.text.scripts import UNSPACED_LETTER, has_unspaced

_FIRST = 0xF0000
GIVEN = re.compile("[\U000f0000-\U0010ffff]")
"""While the text is read, one character of private use stands for each such word."""
_LETTER = r"[^\W\u3000-\u9fff]"
_PART = re.compile(rf"(?:(?!{UNSPACED_LETTER.pattern}){_LETTER})+|\S")
_AS_TYPED = str.maketrans({"g": "ɡ", "'": PRIMARY, "ɝ": "ɜɹ", "ɫ": "l", ".": "", "\u0361": ""})


class _Word(NamedTuple):
    written: str
    respelled: str | None = None
    phonemes: str | None = None
    stress: float | None = None


class Given:
    def __init__(
        self, pronounce: Pairs, alphabet: Collection[str], is_common: Callable[[str], bool]
    ) -> None:
        """is_common: whether a word in lower case is an ordinary one, as "nice" is."""
        self._alphabet, self._is_common = alphabet, is_common
        self.unread: dict[str, bool] = {}
        """What the text has that cannot be said, and whether the user has been told."""
        self._words: list[_Word] = []
        self._numbers: dict[_Word, int] = {}
        self._entries: dict[str, list[_Word]] = {}
        for word, said in pronounce:
            self._entries.setdefault(_key(word), []).append(self._entry(word, said.strip()))
        self._by_opening: dict[str, list[str]] = {}
        for key in self._entries:
            self._by_opening.setdefault("".join(_PART.findall(key)[:1]), []).append(key)

    def marked(self, text: str) -> str:
        text = unicodedata.normalize("NFC", GIVEN.sub("", text))
        text = WORD_MARKUP.sub(self._from_markup, text)
        # A pattern of all the entries would take longer to compile than the text takes to say.
        parts = set(_PART.findall(_key(text))) if self._entries else ()
        keys = [key for part in parts for key in self._by_opening.get(part, ())]
        return re.sub(_pattern(keys), self._from_entry, text, flags=re.I) if keys else text

    def written(self, text: str) -> str:
        return GIVEN.sub(lambda found: self._word(found[0]).written, text)

    def respelled(self, text: str) -> str:
        return GIVEN.sub(lambda found: self._word(found[0]).respelled or found[0], text)

    def sound(self, character: str, phonemize: Callable[[str], str]) -> str:
        word = self._word(character)
        return word.phonemes or stressed(phonemize(word.written), word.stress or 0)

    def _word(self, character: str) -> _Word:
        return self._words[ord(character) - _FIRST]

    def _character(self, word: _Word) -> str:
        if word not in self._numbers:
            self._numbers[word] = len(self._words)
            self._words.append(word)
        return chr(_FIRST + self._numbers[word])

    def _from_markup(self, found: re.Match[str]) -> str:
        written, target = " ".join(found[1].split()), found[2].strip()
        if is_link(target):  # Nobody wants to hear its address.
            return written
        if target.startswith("/"):
            return self._character(self._entry(written, target))
        is_english = re.fullmatch(r"[A-Za-z' ]+", written)
        return self._character(_Word(written, stress=float(target))) if is_english else written

    def _from_entry(self, found: re.Match[str]) -> str:
        """An entry with capitals leaves the ordinary word alone: US is not us, nor Nice nice."""
        text = found[0]
        entries = self._entries.get(_key(text), [])
        exact = [each for each in entries if each.written == text]
        for entry in exact or entries[::-1]:
            is_like = entry.written.islower() or text in (entry.written, entry.written.upper())
            if is_like or not self._is_common(text.lower()):
                return self._character(entry._replace(written=" ".join(text.split())))
        return text

    def _entry(self, written: str, said: str) -> _Word:
        if not (said.startswith("/") and said.endswith("/") and said[2:]):
            if not any(map(str.isalnum, said)):
                raise OptionError(f"{written!r} has no sound. Give a respelling, or /phonemes/.")
            return _Word(written, respelled=" ".join(map(_with_stress_mark, said.split())))
        phonemes = said[1:-1].translate(_AS_TYPED).strip()
        phonemes = "".join(
            c if c in self._alphabet else unicodedata.normalize("NFD", c) for c in phonemes
        )
        if unknown := [symbol for symbol in phonemes if symbol not in self._alphabet]:
            raise OptionError(
                f"Kokoro has no phoneme {unknown[0]!r}, which {written[:40]!r} is given. "
                "Write it in IPA, as in /wˈʊstəɹ/."
            )
        return _Word(written, phonemes=phonemes)


def _key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("’", "'").lower().split())


def _pattern(keys: list[str]) -> str:
    bodies: dict[bool, list[str]] = {False: ["(?!)"], True: []}
    for key in sorted(keys, key=len, reverse=True):
        body = r"\s+".join(map(re.escape, key.split())).replace("'", "['’]")
        bodies[has_unspaced(key)].append(body)
    spaced = f"(?<!{_LETTER})(?<![$€£])(?:{'|'.join(bodies[False])})(?!{_LETTER})"
    return "|".join([*bodies[True], spaced])


def _with_stress_mark(word: str) -> str:
    """In shi-VAWN the capitals are the stress, and not initials."""
    parts = word.split("-")
    if not any(map(str.islower, parts)):
        return word
    return "-".join(PRIMARY + p.lower() if p.isupper() and p[1:] else p for p in parts)
