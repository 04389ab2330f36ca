"""A spelling of how words sound, rough enough to serve the languages of Europe together."""

import functools
import re
import unicodedata

_SPELLINGS = {
    **{"sch": "ʃ", "sh": "ʃ", "ch": "ç", "ph": "f", "th": "θ", "gh": "", "ck": "k", "qu": "ku"},
    **{"wh": "w", "wr": "r", "kn": "n", "ce": "se", "ci": "si", "cy": "si"},
    **{"c": "k", "q": "k", "x": "ks", "y": "i"},
}
_SPELLING = re.compile("|".join(_SPELLINGS))
_ALIKE = ("aeiouøæıаеиоуыэюя", "pbпб", "tdθтд", "kgçкгх", "fvwфв", "szʃjсзшжщцч", "mnмн", "lrłлр")
_KINDS = {letter: kind[0].upper() for kind in _ALIKE for letter in kind}


@functools.lru_cache(2**15)
def sound_of(text: str) -> str:
    """Each sound follows its kind, so that a like sound matches by half."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
    sounds = re.sub(r"(\D)\1+", r"\1", _SPELLING.sub(lambda m: _SPELLINGS[m[0]], letters))
    return re.sub(r"A(.)A", r"A\1", "".join(_KINDS.get(each, each) + each for each in sounds))
