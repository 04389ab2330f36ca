"""Powers, operators, addresses and what one dials: the same rules in each language's words."""
# ruff: noqa: E501

import re
from typing import Protocol, TypeVar

from mlx_speech.text.reading.rules import Rules, formatted
from mlx_speech.text.reading.units import DIVISORS, UNITS, any_of

_LANGUAGES = ("en", "es", "fr", "it", "pt", "hi", "zh", "ja")
_BETWEEN = r"(?:(?<=[\d)]){0}(?=[\d(])|(?<=[\d)] ){0}(?= [\d(-])|(?<=\b\w ){0}(?= (?:\w\b|[\d(])))"
# Each sign's words, in the order of the languages.
_OPERATORS = {
    "≥|>=|⩾|≧": "is at least|es mayor o igual que|est supérieur ou égal à|è maggiore o uguale a|"
    "é maior ou igual a|कम से कम|大于等于|だいなりイコール",
    "≤|<=|⩽|≦": "is at most|es menor o igual que|est inférieur ou égal à|è minore o uguale a|"
    "é menor ou igual a|अधिक से अधिक|小于等于|しょうなりイコール",
    "≠|!==?(?= ?\\w)": "is not equal to|es distinto de|est différent de|è diverso da|é diferente de|"
    "बराबर नहीं|不等于|ノットイコール",
    "[≈≃≒]|(?<![\\d%])~(?= ?[$£€]?\\d)": "about|aproximadamente|environ|circa|aproximadamente|लगभग|约|およそ",
    r"→|⇒|[-=]>": "to|a|vers|a|para|से|到|から",
    r"<(?= ?[-−]?\d)|(?<=[\w)] )<(?= )": "less than|menor que|inférieur à|minore di|menor que|"
    "छोटा है|小于|しょうなり",
    r"(?<!^)>(?= ?[-−]?\d)|(?<=[\w)] )>(?= (?![A-Z][a-z]))": "more than|mayor que|supérieur à|maggiore di|"
    "maior que|बड़ा है|大于|だいなり",
    "(?<!=)={1,2}(?!=)": "equals|igual a|égale|uguale a|igual a|बराबर|等于|イコール",
    rf"[×⋅∗]|(?<=\d)(?<!\b0)x(?=\d)|(?<=\d )x(?= \d)|{_BETWEEN.format('[*·]')}": "times|por|fois|per|vezes|गुणा|乘|かける",
    r"[÷∕]|(?<=[\d)] )/(?= [\d(])": "divided by|entre|divisé par|diviso|dividido por|भाग|除以|わる",
    r"(?<=[\w)])−|−(?= )|(?<=[\w)] )-(?= [\w($£€]{1,9} ?[=+*<>])": "minus|menos|moins|meno|menos|घटा|减|ひく",
    r"±|\+/-": "plus or minus|más menos|plus ou moins|più o meno|mais ou menos|प्लस माइनस|正负|プラスマイナス",
    r"\+": "plus|más|plus|più|mais|प्लस|加|プラス",
    "√": "the square root of|raíz de|racine de|radice di|raiz de|वर्गमूल|根号|ルート",
    "∞": "infinity|infinito|l'infini|infinito|infinito|अनंत|无穷大|無限大",
    r"π(?![α-ω])": "pi|pi|pi|pi greco|pi|पाई|派|パイ",
    "‰": "per mille|por mil|pour mille|per mille|por mil|प्रति हज़ार|千分比|パーミル",
    "%": "percent|por ciento|pour cent|per cento|por cento|प्रतिशत|百分比|パーセント",
    "&": "and|y|et|e|e|और|和|アンド",
    "@": "at|arroba|arobase|chiocciola|arroba|ऐट|at|アット",
}
_DOT = "dot|punto|point|punto|ponto|डॉट|点|ドット"
_SLASH = "slash|barra|slash|barra|barra|स्लैश|斜杠|スラッシュ"
_UNDERSCORE = "underscore|guion bajo|tiret bas|trattino basso|underline|अंडरस्कोर|下划线|アンダーバー"
_PER = "per|por|par|per|por|प्रति|每|毎"
_OVER = "over|sobre|sur|su|sobre|बटा|比|スラッシュ"
_POWER = "to the {}|elevado a {}|puissance {}|elevato a {}|elevado a {}|की घात {}|的{}次方|の{}乗"
_NEGATIVE = "minus|menos|moins|meno|menos|माइनस|负|マイナス"
_TIMES = next(words for words in _OPERATORS.values() if words.startswith("times"))
_DIALLING = re.compile(
    r"(?i)(?:\b(?:call|dial|phone|telephone|tel|fax|text|ring|llam\w+|marque|teléfono|appel\w+|"
    r"compose[rz]|tél\w*|chiam\w+|telefono|lig(?:ue|ar?)|telefone)\b[.:]?|फ़ोन|कॉल|拨打|电话|電話)"
    r"(?: ?(?:us|me|on|at|number|is|al|el|es|le|au|il|para|o|नंबर|号码|是|番号|は|:))* ?$"
)
_CODE = re.compile(
    r"(?:(?i:\b(?:zip|(?:post|pass)?code|c[oó]digo|codice)(?: postal| postale)?)|\b(?:PIN|CAP|CEP|ID)|"
    r"邮编|郵便番号|(?<=\w), [A-Z]{2}(?= $))(?: ?(?:number|is|es|est|è|é|是|は|:))* ?$"
)
_AMOUNT = (
    rf"([$£€¥₹])?(\d+)((?:[.,:]\d+)*)(?: ?([$£€¥₹]|(?i:[ap]\.?m\b\.?)|(?:{any_of(UNITS)})(?!\w)))?"
)
_ADDRESS = re.compile(r"\w\.[a-z]{2}|://")


