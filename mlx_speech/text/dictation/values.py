"""What number words are worth. text2num proposes a value, and ICU must spell it the same way."""

import functools
import re
import unicodedata

import text_to_num
from icu4py.messageformat import MessageFormat

from mlx_speech.text.dictation.tables import Table

_LEAST_GROUPED = 10_000


@functools.lru_cache(4096)
def cardinal(words: str, table: Table) -> int | None:
    """None unless these words, in lower case, are one whole number and nothing else."""
    proposed = (_value(each, table) for each in (words, _usual(words, table)))
    if (value := next((each for each in proposed if each is not None), None)) is None:
        return None
    ways = [spelled(value, table)]
    if 1100 <= value < 10_000:  # As in "nineteen hundred".
        hundreds, rest = divmod(value, 100)
        hundred = spelled(100, table).split()[-1].removeprefix("ein")
        ways.append(f"{spelled(hundreds, table)} {hundred} {spelled(rest, table) if rest else ''}")
    return value if _squashed(words, table) in (_squashed(way, table) for way in ways) else None


def ordinal(words: str, table: Table) -> str | None:
    """In digits, with its ending."""
    found = re.fullmatch(r"\d+[^\d\s]+", _proposed(words, table))
    return found[0] if found else None


@functools.lru_cache(4096)
def is_numeric(word: str, table: Table) -> bool:
    """Whether it could be part of a number: also an ordinal, a fraction or "five-year"."""
    if not table.code or table.has("unit", word):
        return False
    return any(
        table.has("numeric", part) or table.has("million", part) or _proposed(part, table) != part
        for part in re.findall(r"[^\W\d]+", _usual(word, table))
    )


def spelled(value: int, table: Table) -> str:
    return _format("{n,spellout}", table).format({"n": value}).replace("\xad", "")


def in_digits(value: int, table: Table) -> str:
    if value < _LEAST_GROUPED:
        return str(value)
    return _format("{n,number}", table).format({"n": value})


def _value(words: str, table: Table) -> int | None:
    try:
        return text_to_num.text2num(words, table.code) if table.code else None
    except ValueError:
        return None


def _proposed(words: str, table: Table) -> str:
    return text_to_num.alpha2digit(words, table.code, threshold=0)


@functools.cache
def _format(pattern: str, table: Table) -> MessageFormat:
    return MessageFormat(pattern, table.code or "en")


def _usual(words: str, table: Table) -> str:
    for variant, usual in table.variants.items():
        words = re.sub(variant, usual, words)
    return words


def _squashed(words: str, table: Table) -> str:
    plain = unicodedata.normalize("NFD", _usual(words.lower().replace("-", " "), table).casefold())
    return "".join(filter(str.isalpha, plain))
