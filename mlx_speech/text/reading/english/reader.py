"""Figures, symbols and abbreviations, as an English speaker reads them."""

import re
from collections.abc import Callable, Iterator

from mlx_speech.text.reading.english import roman, terms
from mlx_speech.text.reading.english.grammar import NAMED_BY_A_LETTER, OPENERS
from mlx_speech.text.reading.english.terms import CURRENCIES, MONTHS, SCALES, UNITS
from mlx_speech.text.reading.rules import LETTER_STOP, Rules, formatted
from mlx_speech.text.reading.signs import with_signs
from mlx_speech.text.reading.units import any_of

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
_MONTH = rf"(?P<month>{'|'.join(MONTHS)})\b\.?"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?![:.,]\d|\s?%)"
_YEAR = r"(?:,?\s(?P<year>[12]\d{3})\b)?"
_CURRENCY = f"(?P<currency>{'|'.join(map(re.escape, CURRENCIES))})"
_UNIT = any_of(UNITS)
_LONGEST_NUMBER = 15  # Digits. More are a code, read one by one.

_ZONES = r"[A-Z]{2,4}\b|\w+day\b|Eastern|Central|Mountain|Pacific"
_rule: "Rules[EnglishReader]" = with_signs(Rules())


class EnglishReader:
    language = "en"

    def __init__(self, is_common: Callable[[str], bool], *, british: bool) -> None:
        """is_common: whether a word is an ordinary one in lower case, and so need be no name."""
        self.british, self.is_common = british, is_common

    def replacements(self, text: str) -> Iterator[tuple[int, int, str]]:
        return _rule.replacements(text, self)

    def words(self, number: int, kind: str = "cardinal") -> str:
        if kind == "year" and number % 1000 < 10:  # ICU's years lack the "and" of 2005.
            kind = "cardinal"
        rules = "numbering-year" if kind == "year" else f"{kind}-verbose"
        words = formatted(number, f"spellout,%spellout-{rules}", "en").replace(",", "")
        return words if self.british else words.replace(" and ", " ")

    def digits(self, figures: str) -> str:
        return " ".join(self.words(int(each)) for each in figures if each.isdecimal())

    def number(self, figures: str) -> str:
        whole, point, decimals = figures.replace(",", "").partition(".")
        is_code = len(whole) > _LONGEST_NUMBER or (len(whole) > 1 and not int(whole[0]))
        said = self.digits(whole) if is_code or not whole else self.words(int(whole))
        return f"{said} point {self.digits(decimals)}".strip() if point else said

    def counted(self, figures: str, names: str) -> str:
        """names: the singular, then after a slash the plural if an s does not make it."""
        one, _, many = names.partition("/")
        return f"{self.number(figures)} {one if figures == '1' else many or one + 's'}"

    def date(self, day: str, month: int, year: str | None, *, day_first: bool) -> str:
        ordinal, name = self.words(int(day), "ordinal"), terms.MONTH_NAMES[month - 1]
        said = f"the {ordinal} of {name}" if day_first else f"{name} {ordinal}"
        return f"{said}, {self.words(int(year), 'year')}" if year else said


def _stop(match: re.Match[str], *, closes: bool = False) -> str:
    """The full stop that an abbreviation took, if it also ended the sentence.

    closes: it is of a kind that no name follows.
    """
    follows = re.compile(r"[\"”’)]*(?:\s*$|\s+[\"“(]?(?![A-Z]\.)([A-Z][a-z]*)\b)")
    if not (match[0].endswith(".") and (found := follows.match(match.string, match.end()))):
        return ""
    word = found[1] or "the"
    return "." * (word.lower() in OPENERS or (closes and not re.fullmatch(_ZONES, word)))


def _spelled(letters: str) -> str:
    return "".join(letter + LETTER_STOP for letter in letters.upper())


