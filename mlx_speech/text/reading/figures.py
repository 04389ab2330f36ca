"""Numbers, money, dates, times and measures, as each language other than English reads them."""

import datetime
import functools
import re
from collections.abc import Iterator

from mlx_speech.text.reading import counters
from mlx_speech.text.reading.customs import CURRENCY_SIGNS, CUSTOMS, FRACTIONS
from mlx_speech.text.reading.english.roman import NUMERAL, value_of
from mlx_speech.text.reading.rules import Rules, formatted
from mlx_speech.text.reading.signs import until, with_signs
from mlx_speech.text.reading.units import UNITS, any_of
from mlx_speech.text.scripts import uses_spaces

_NUMBER = r"(?:[1-9]\d{0,2}(?:(?:,\d\d)*[., ]\d{3}){1,5}(?!\d)|\d+)(?:[.,]\d+)?"
_SIGN = "|".join(map(re.escape, CURRENCY_SIGNS))
_UNIT = any_of(UNITS)
_SCALE = r"[mb]il(?:[lih]\w+|a)?\b|(?:k|Md?|ml[nd]|[mb]i)(?![a-zà-ÿ])|लाख|करोड़|हज़ार|[万亿億]"
_NO_LETTER = r"(?![A-Za-zÀ-ÿ'’])"
_LONGEST_NUMBER = 15  # Digits. More are a code, read one by one.
_PAIRED = "个位只本天次条张件名种岁块元点周年台辆杯家分秒小万亿千百"  # Two of these are 两.
_NOT_NOUNS = re.compile(
    r"\w{1,2}|del|con|por|para|per|pour|que|che|com|sur|dans|est|era|hasta|fra|tra"
)
_NOT_AFTER_DEGREES = re.compile(r" (?!(?:de|di|e|y|et|bajo|sotto)\b)\w")


class Figures:
    def __init__(self, language: str) -> None:
        self.language, self.customs = language, CUSTOMS[language]
        self.space = " " * uses_spaces(language)
        self._words: Rules[Figures] = Rules()
        self._words.fixed(self.customs.words)

    def replacements(self, text: str) -> Iterator[tuple[int, int, str]]:
        found = [*_rule.replacements(text, self), *self._words.replacements(text, self)]
        done = 0
        for start, stop, words in sorted(found, key=lambda each: each[0]):
            if start >= done:
                yield start, (done := stop), words

    def icu(self, pattern: str, value: int | datetime.date) -> str:
        return formatted(value, pattern, self.language)

    def words(self, number: int, kind: str = "numbering") -> str:
        said = self.icu(f"spellout,%spellout-{kind}", number)
        if self.language == "it":  # ICU cuts these short before any noun.
            said = re.sub(r"(?<=\w)un$", "uno", said)
        return said.replace("〇", "ゼロ" if self.language == "ja" else "零")

    def digits(self, figures: str) -> str:
        return self.space.join(self.words(int(each)) for each in figures if each.isdecimal())

    def parts(self, figures: str) -> tuple[str, str]:
        """Before and after the decimal mark. The other mark is one too, unless it groups."""
        whole, mark, rest = re.fullmatch(r"(.*?)(?:([.,])(\d+))?", figures).groups("")  # type: ignore[union-attr]
        groups = len(rest) == 3 and whole[0] != "0" and len(re.split("[., ]", whole)[0]) <= 3
        if groups and (mark != self.customs.decimal_mark or mark in whole):
            whole, rest = whole + rest, ""
        return re.sub(r"\D", "", whole), rest

    def number(self, figures: str, gender: str = "") -> str:
        whole, decimals = self.parts(figures)
        if len(whole) > _LONGEST_NUMBER or (whole[1:] and not int(whole[0])):
            said = self.digits(whole)
        else:
            said = self.words(
                int(whole), f"cardinal-{gender}" if gender and not decimals else "numbering"
            )
        if not decimals:
            return said
        as_a_number = self.customs.decimal_mark == "," and len(decimals) <= 2
        after = self.number(decimals) if as_a_number else self.digits(decimals)
        return self.space.join([said, self.customs.point, after])

    def counted(self, figures: str, name: str, scale: str = "") -> str:
        one, _, many = name.lstrip("*").partition("/")
        said = self.number(figures, "feminine" if name[:1] == "*" and not scale else "masculine")
        said = "两" if said == "二" and self.language == "zh" else said
        said = self.space.join(filter(None, [said, scale]))
        noun = one if self.parts(figures) == ("1", "") and not scale else many or one
        of = (
            self.customs.of
            if self.customs.millions and re.search(self.customs.millions, said)
            else ""
        )
        if self.language == "ja" and (altered := counters.counted(said, noun)):
            return altered
        of = "d'" if of and self.language == "fr" and noun.startswith("e") else of
        return f"{said}{self.space}{of}{noun}".strip()

    def year(self, figures: str) -> str:
        year = int(figures)
        if self.language == "hi" and 1100 <= year < 2000:
            return f"{self.words(year // 100)} सौ {self.words(year % 100) if year % 100 else ''}"
        return self.digits(figures) if self.language == "zh" else self.words(year)

    def day(self, day: int) -> str:
        return (self.customs.first_day if day == 1 else "") or self.words(day)

    def month(self, month: int) -> str:
        if not self.space:
            return (
                self.counted(str(month), "月")
                if self.language == "ja"
                else f"{self.words(month)}月"
            )
        return self.icu("date,::MMMM", datetime.date(2000, month, 15))

    @functools.cached_property
    def before_a_month(self) -> re.Pattern[str]:
        return re.compile(rf" (?:de )?(?:{'|'.join(map(self.month, range(1, 13)))})(?!\w)", re.I)