class Reading(Protocol):
    language: str

    def number(self, figures: str) -> str: ...
    def digits(self, figures: str) -> str: ...


Owner = TypeVar("Owner", bound=Reading)


def with_signs(rules: Rules[Owner]) -> Rules[Owner]:
    """They come before the language's own."""
    for pattern, words in _OPERATORS.items():
        rules(pattern)(lambda _, reader, words=words: _in(words, reader))  # type: ignore[misc]
    rules(r"[-–](?= ?[$£€¥₹]?\d)")(_range)
    rules(r"\d[\d]{0,5}(?:[ .-]?\(?\d{1,5}\)?){1,6}(?![.,]?\d)")(_dialled)
    rules(
        r"(?<=[\w)])(?P<sign>\^|(?<=\d)\*\*)\(?(?P<minus>[-−]?)\+?(?P<power>\d+(?:\.\d+)?|[a-z]\b)\)?"
    )(_power)
    rules(
        r"(?:(?<=\b\d)(?=e|E[-+])|(?<=\.\d)|(?<=\.\d\d)|(?<=\d)(?=.[-+]))(?P<sign>[eE])(?P<minus>[-−]?)\+?(?P<power>\d{1,3})\b"
    )(_power)
    rules(rf"/(\d+ ?)?({any_of(DIVISORS)})(?![A-Za-zÀ-ÿ'’\d]|\.\w)")(_per)
    rules(rf"({any_of(UNITS)})(?=/(?:{any_of(DIVISORS)})\b)|(μ[a-zA-Z]+)")(_bare_unit)
    rules(
        r"(?<=[A-Za-z\d]{2})\.(?=[a-z])|(?<![^\s(])\.(?=[a-z]{2}|[A-Z]{3})|(?<=www)\.|(?<=\w)\.(?=[a-z]{2})"
    )(lambda _, reader: _in(_DOT, reader))
    rules(r"(?<![:/])/(?=\w)|_(?=\w)")(_in_an_address)
    rules(r"(?<=[\d€$£])/(?=[^\W\d]{3})")(lambda _, reader: _in(_PER, reader))
    rules(r"(?<=\d)/(?=(\d+))")(_over)
    return rules


def _in(words: str, reader: Reading) -> str:
    return words.split("|")[_LANGUAGES.index(reader.language)]


def until(reader: Reading) -> str:
    return _in("to|a|à|a|a|से|到|から", reader)


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 60) : match.start()]