@_rule(
    r"(?:https?://)?(?P<address>(?:[\w.+-]{1,64}@)?(?:[\w-]{1,63}\.){1,8}(?:com|org|net|edu|gov|io|ai|uk)\b(?:/[\w./-]*\w)?)"
)
def _address(match: re.Match[str], reader: EnglishReader) -> str:
    names = {".": "dot", "@": "at", "/": "slash", "-": "dash", "_": "underscore", "+": "plus"}
    parts = re.findall(r"[^\W\d_]+|\d+|.", match["address"])
    return " ".join(reader.digits(p) if p.isdecimal() else names.get(p, p) for p in parts)


@_rule(r"(?P<year>[12]\d{3})-(?P<month>0[1-9]|1[0-2])-(?P<day>0[1-9]|[12]\d|3[01])\b")
def _iso_date(match: re.Match[str], reader: EnglishReader) -> str:
    return reader.date(match["day"], int(match["month"]), match["year"], day_first=reader.british)


@_rule(
    r"(?=(?:0?[1-9]|1[0-2])/|\d\d/(?:0?[1-9]|1[0-2])/)([0-3]?\d)/(0?[1-9]|[12]\d|3[01])/([12]\d{3}|\d\d)\b"
)
def _slashed_date(match: re.Match[str], reader: EnglishReader) -> str:
    first, second, year = match.groups()
    day_first = int(first) > 12 or (reader.british and int(second) <= 12)
    day, month = (first, second) if day_first else (second, first)
    return reader.date(day, int(month), year, day_first=day_first)


@_rule(rf"(?:[Tt]he\s)?{_DAY}\s(?:of\s)?{_MONTH}{_YEAR}")
@_rule(rf"{_MONTH}\s{_DAY}{_YEAR}")
def _date(match: re.Match[str], reader: EnglishReader) -> str:
    month, day_first = MONTHS[match["month"]], match.start("day") < match.start("month")
    ended = "." if match[0].endswith(f"{terms.MONTH_NAMES[month - 1]}.") else _stop(match)
    return reader.date(match["day"], month, match["year"], day_first=day_first) + ended


@_rule(r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?!\d)(?P<half>)")
@_rule(
    r"(?P<hour>[01]?\d)(?:[:.](?P<minute>[0-5]\d))?(?P<second>)\s?(?i:(?P<half>[ap])(?:\.m\b\.?|m\b))"
)
def _time(match: re.Match[str], reader: EnglishReader) -> str:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    said = [reader.words(hour)]
    if minute:
        said.append("oh " * (minute < 10) + reader.words(minute))
    elif not match["half"]:
        said.append("o'clock" if 1 <= hour <= 12 else "hundred")
    if match["second"]:
        said += "and", reader.counted(str(int(match["second"])), "second")
    return " ".join([*said, *[_spelled(f"{match['half']}m")] * bool(match["half"])]) + _stop(
        match, closes=True
    )


@_rule(r"(?:\+?1[ -])?(?:\(\d{3}\)\s?|\d{3}[-.])\d{3}[-.]\d{4}\b|\d{3}-(?!\d000)\d{4}\b")
def _telephone(match: re.Match[str], reader: EnglishReader) -> str:
    return ", ".join(map(reader.digits, re.findall(r"\d+", match[0])))


@_rule(
    rf"(?:US)?{_CURRENCY}\s?(?P<low>{_NUMBER})"
    r"(?:[-–]|\s(?:to|–|-(?=\s(?P=currency)\S+(?!\S| ?=)))\s)(?P=currency)?"
    rf"(?P<amount>{_NUMBER})(?!\s?%|\d)(?:\s?(?P<scale>{'|'.join(SCALES)})\b)?"
)
def _money_range(match: re.Match[str], reader: EnglishReader) -> str | None:
    """The currency and the scale are said once, for both."""
    has_cents = "." in match["low"] and not match["scale"]
    is_a_range = match["scale"] or " to " not in match[0]  # Unlike "$5 to 10 people".
    return (
        f"{reader.number(match['low'])} to {_money(match, reader)}"
        if is_a_range and not has_cents
        else None
    )


