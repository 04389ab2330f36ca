"""Writing systems: whose they are, which leave out spaces, and how wide their letters are."""

import re
import unicodedata

_ALPHABETS = {
    "LATIN": "cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv",
    "CYRILLIC": "bg ru uk",
    "GREEK": "el",
}
_UNSPACED = {
    "\u3000-\u30ff\u3400-\u9fff": ("zh", "ja", "yue"),
    "\u0e00-\u0e7f": ("th",),
    "\u0e80-\u0eff": ("lo",),
    "\u0f00-\u0fff": ("bo",),
    "\u1000-\u109f": ("my",),
    "\u1780-\u17ff": ("km",),
}
UNSPACED_LETTER = re.compile(f"[{''.join(_UNSPACED)}]")


def script_of(language: str | None) -> str | None:
    """The alphabet of a European language, as Unicode names it. None if it is not listed."""
    return next((name for name, codes in _ALPHABETS.items() if language in codes.split()), None)


def scripts_in(text: str) -> set[str]:
    """Those of the three alphabets that the text has a letter of."""
    if text.isascii():
        return {"LATIN"} if text.lower() != text.upper() else set()
    return {unicodedata.name(c, "").partition(" ")[0] for c in text if c.isalpha()} & {*_ALPHABETS}


def uses_spaces(language: str | None) -> bool:
    return not any(language in languages for languages in _UNSPACED.values())


def starts_unspaced(text: str) -> bool:
    """Whether the text begins in a script that puts no space before a word."""
    return bool(UNSPACED_LETTER.match(text))


def has_unspaced(text: str) -> bool:
    return bool(UNSPACED_LETTER.search(text))


def width(text: str) -> int:
    """In the cells of a terminal or a subtitle."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)
