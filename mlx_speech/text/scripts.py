"""Writing systems: which leave out the spaces between words, and how wide their letters are."""

import re
import unicodedata

HAN_AND_KANA = "\u3040-\u30ff\u3400-\u9fff"
"""For a character class. A line may break after any of these."""

_UNSPACED = {
    "\u3000-\u303f" + HAN_AND_KANA: ("zh", "ja", "yue"),
    "\u0e00-\u0e7f": ("th",),
    "\u0e80-\u0eff": ("lo",),
    "\u0f00-\u0fff": ("bo",),
    "\u1000-\u109f": ("my",),
    "\u1780-\u17ff": ("km",),
}
_UNSPACED_LETTER = re.compile(f"[{''.join(_UNSPACED)}]")


def uses_spaces(language: str | None) -> bool:
    return not any(language in languages for languages in _UNSPACED.values())


def starts_unspaced(text: str) -> bool:
    """Whether the text begins in a script that puts no space before a word."""
    return bool(_UNSPACED_LETTER.match(text))


def width(text: str) -> int:
    """In the cells of a terminal or a subtitle."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