@_rule(rf"(?P<amount>{_NUMBER})(?P<scale>)\s?(?P<currency>[€¢])(?!\d)")
@_rule(rf"(?:US)?{_CURRENCY}\s?(?P<amount>{_NUMBER})(?:\s?(?P<scale>{'|'.join(SCALES)})\b)?")
def _money(match: re.Match[str], reader: EnglishReader) -> str:
    (unit, part), amount = CURRENCIES[match["currency"]], match["amount"]
    if match["scale"]:
        plural = reader.counted("2", unit).partition(" ")[2]
        return f"{reader.number(amount)} {SCALES[match['scale']]} {plural}"
    whole, _, cents = amount.partition(".")
    if not cents and re.search(
        r"(?i)\ban?\s$", match.string[max(0, match.start() - 4) : match.start()]
    ):
        return f"{reader.number(amount)} {unit.partition('/')[0]}"  # "A $5 bill."
    if not (part and 1 <= len(cents) <= 2):
        return reader.counted(amount, unit)
    cents = cents.ljust(2, "0").lstrip("0")
    said = [reader.counted(whole or "0", unit)] * bool(whole.strip("0") or not cents)
    return " and ".join([*said, *([reader.counted(cents, part)] if cents else [])])


@_rule(r"(1[12]|[12]?[2-9]|[123]0) ?st\b")
def _stone(match: re.Match[str], reader: EnglishReader) -> str:
    return f"{reader.number(match[1])} stone"


@_rule(r"(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:st|nd|rd|th)\b")
def _ordinal(match: re.Match[str], reader: EnglishReader) -> str:
    return reader.words(int(match[1].replace(",", "")), "ordinal")


@_rule(r"['’]?((?:1\d|20)?\d0)['’]?s\b")
def _decade(match: re.Match[str], reader: EnglishReader) -> str:
    return re.sub("y$", "ie", reader.words(int(match[1]), "year")) + "s"


@_rule(rf"({_NUMBER})(\s|-)?({_UNIT})(?![\w'’])")
def _measure(match: re.Match[str], reader: EnglishReader) -> str:
    if match[2] == "-":  # "A 5-km race."
        return f"{reader.number(match[1])} {UNITS[match[3]].partition('/')[0]}"
    return reader.counted(match[1], UNITS[match[3]])


@_rule(r"(?:(\d{1,3})\s)?([1-9])/([2-9]|10|16|32|100)\b(?!/)")
def _fraction(match: re.Match[str], reader: EnglishReader) -> str:
    names = {"2": "half/halves", "4": "quarter", "100": "hundredth"}
    said = reader.counted(match[2], names.get(match[3]) or reader.words(int(match[3]), "ordinal"))
    return f"{reader.number(match[1])} and {said.replace('one ', 'a ')}" if match[1] else said


@_rule(r"(\d)['’′]\s?(\d\d?)(?:[\"”]|′′)")
def _height(match: re.Match[str], reader: EnglishReader) -> str:
    return f"{reader.counted(match[1], 'foot/feet')} {reader.counted(match[2], 'inch/inches')}"


@_rule(r"\d+(?:\.\d+){2,}")
def _version(match: re.Match[str], reader: EnglishReader) -> str:
    return " point ".join(map(reader.number, match[0].split(".")))


@_rule(r"(?:1[1-9]|20)\d\d(?![,.]?\d)")
def _year(match: re.Match[str], reader: EnglishReader) -> str:
    """Before 1500, only where the words around it say so."""
    before, after = match.string[max(0, match.start() - 12) : match.start()], match.end()
    dated = re.search(r"(?i)\b(in|since|by|from|until|of|year|ad)\s$|[-–(]$", before)
    if int(match[0]) >= 1500 or dated or match.string.startswith((" AD", " BC", "-", "–"), after):
        return reader.words(int(match[0]), "year")
    return reader.number(match[0])


@_rule(r"10\d\d(?<=(?:[Ii]n|of)\s....)(?![,.]?\d)")
def _early_year(match: re.Match[str], reader: EnglishReader) -> str:
    return reader.words(int(match[0]), "year")


