"""Roman numerals: Henry the eighth, but Apollo eleven, and Malcolm X stays a letter."""

import itertools
import re
from collections.abc import Callable
from typing import Literal

from mlx_speech.core.wordlists import word_set
from mlx_speech.models.kokoro.english import grammar

NUMERAL = r"(?=[MDCLXVI])M{0,3}(?:CM|CD|D?C{0,3})(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_NUMBERED = word_set(
    "war chapter part act scene book volume phase episode type title article section stage class "
    "level grade appendix canto psalm bowl mark division tier schedule table figure plate apollo "
    "saturn gemini vatican olympiad"
)
_RULERS = word_set(
    "henry edward george charles james richard william elizabeth louis paul pius leo benedict "
    "john mary peter philip frederick alexander nicholas catherine napoleon ramesses ramses "
    "gregory innocent clement urban francis constantine ivan ferdinand wilhelm carlos felipe otto "
    "darius xerxes ptolemy thutmose margrethe christian frederik gustav harald albert"
)
_PEOPLE = _RULERS | word_set(
    "king queen pope emperor empress prince princess tsar czar sultan pharaoh duke earl mr dr sir "
    "robert michael david thomas joseph daniel andrew anthony donald kenneth samuel benjamin arthur"
)
_AFTER_A_RULER = word_set("of and in is has had was became died ruled reigned succeeded")
_MOST_OF_A_NAME = 39


def value_of(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    return sum(-a if a < b else a for a, b in itertools.pairwise([*values, 0]))


def kind_of(
    before: str, numeral: str, after: str, is_common: Callable[[str], bool]
) -> Literal["cardinal", "ordinal"] | None:
    """before, after: the text beside it. is_common: whether a word is one in lower case too."""
    words = before.replace(".", "").split()
    if not (words and before.rstrip()[-1].isalpha()):
        is_heading = not words and after.strip()[:1] in ("", ".") and len(numeral) > 1
        return "cardinal" if is_heading and set(numeral) <= set("IVX") else None
    last, following = words[-1].lower(), re.match(r"\s*(['’]?\w*)", after)
    names = [word.lower() for word in itertools.takewhile(lambda w: w[0].isupper(), words[::-1])]
    if numeral == "I":
        word = following[1] if following else ""
        stands = not word or word[1:] == "s" or word in _AFTER_A_RULER | grammar.PREPOSITIONS
        stands |= last in _NUMBERED and (word[0:1].isupper() or word.endswith("s") or last == "war")
        if not (names and stands):
            return None
    if last in _NUMBERED:
        is_letter = len(numeral) == 1 and (numeral not in "IVX" or not names)
        return None if is_letter or numeral in ("CD", "DC", "MD", "MC", "CV", "MM") else "cardinal"
    if not names or last in grammar.OPENERS or value_of(numeral) > _MOST_OF_A_NAME:
        return None
    if len(numeral) == 1:
        is_initial = numeral == "V" and re.match(r"\. [A-Z][a-z]+", after) and names[1:] == []
        return "ordinal" if last in _RULERS and not is_initial else None
    return "cardinal" if is_common(last) and _PEOPLE.isdisjoint(names[:3]) else "ordinal"
