"""Language codes and names."""

import functools

from mlx_speech.core.errors import OptionError

# In the order of Whisper's language tokens.
_TABLE = """
    en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese
    pt:portuguese tr:turkish pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian
    id:indonesian hi:hindi fi:finnish vi:vietnamese he:hebrew uk:ukrainian el:greek ms:malay
    cs:czech ro:romanian da:danish hu:hungarian ta:tamil no:norwegian th:thai ur:urdu
    hr:croatian bg:bulgarian lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak
    te:telugu fa:persian lv:latvian bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada
    et:estonian mk:macedonian br:breton eu:basque is:icelandic hy:armenian ne:nepali
    mn:mongolian bs:bosnian kk:kazakh sq:albanian sw:swahili gl:galician mr:marathi pa:punjabi
    si:sinhala km:khmer sn:shona yo:yoruba so:somali af:afrikaans oc:occitan ka:georgian
    be:belarusian tg:tajik sd:sindhi gu:gujarati am:amharic yi:yiddish lo:lao uz:uzbek
    fo:faroese ht:haitian_creole ps:pashto tk:turkmen nn:nynorsk mt:maltese sa:sanskrit
    lb:luxembourgish my:myanmar bo:tibetan tl:tagalog mg:malagasy as:assamese tt:tatar
    haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese su:sundanese yue:cantonese
"""
NAMES = {
    code: name.replace("_", " ") for code, name in (entry.split(":") for entry in _TABLE.split())
}
_CODES = {name: code for code, name in NAMES.items()} | {
    "burmese": "my", "castilian": "es", "fil": "tl", "filipino": "tl", "flemish": "nl", "jv": "jw",
    "mandarin": "zh", "nb": "no",
}  # fmt: skip


# ICU knows neither ISO 639-2's bibliographic codes, which Matroska writes, nor those of a
# macrolanguage's standard form, which corpora use.
_CODES |= {
    "alb": "sq", "arm": "hy", "baq": "eu", "bur": "my", "chi": "zh", "cze": "cs", "dut": "nl",
    "fre": "fr", "geo": "ka", "ger": "de", "gre": "el", "ice": "is", "mac": "mk", "mao": "mi",
    "may": "ms", "per": "fa", "rum": "ro", "slo": "sk", "tib": "bo", "wel": "cy",
    "als": "sq", "arb": "ar", "azj": "az", "cmn": "zh", "ekk": "et", "khk": "mn", "lvs": "lv",
    "npi": "ne", "pes": "fa", "swh": "sw", "uzn": "uz", "zsm": "ms",
}  # fmt: skip


@functools.lru_cache(256)
def code_of(language: str | None) -> str | None:
    """Ours for `en`, `eng`, `en-GB` or `English`. One that we lack keeps its own."""
    name = (language or "").strip().lower().replace("_", "-").partition("-")[0]
    if len(name) == 3 and name.isascii() and name.isalpha() and name not in _CODES:
        from icu4py.locale import Locale

        name = Locale(name).language or name
    return _CODES.get(name, name) or None


def language_code(language: str) -> str:
    code = code_of(language)
    if not code or code not in NAMES:
        raise OptionError(
            f"Unknown language {language!r}. Give a code or English name, such as en, de or "
            "Japanese, or leave it out to detect it."
        )
    return code


def chinese_script(language: str) -> str | None:
    """Hans or Hant, if the language is Chinese and names a script or a region."""
    _, *tags = language.strip().lower().replace("_", "-").split("-")
    if language_code(language) != "zh" or not tags:
        return None
    return "Hant" if tags[0] in ("hant", "tw", "hk", "mo") else "Hans"
