"""Danish text as people write it, to the sentences that Plapre reads."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from mlx_speech.models.plapre import numbers

# These never end a sentence. Others, such as `osv.`, do when a capital follows.
_ABBREVIATIONS = (
    *("kl", "kr", "ca", "hr", "fr", "frk", "dr", "nr", "skt", "st", "tlf", "jf", "dvs", "evt"),
    *("inkl", "ekskl", "pga", "vedr", "hhv", "iflg", "prof", "mio", "mia", "f.eks", "bl.a", "pr"),
)
_MONTHS = "jan|feb|mar|apr|maj|jun|jul|aug|sep|okt|nov|dec"
_SYMBOLS = {"%": "procent", "&": "og", "§": "paragraf", "°": "grader", "+": "plus", "€": "euro"}
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_NUMBER = re.compile(
    r"(?P<grouped>[1-9]\d{0,2}(?:\.\d{3})+)(?![.]?\d)(?:,(?P<cents>\d+))?"
    r"|(?P<series>\d+(?:[.,]\d+){2,})"
    r"|(?P<whole>\d+)(?:[.,](?P<fraction>\d+))?"
)
_CLOCK = re.compile(
    r"(?:(?<=\bkl\. )|(?<=\bkl\.)|(?<=\bkl )|(?<=\bklokken ))(\d\d?)[.:](\d\d)\b"
    r"|(?<![\d:])([01]?\d|2[0-3]):([0-5]\d)\b",
    re.IGNORECASE,
)
_CLOCK_RANGE = re.compile(
    r"(?:(?<=\bkl\. )|(?<=\bkl )|(?<=\bklokken ))"
    r"(\d\d?)[.:](\d\d) ?(?:[-–]|til) ?(\d\d?)[.:](\d\d)\b",
    re.IGNORECASE,
)
_ORDINAL = re.compile(rf"(?<![\d.,]){_DAY}\.(?= [a-zæøå]| (?i:(?:{_MONTHS})[a-z]*\b))")
_SENTENCE_END = re.compile(r"""(?:(?<=\w\w)\.|(?<=\b[øåi])\.|(?<=\w)[!?]+)["'”’«»)]* """)


def sentences(text: str) -> list[str]:
    """Normalised sentences. A blank line always ends one."""
    paragraphs = re.split(r"\n\s*\n", text.replace("\r\n", "\n").replace("\r", "\n"))
    parts = (part for paragraph in paragraphs for part in _split(normalise(paragraph)))
    stripped = (re.sub(r"^[-–—] ", "", part.strip()) for part in parts)
    return [part for part in stripped if any(character.isalnum() for character in part)]


def normalise(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    text = " ".join("".join(c for c in text if unicodedata.category(c) != "Cf").split())
    text = re.sub(r"(?<=\w) ?-{2,} ?(?=\w)", ", ", text)
    text = re.sub(r"-{2,}", " ", text)
    text = re.sub(r"(?<=\d),-(?!\w)", "", text)
    text = re.sub(r"(?<![^\s(])[-−](?=\d)", "minus ", text)
    text = _CLOCK_RANGE.sub(r"\1:\2 til \3:\4", text)
    text = re.sub(rf"(?<![\d.,]){_DAY}\. ?[-–] ?(?=\d\d?\. )", r"\1. til ", text)
    text = _CLOCK.sub(_spaced(_clock), text)
    text = _ORDINAL.sub(lambda match: numbers.ordinal(int(match[1])), text)
    text = re.sub(r"(?<=\d)\.(?= [a-zæøå])", "", text)  # A higher ordinal ends no sentence.
    text = _NUMBER.sub(_spaced(_number), text)
    text = re.sub(f"[{''.join(_SYMBOLS)}]", _spaced(lambda match: _SYMBOLS[match[0]]), text)
    return " ".join(text.split())


def _spaced(spell: Callable[[re.Match[str]], str]) -> Callable[[re.Match[str]], str]:
    """Keep the new words apart from letters beside them: A4 is "A fire"."""

    def replacement(match: re.Match[str]) -> str:
        before, after = (match.string[i : i + 1] for i in (match.start() - 1, match.end()))
        return " " * (before.isalpha() or before == ".") + spell(match) + " " * after.isalpha()

    return replacement


def _clock(match: re.Match[str]) -> str:
    hour, minute = (int(group) for group in match.groups() if group)
    minutes = "" if not minute else " nul" * (minute < 10) + " " + numbers.cardinal(minute)
    return numbers.cardinal(hour) + minutes


def _number(match: re.Match[str]) -> str:
    if match["grouped"]:
        return numbers.number(match["grouped"].replace(".", ""), match["cents"] or "")
    if match["series"]:  # A date or a version.
        return " ".join(map(numbers.number, re.split("[.,]", match["series"])))
    if re.fullmatch(r"0\d", match[0]):  # As in a telephone number.
        return numbers.digit_by_digit(match[0])
    return numbers.number(match["whole"], match["fraction"] or "")


def _split(text: str) -> Iterator[str]:
    first = 0
    for end in _SENTENCE_END.finditer(text):
        word = (
            text[max(first, end.start() - 8) : end.start()].rpartition(" ")[2].lstrip("(").lower()
        )
        goes_on = text[end.end()].islower() and (len(word) <= 4 or end[0][-2] not in ".!?")
        if not goes_on and not (end[0].startswith(".") and word in _ABBREVIATIONS):
            yield text[first : end.end()]
            first = end.end()
    yield text[first:]


def halves(sentence: str) -> tuple[str, str]:
    """Split near the middle: at punctuation if some is near, else at a space, else anywhere."""
    middle = len(sentence) // 2
    for pattern, reach in ((r"[,;:.!?…–—] ", middle * 2 // 3), (" ", middle)):
        cuts = [match.end() for match in re.finditer(pattern, sentence)]
        if near := [cut for cut in cuts if abs(cut - middle) <= reach]:
            middle = min(near, key=lambda cut: abs(cut - middle))
            break
    return sentence[:middle].strip(), sentence[middle:].strip()