_rule: Rules[Figures] = with_signs(Rules())


@_rule(r"(?P<year>[12]\d{3})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)")
@_rule(r"(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2(?P<year>[12]\d{3}|(?<=/)\d\d)(?![-./]?\d)")
def _date(match: re.Match[str], reader: Figures) -> str | None:
    day, month = int(match["day"]), int(match["month"])
    if not (1 <= day <= 31 and 1 <= month <= 12):
        return None
    said = {
        "day": reader.day(day),
        "month": reader.month(month),
        "year": reader.year(match["year"]),
    }
    return reader.customs.date.format_map(said)


@_rule(
    r"(?P<hour>[01]?\d|2[0-4])(?::| ?h ?)(?P<minute>[0-5]\d)(?!\d|:\d)(?: ?(?:h|horas|बजे)(?!\w))?"
)
@_rule(r"(?:(?<=[Aa]lle )|(?<=[Oo]re ))(?P<hour>[01]?\d|2[0-4])\.(?P<minute>[0-5]\d)(?!\d)")
def _time(match: re.Match[str], reader: Figures) -> str:
    hour, minute = (
        reader.counted(str(int(match["hour"])), reader.customs.hour),
        int(match["minute"]),
    )
    if not minute:
        return reader.customs.whole_hour.format(hour)
    if reader.language == "ja":
        return hour + reader.counted(str(minute), "分")
    return reader.customs.time.format(hour, reader.words(minute))


@_rule(
    r"\+\d{1,3}(?:[ .-]?\d{1,4}){3,6}(?!\d)|"
    r"0\d{1,3}(?:[ .-]\d{2,4}){2,4}(?!\d)|\d{3}-\d{3,4}-\d{3,4}|"
    r"\d{6,}[1-9]\d\d+"
)
def _telephone(match: re.Match[str], reader: Figures) -> str:
    groups = re.findall(r"\d+", match[0])
    in_pairs = reader.language == "fr"
    return ", ".join(
        reader.number(g) if in_pairs and len(g) < 3 else reader.digits(g) for g in groups
    )


@_rule(rf"(?P<amount>{_NUMBER})(?: ?(?P<scale>{_SCALE})(?: d[ei])?)? ?(?P<sign>{_SIGN})(?! ?\d)")
@_rule(rf"(?P<sign>{_SIGN}|Rs\.?|रु\.?) ?(?P<amount>{_NUMBER})(?: ?(?P<scale>{_SCALE}))?")
@_rule(
    rf"(?P<sign>{_SIGN}) ?(?P<low>{_NUMBER})[-–](?P=sign)?(?P<amount>{_NUMBER})"
    rf"(?: ?(?P<scale>{_SCALE}))?"
)
def _money(match: re.Match[str], reader: Figures) -> str:
    low = match.groupdict().get("low")
    return reader.space.join(
        [*([reader.number(low), until(reader)] if low else []), _sum(match, reader)]
    )


def _sum(match: re.Match[str], reader: Figures) -> str:
    customs, sign = reader.customs, match["sign"] if match["sign"] in CURRENCY_SIGNS else "₹"
    name = customs.currencies.split(",")[CURRENCY_SIGNS.index(sign)]
    # No price has three decimals, so either mark groups its thousands.
    amount = re.sub(r"^([1-9]\d{0,2})[.,](\d{3})$", r"\1\2", match["amount"])
    whole, cents = reader.parts(amount)
    one, _, many = customs.scales.get(match["scale"], match["scale"] or "").partition("/")
    if match["scale"] or not 1 <= len(cents) <= 2 or not reader.space:
        return reader.counted(amount, name, one if amount == "1" else many or one)
    said, cents = reader.counted(whole, name), cents.ljust(2, "0").lstrip("0")
    small = "" if reader.language == "hi" and sign != "₹" else customs.cent
    return customs.with_cents.format(said, reader.counted(cents, small)) if cents else said


