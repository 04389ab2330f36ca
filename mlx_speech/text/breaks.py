"""Where text may be cut: at spaces, and by ICU's dictionaries in scripts that have none."""

import itertools
import re
from collections.abc import Iterable

from mlx_speech.text.scripts import has_unspaced

_SPACED = re.compile(r"(\s*)(\S+)")


def split_words(text: str) -> list[str]:
    """Words with their punctuation and leading space. They join to the text less its last space."""
    words: list[str] = []
    for space, stretch in _SPACED.findall(text.rstrip()):
        first, *rest = _unspaced_words(stretch) if has_unspaced(stretch) else [stretch]
        words += (space + first, *rest)
    return words


def single_spaced(text: str) -> str:
    """On one line. A space that forbids a break stays what it is."""
    return re.sub(r"[^\S\u00a0\u202f]+", " ", text.strip())


def graphemes(text: str) -> list[str]:
    from icu4py.breakers import CharacterBreaker

    return list(CharacterBreaker(text, "en"))


def _unspaced_words(text: str) -> list[str]:
    """Cut where a word ends and a line may too, which keeps punctuation with its word."""
    from icu4py.breakers import LineBreaker, WordBreaker

    def ends(parts: Iterable[str]) -> set[int]:
        return set(itertools.accumulate(map(len, parts)))

    cuts = ends(WordBreaker(text, "en")) & ends(LineBreaker(text, "en")) & ends(graphemes(text))
    return [text[first:stop] for first, stop in itertools.pairwise([0, *sorted(cuts)])]
