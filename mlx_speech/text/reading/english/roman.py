"""Roman numerals: Henry the eighth, but Apollo eleven, and Malcolm X stays a letter."""

import itertools
import re
from collections.abc import Callable
from typing import Literal

from mlx_speech.core.wordlists import word_set
from mlx_speech.text.reading.english import grammar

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
_AFTER_THE_PRONOUN = word_set("think like love want mean know have am do don't liked loved wanted")
_EARLIER_NUMERALS = re.compile(r"(?: [IVXivx]+(?:,? (?:and|or|to) |, |[/–-]))+$")
_LONGEST_INITIALS = 6
_MOST_OF_A_NAME = 39


def value_of(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    return sum(-a if a < b else a for a, b in itertools.pairwise([*values, 0]))


def kind_of(
    before: str, numeral: str, after: str, is_common: Callable[[str], bool]
) -> Literal["cardinal", "ordinal"] | None:
    """before, after: the text beside it. is_common: whether a word is one in lower case too."""
    before = _EARLIER_NUMERALS.sub(" ", before)  # The second of "Parts I and II" is as the first.
    words = before.replace(".", "").split()
    if len(numeral) > _LONGEST_INITIALS:
        return "cardinal" if not words or words[-1].lower() not in _PEOPLE else "ordinal"
    if not (words and before.rstrip()[-1].isalpha()):
        is_heading = not words and after.strip()[:1] in ("", ".") and len(numeral) > 1
        return "cardinal" if is_heading and set(numeral) <= set("IVX") else None
    last, following = words[-1].lower(), "".join(re.findall(r"^\s*(['’]?\w+)", after))
    names = [word.lower() for word in itertools.takewhile(lambda w: w[0].isupper(), words[::-1])]
    if last in _NUMBERED or last.removesuffix("s") in _NUMBERED:
        is_letter = len(numeral) == 1 and (numeral not in "IVX" or not names)
        is_letter |= numeral == "I" and last != "war" and following in _AFTER_THE_PRONOUN
        return None if is_letter or numeral in ("CD", "DC", "MD", "MC", "CV", "MM") else "cardinal"
    if not names or last in grammar.OPENERS or value_of(numeral) > _MOST_OF_A_NAME:
        return None
    if len(numeral) > 1:
        return "cardinal" if is_common(last) and _PEOPLE.isdisjoint(names[:3]) else "ordinal"
    if numeral == "I":  # "Charles I was king", but "I told Charles I was late".
        opens = len(names) == len(words) or words[-len(names) - 1].lower() in grammar.CONJUNCTIONS
        stands = following in ("", "'s", "’s", "of", "and", "in") or opens or names[1:]
        return "ordinal" if last in _RULERS and stands else None
    surname = re.match(r"\. ([A-Z][a-z]+)", after)
    is_initial = surname and surname[1].lower() not in grammar.OPENERS
    return "ordinal" if last in _RULERS and not is_initial else None


def is_numbered_by(before: str) -> bool:
    """Whether small letters after this text are a numeral, as in "scene ii" or "(iv)"."""
    last = "".join(_EARLIER_NUMERALS.sub(" ", before).lower().split()[-1:]).removesuffix("s")
    return last in _NUMBERED or last in ("page", "p.", "pp.") or before.endswith("(")
