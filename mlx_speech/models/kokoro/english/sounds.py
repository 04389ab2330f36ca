"""An English sentence as phonemes: from the dictionary, and from eSpeak NG for what that lacks."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from mlx_speech.core.wordlists import word_set
from mlx_speech.models.kokoro import symbols
from mlx_speech.models.kokoro.english import senses
from mlx_speech.models.kokoro.english.dictionary import Dictionary
from mlx_speech.models.kokoro.espeak import Espeak
from mlx_speech.models.kokoro.markup import GIVEN, Given
from mlx_speech.models.kokoro.symbols import MARKS, PRIMARY, Owned, stressed
from mlx_speech.text.reading.english.grammar import NAMED_BY_A_LETTER
from mlx_speech.text.reading.rules import LETTER_STOP

_TOKEN = re.compile(f"[{MARKS}]|[^{MARKS} ]+")
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOPS = ";:,.!?—…"
# In capitals these are only stressed. Other words as short are initials, such as US and IT.
_SHORT_WORDS = word_set("am an as at be by do go he hi if in is me my no of oh on or so to up we")
_ALSO_INITIALS = word_set("us who it la id")
_LONGEST_INITIALS = 4


class Place(NamedTuple):
    words: Sequence[str]
    """The sentence, in lower case."""
    at: int
    ahead: str
    """The next sound in the clause, on which "the" and "to" depend."""
    shouted: bool


class EnglishSounds:
    def __init__(self, *, british: bool) -> None:
        self._british, self.dictionary = british, Dictionary(british=british)
        self._espeak = Espeak("en-gb" if british else "en-us")

    def __call__(self, texts: Sequence[str], given: Given) -> list[Owned]:
        """texts: what is said for each written word, with the space before it."""
        matches = [(m, owner) for owner, text in enumerate(texts) for m in _TOKEN.finditer(text)]
        tokens = [match[0] for match, _ in matches]
        words = [given.written(token).lower() for token in tokens]
        shouted, found = self._shouted(tokens), list[list[Owned]]()
        ahead = ""
        for index, (match, owner) in reversed(list(enumerate(matches))):
            if (token := match[0]) in MARKS:
                own: list[Owned] = [(token, None)]
                ahead = "" if token in _STOPS else ahead
            else:
                sound = self._token(token, Place(words, index, ahead, shouted[index]), given)
                own = [(symbol, owner) for symbol in sound.replace("ɾ", "T").replace("ʔ", "t")]
                ahead = sound.lstrip("ˈˌɐ")[:1] or ahead  # misaki passes over "a" too.
            spaced = match.string[: match.start()].endswith(" ") and index > 0
            found.append([(" ", None)] * spaced + own)
        return list(itertools.chain.from_iterable(reversed(found)))

    def _shouted(self, tokens: list[str]) -> list[bool]:
        """Whether each is in a run of capitals that has an ordinary word."""
        found: list[bool] = []
        for _, group in itertools.groupby(tokens, lambda token: token == token.upper()):
            run = list(group)
            words = [token for token in run if token.isupper() and LETTER_STOP not in token]
            ordinary = any(
                word.lower() in _SHORT_WORDS or self._is_ordinary(word) for word in words
            )
            found += [ordinary and len(words) > 1] * len(run)
        return found

    def _is_ordinary(self, capitals: str) -> bool:
        listed = self.dictionary.checked(capitals)
        return len(capitals) > 2 and not listed and bool(self.dictionary.entry(capitals.lower()))

    def _token(self, token: str, place: Place, given: Given) -> str:
        if not GIVEN.search(token):
            return self._word(token, place)
        sound = ""
        for part in filter(None, re.split(f"({GIVEN.pattern})", token)):
            if GIVEN.match(part):
                sound += given.sound(part, self.phrase)
            elif part == "'s":
                sound = self.dictionary.plural(sound)
            elif bare := part.strip("-'"):
                sound += self._word(bare, _alone(bare))
        return sound

    def phrase(self, text: str) -> str:
        return " ".join(self._word(word, _alone(word)) for word in text.split())

    def _word(self, word: str, place: Place) -> str:
        if sound := self._weak_form(word, place) or self._capitals(word, place):
            return sound
        spelling = word.lower() if word.isupper() else word
        if sound := self._listed(spelling, place) or self._listed(_unaccented(spelling), place):
            # A capital lends some stress to a word that has none, and all capitals lend more.
            return (
                sound if word.islower() or place.shouted else stressed(sound, 0.5 + word.isupper())
            )
        if len(parts := [p for each in word.split("-") for p in _HUMPS.split(each) if p]) > 1:
            is_whole = "-" in word or all(p.isupper() or self.dictionary.entry(p) for p in parts)
            if is_whole:
                return self._compound(parts, place.shouted)
        return self._espeak(spelling.replace(PRIMARY, ""))

    def _weak_form(self, word: str, place: Place) -> str | None:
        vowel, last = place.ahead in symbols.VOWELS, ["", *place.words][place.at]
        following = [*place.words, ""][place.at + 1]
        if word.isupper() and word[1:] and not place.shouted:
            return None
        match word.lower():
            case "a":
                within = last.isalpha() and not place.shouted
                is_letter = word == "A" and (
                    within or last in NAMED_BY_A_LETTER or following == "to"
                )
                return "ˈA" if is_letter or not place.ahead else "ɐ"
            case "ay":  # As respellings mean it.
                return "ˈA"
            case "an":
                return "ɐn"
            case "am" if place.ahead and word == "am":
                return "ɐm"
            case "i":
                return "ˌI"
            case "the":
                return "ði" if vowel else "ðə"
            case "to" if place.ahead:
                return "tʊ" if vowel else "tə"
            case "in":
                return "ɪn" if place.ahead else "ˈɪn"
        return None

    def _capitals(self, word: str, place: Place) -> str | None:
        """Initials, which are spelled out unless the dictionary says them as a word."""
        if not (found := re.fullmatch(f"([A-Z{LETTER_STOP}]{{2,}})('?s|'S)?", word)):
            return None
        letters, ending = found[1], self.dictionary.plural if found[2] else str
        lower, listed = letters.lower(), self.dictionary.checked(letters)
        known = any(self.dictionary.entry(stem) for stem, _ in self.dictionary.stems(lower))
        if LETTER_STOP in letters:
            spelled = True
        elif place.shouted and known:
            named = ["", *place.words][place.at] == "the" and lower in _ALSO_INITIALS
            spelled = named or (len(lower) == 2 and lower not in _SHORT_WORDS | _ALSO_INITIALS)
        elif isinstance(listed, str):
            return ending(listed)
        elif len(lower) == 2 or lower in _ALSO_INITIALS:
            spelled = lower not in _SHORT_WORDS
        elif len(lower) > _LONGEST_INITIALS:
            spelled = not re.search("[aeiouy]", lower)
        else:
            spelled = not (listed or self.dictionary.checked(lower) or (known and lower[3:]))
            spelled &= not (place.shouted and re.search("[aeiou].*[aeiouy]|^.[aeiou]..", lower))
        if not spelled:
            return None
        *first, final = (str(self.dictionary.checked(c)) for c in letters if c != LETTER_STOP)
        return ending("".join(stressed(each, -1) for each in first) + stressed(final, 2))

    def _listed(self, word: str, place: Place) -> str | None:
        words, index = place.words, place.at
        for stem, ending in self.dictionary.stems(word):
            if sense := senses.by_sense(words, index, stem.lower(), british=self._british):
                return ending(sense)
            if not (entry := self.dictionary.entry(stem)):
                continue
            if isinstance(entry, str):
                return ending(entry)
            if "None" in entry:  # A word that is stressed only at the end of a clause.
                return ending(str(entry["DEFAULT" if place.ahead else "None"]))
            return ending(senses.keyed(entry, words, index, stem.lower()))
        return None

    def _compound(self, parts: list[str], shouted: bool) -> str:
        """A respelling may mark its stressed part. Otherwise the last has the main stress."""
        bare = [part.lstrip(PRIMARY) for part in parts]
        words = ["a", *(part.lower() for part in bare), "one"]
        sounds = [
            self._word(part, Place(words, n, "n" * (n < len(bare)), shouted))
            for n, part in enumerate(bare, 1)
        ]
        if marked := [n for n, part in enumerate(parts) if part != bare[n]]:
            return "".join(stressed(s, 2 if n in marked else -2) for n, s in enumerate(sounds))
        main = max((n for n, sound in enumerate(sounds) if PRIMARY in sound), default=0)
        return "".join(s if n == main else stressed(s, -0.5) for n, s in enumerate(sounds))


def _alone(word: str) -> Place:
    return Place([word.lower()], 0, "", False)


def _unaccented(word: str) -> str:
    """Café is listed as cafe, but résumé is not resume."""
    bare = unicodedata.normalize("NFD", word).encode("ascii", "ignore").decode()
    return word if len(bare) != len(word) or word.endswith(("é", "és")) else bare