@_rule(_NUMBER)
def _number(match: re.Match[str], reader: EnglishReader) -> str:
    return reader.number(match[0])


@_rule(rf"(?<![\w.])(?<![^IVX]-){roman.NUMERAL}(?!\w|-[^IVX]|['’](?!s\b)|\.\w)")
def _roman(match: re.Match[str], reader: EnglishReader) -> str | None:
    text, (start, end) = match.string, match.span()
    before, after = text[max(0, start - 60) : start], text[end : end + 20]
    if not (kind := roman.kind_of(before, match[0], after, reader.is_common)):
        return None
    return "the " * (kind == "ordinal") + reader.words(roman.value_of(match[0]), kind)


@_rule(rf"(?<![\w.])(?=[ivx]{{2}}){roman.NUMERAL.lower()}(?![\w'’])")
def _small_roman(match: re.Match[str], reader: EnglishReader) -> str:
    if roman.is_numbered_by(match.string[max(0, match.start() - 40) : match.start()]):
        return reader.words(roman.value_of(match[0].upper()))
    return _spelled(match[0])


@_rule(rf"({'|'.join(terms.DAYS)})\.(?:[-–](?=[A-Z]))?")
def _weekday(match: re.Match[str], reader: EnglishReader) -> str | None:
    is_a_word = match[1] in ("Sun", "Sat", "Wed") and _stop(match, closes=True)
    if is_a_word or match.string[: match.start()][-4:].lower() == "the ":
        return None
    return terms.DAYS[match[1]] + (_stop(match) if match[0].endswith(".") else " to")


@_rule(r"(?:St|Dr)\b\.?")
def _saint_or_street(match: re.Match[str], reader: EnglishReader) -> str:
    title, road = ("Saint", "Street") if match[0].startswith("St") else ("Doctor", "Drive")
    before = match.string[max(0, match.start() - 40) : match.start()]
    after_name = re.search(r"[\w,]\s[A-Z\d]\w*\s$", before)
    before_name = re.compile(r"\s+[A-Z]").match(match.string, match.end()) and not _stop(match)
    if re.search(r"\b\d+\s(?:[A-Z]\w*\s){1,3}$", before):  # An address.
        return road + _stop(match, closes=True)
    return (road if not before_name and (after_name or title == "Saint") else title) + _stop(match)


@_rule(rf"({'|'.join(terms.TITLES)})(?:\.|(?=\s[A-Z][a-z]|(?<!Gen)\s[A-Z]))")
def _title(match: re.Match[str], reader: EnglishReader) -> str:
    return terms.TITLES[match[1]]


@_rule(rf"({'|'.join(terms.BEFORE_FIGURES)})\.(?=\s?\d)")
def _label(match: re.Match[str], reader: EnglishReader) -> str | None:
    before = match.string[max(0, match.start() - 12) : match.start()]
    if match[1] == "no" and re.search(r"\b(is|was|say|says|said|voted|or|,) $", before):
        return None
    return terms.BEFORE_FIGURES[match[1]]


@_rule(rf"({'|'.join(map(re.escape, terms.ABBREVIATIONS))})(?!\w)\.?")
def _abbreviation(match: re.Match[str], reader: EnglishReader) -> str:
    return terms.ABBREVIATIONS[match[1]] + _stop(match, closes=match[1] == "etc")


@_rule(r"(?:[A-Za-z]\.){1,7}[A-Za-z]\b\.?|[A-HJ-Z]\.(?=\s[A-Z])")
def _initials(match: re.Match[str], reader: EnglishReader) -> str:
    before = match.string[max(0, match.start() - 12) : match.start()].lower().split()
    names_something = len(match[0]) == 2 and bool(NAMED_BY_A_LETTER.intersection(before[-1:]))
    return _spelled(match[0].replace(".", "")) + _stop(match, closes=names_something)


_rule.fixed(terms.SYMBOLS)