def _range(match: re.Match[str], reader: Reading) -> str | None:
    """Between two amounts of one kind, of which the first is no label's, as in "Step 1 - 3 eggs"."""
    before = _before(match)
    low = re.search(rf"(?<![\w.,:-]){_AMOUNT}( ?)$", before)
    high = low and re.compile(low[5] + _AMOUNT).match(match.string, match.end())
    if not (low and high):
        return None
    own, other = (
        (m[1], ":" in m[3], re.sub("[ap.]", "", (m[4] or "").lower())) for m in (low, high)
    )
    is_labelled = re.search(r"[A-Z]\w* $", before[: low.start()])
    rises = low[5] and not is_labelled and (len(low[2]), low[2]) < (len(high[2]), high[2])
    is_a_range = own == other if any(own) else rises and len(high[2]) <= len(low[2]) + 1
    return until(reader) if is_a_range else None


def _dialled(match: re.Match[str], reader: Reading) -> str | None:
    groups = re.findall(r"\d+", match[0])
    size, rest = sum(map(len, groups)), match.string[match.end() : match.end() + 20]
    # "Call 300 people" is an amount, and the French say their numbers in pairs.
    counts = size < 7 and match[0].endswith("0") and re.match(r" [a-zà-ÿ]{4}", rest)
    counts = counts or re.match(r"(19|20)\d\d (an?|the|was)\b", match[0] + rest)
    asked = (
        size >= 3
        and not counts
        and (_DIALLING.search(_before(match)) or re.match("番|पर| पर कॉल", rest))
    )
    is_a_year = re.fullmatch(r"(19|20)\d\d", match[0])
    asked = asked or (size >= 4 and not (counts or is_a_year) and _CODE.search(_before(match)))
    plain = size >= 9 and groups[1:] and (match[0][0] == "0" or _before(match).endswith("+"))
    plain = plain or bool(re.fullmatch(r"\d{5}-(?!\d000)\d{3,4}", match[0]))
    is_a_time = "." in match[0] and size < 9
    if is_a_time or (reader.language == "fr" and max(map(len, groups)) <= 3):
        return None
    return ", ".join(map(reader.digits, groups)) if asked or plain else None


def _power(match: re.Match[str], reader: Reading) -> str:
    power, minus = match["power"], f"{_in(_NEGATIVE, reader)} " * bool(match["minus"])
    said = reader.number(power.lstrip("0") or "0") if power[0].isdecimal() else power
    if match["sign"] == "^" and re.search(r"[^\W\d]{3}[.,]?$", _before(match)):
        return minus + said  # A footnote's.
    if reader.language == "en" and power.isdecimal() and len(power) < 10 and int(power):
        if match["sign"] not in "eE" and not minus and power in ("2", "3"):
            return "squared" if power == "2" else "cubed"
        said = formatted(int(power), "spellout,%spellout-ordinal", "en")
    tens = f"{_in(_TIMES, reader)} {reader.number('10')} " * (match["sign"] in "eE")
    return tens + _in(_POWER, reader).format(minus + said)


def _unit_name(unit: str, reader: Reading, count: int) -> str:
    named = formatted(count, f"number,::unit/{unit} unit-width-full-name", reader.language)
    return re.sub(r"\s*\d\s*", "", named)


def _per(match: re.Match[str], reader: Reading) -> str | None:
    if not re.search(rf"(?:\d ?[^\s\d.]{{0,9}}|(?<![A-Za-z])(?:{any_of(UNITS)}))$", _before(match)):
        return None
    if match[1] and _before(match)[-1].isdecimal():
        return None
    if (reader.language, match[2]) == ("en", "s^2"):
        return "per second squared"
    count = reader.number(match[1].strip()) if match[1] else ""
    name = _unit_name(DIVISORS[match[2]], reader, 7 if count else 1)
    return " ".join(filter(None, [_in(_PER, reader), count, name]))


def _over(match: re.Match[str], reader: Reading) -> str | None:
    if re.search(r"\b(24/7|9/11|(\d\d)/\2)$", _before(match) + "/" + match[1]):
        return None
    is_a_score = reader.language == "en" and match[1] in ("5", "10", "100")
    return "out of" if is_a_score else _in(_OVER, reader)


def _bare_unit(match: re.Match[str], reader: Reading) -> str | None:
    return _unit_name(UNITS[match[0]], reader, 7) if match[0] in UNITS else None


def _in_an_address(match: re.Match[str], reader: Reading) -> str | None:
    after = match.string[match.start() : match.start() + 60].split()[0]
    is_one = _ADDRESS.search(_before(match).rpartition(" ")[2] + after)
    return _in(_SLASH if match[0] == "/" else _UNDERSCORE, reader) if is_one else None
