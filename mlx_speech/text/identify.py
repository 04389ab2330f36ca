"""The language of a text."""

import functools
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from mlx_speech.core.languages import NAMES
from mlx_speech.core.wordlists import word_set
from mlx_speech.text.frequency import frequencies

_TELLING_CHARACTERS = 3000
# Words that are rare in the other languages of their script.
_COMMON = {
    "en": word_set(
        """the and you are this that with it what hello hi hey world thanks thank good morning my
        your how not from he she they please welcome yes his were been there their would should
        could which who where when why about said say one two three our its just here chapter did"""
    ),
    "da": word_set(
        """og ikke jeg til af hej tak hvad hvor dig mig sig noget meget hvordan godmorgen goddag
        godaften godnat farvel velkommen undskyld nej klokken kroner kr verden hedder dansk
        det er har med dag skal vil kan morgen aften jul kom ind lidt"""
    ),
    "sv": word_set(
        "och inte jag är tack hur vad till mycket hej dig mig sig det har med dag ska kan"
    ),
    "de": word_set("guten danke bitte nein und ich nicht ist sie wie hallo morgen"),
    "nl": word_set("goede morgen niet het een ik hallo bedankt kom"),
    "es": word_set("hola gracias buenos buenas adiós sí qué usted muy pero está señor cuesta soy"),
    "fr": word_set("bonjour bonsoir salut merci oui vous nous avec est très revoir suis coûte"),
    "it": word_set("ciao grazie buongiorno buonasera arrivederci prego sono che della è molto"),
    "pt": word_set("olá oi obrigado obrigada você não sim tchau bom boa muito tudo custa são"),
}
# How much likelier than another language each is to be given to a voice.
_USUAL = {"en": 20, "da": 4, "es": 3, "fr": 3, "it": 3, "pt": 3, "zh": 3, "hi": 3}
_A_COMMON_WORD, _ENGLISH_NATS, _COMMON_SHARE = 30, 3.0, 2e-5
_IN_LATIN_LETTERS = sorted(
    word_set("ca cs da de en es fi fr hr hu id is it lt lv nl no pl pt ro sk sl sv tl tr vi")
)
# How many times likelier than English a text in English letters must be.
_CLEAR, _CLEAR_ENOUGH_TO_REFUSE = {"da": 15, "es": 30, "fr": 30, "it": 30, "pt": 30}, 300


def language_odds(text: str) -> dict[str, float]:
    """Each language's probability, the likeliest first."""
    return dict(_identifier().rank(text))


def language_of(text: str) -> str:
    """The identifier is the last resort, since it takes a second to load."""
    words = dict.fromkeys(_words_of(text), 1.0)
    if not all(max(word) < "\u0250" for word in words):
        return next(iter(language_odds(text)))
    if is_plainly_english(text):
        return "en"
    shares = frequencies("en", "best")
    common = sum(shares.get(word, 0) > _COMMON_SHARE for word in words)
    return "en" if 3 * common > 2 * len(words) else language_by_words(words)


def language_by_words(
    weights: Mapping[str, float], among: Iterable[str] = _IN_LATIN_LETTERS
) -> str:
    """Their frequencies tell more of a few words than their letters do. They are in lower case."""

    def likelihood(code: str) -> float:
        shares = frequencies(code, "small")
        nats = sum(weight * math.log(shares.get(word, 1e-7)) for word, weight in weights.items())
        return nats + _ENGLISH_NATS * (code == "en")

    return max(among, key=likelihood)


@functools.cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)


def is_plainly_english(text: str) -> bool:
    """By common words alone, since the identifier takes a second to load."""
    words = _words_of(text)
    english, *others = (len(own & words) for own in _COMMON.values())
    return "".join(words).isascii() and english > 2 * max(others) + min(len(words) // 8, 6)


def _words_of(text: str) -> set[str]:
    return set(
        re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", text[:_TELLING_CHARACTERS]).lower())
    )


def language_to_speak(text: str) -> str:
    """A few words leave the identifier guessing, so common words and the usual languages count."""
    if not (words := _words_of(text)) or is_plainly_english(text):
        return "en"
    text = unicodedata.normalize("NFC", text[:_TELLING_CHARACTERS])
    # A name's accents say little about the text around it.
    letters = "".join(
        w for w in re.findall(r"[^\W\d_]+", text) if not w.istitle() or len(words) < 2
    )
    counts = {code: len(own & words) for code, own in _COMMON.items()}
    odds = language_odds(text.lower())
    odds["zh"] += odds.pop("yue", 0) + odds.pop("wuu", 0)
    odds["hi"] += odds.pop("sa", 0)

    counts["da"] += any(letter in letters for letter in "æø")

    def score(code: str) -> float:
        return odds[code] * _USUAL.get(code, 1) * _A_COMMON_WORD ** min(counts.get(code, 0), 3)

    def is_shown(code: str) -> bool:
        """English is full of other languages' names and terms, and its letters show nothing."""
        times_likelier = odds[code] / (odds["en"] or 1e-300)
        is_clear = times_likelier > _CLEAR.get(code, _CLEAR_ENOUGH_TO_REFUSE)
        return not letters.isascii() or code == "en" or counts.get(code, 0) > 0 or is_clear

    return max(filter(is_shown, sorted(odds.keys() & NAMES)), key=score)