@_rule(rf"({_NUMBER}) ?({_UNIT})(?:(?<=%)|{_NO_LETTER}(?!\d))")
def _measure(match: re.Match[str], reader: Figures) -> str | None:
    unit, is_one = UNITS[match[2]], reader.parts(match[1]) == ("1", "")
    before_a_noun = _NOT_AFTER_DEGREES.match(match.string, match.end())
    is_a_day = reader.before_a_month.match(match.string, match.end())
    if unit == "degree" and reader.customs.first_day and (before_a_noun or is_a_day):
        return None  # An ordinal's ring.
    if unit == "percent" and reader.language == "zh":
        return f"百分之{reader.number(match[1])}"
    pattern = reader.icu(f"number,::unit/{unit} unit-width-full-name", 1 if is_one else 7)
    gender = "feminine" if re.search(r"\b(h?ora|ore|heure|minute\b)", pattern[:8]) else "masculine"
    said = reader.number(match[1], "" if unit == "percent" else gender)
    return re.sub(r"\s", reader.space, re.sub("[17]", said, pattern))


@_rule(
    r"(\d{1,4})(?:\.?(°|ª)|\.?(ers?|ème|e|[rdtmvn]?o)\b|(ère|re|[rdtmvn]?a)\b|वाँ|वां|वें|वीं|ला|रा|था)"
)
def _ordinal(match: re.Match[str], reader: Figures) -> str | None:
    if not reader.space:
        return None
    if match[2] == "°" and reader.before_a_month.match(match.string, match.end()):
        return reader.day(int(match[1]))
    feminine = match[2] == "ª" or match[4] or match[0].endswith("वीं")
    said = reader.words(int(match[1]), f"ordinal-{'feminine' if feminine else 'masculine'}")
    return re.sub("(?<=primer|tercer)o$", "", said) if match[3] == "er" else said


@_rule(rf"(?=[IVX]{{2}}|[IVX](?:e|er|ème)\b)({NUMERAL})(e|er|ème)?\b")
def _roman(match: re.Match[str], reader: Figures) -> str | None:
    value, language = value_of(match[1]), reader.language
    if not reader.customs.first_day or (match[2] and language != "fr"):
        return None
    after_a_name = re.search(
        r"[A-ZÀ-Ý]\w+ $", match.string[max(0, match.start() - 30) : match.start()]
    )
    is_ordinal = match[2] or language == "it" or (language != "fr" and value <= 10 and after_a_name)
    is_a_queen = after_a_name and re.search(r"(a|Isabel|Eli[sz]abeth) $", after_a_name[0])
    gender = "feminine" if is_a_queen else "masculine"
    return reader.words(value, f"ordinal-{gender}" if is_ordinal else "numbering")


@_rule(r"(?<![\d/])([1-9]\d?)/([1-9]\d?)(?![\d/])")
def _fraction(match: re.Match[str], reader: Figures) -> str:
    if match[0] in FRACTIONS and reader.customs.fractions:
        return reader.customs.fractions.split(",")[FRACTIONS.index(match[0])]
    return reader.customs.fraction.format(*map(reader.number, match.groups()))


@_rule(r"([1-9]\d{0,7})(?![.,]\d)([^\W\d])")
def _japanese_counter(match: re.Match[str], reader: Figures) -> str | None:
    return counters.counted(reader.number(match[1]), match[2]) if reader.language == "ja" else None


@_rule(r"(?:(?<=[\d%])[-–~〜](?=\d))")
def _range(match: re.Match[str], reader: Figures) -> str:
    return until(reader)


@_rule(r"(?<![A-Za-z\d)])[-−](?=\d)")
def _minus(match: re.Match[str], reader: Figures) -> str:
    return reader.customs.minus


@_rule(_NUMBER)
def _number(match: re.Match[str], reader: Figures) -> str:
    figures, rest = match[0], match.string[match.end() : match.end() + 40]
    if re.fullmatch(r"[12]\d{3}", figures) and (reader.language == "hi" or rest[:1] == "年"):
        return reader.year(figures)
    if figures == "1" and reader.before_a_month.match(rest):
        return reader.day(1)
    if figures == "2" and reader.language == "zh" and rest[:1] in set(_PAIRED):
        return "二" if match.string[: match.start()].endswith("第") else "两"
    noun = re.match(r" ([a-zà-ÿ]+)", rest)
    if not noun or _NOT_NOUNS.fullmatch(noun[1]) or reader.before_a_month.match(rest):
        return reader.number(figures)
    return reader.number(
        figures, "feminine" if re.fullmatch(reader.customs.feminine, noun[1]) else "masculine"
    )
