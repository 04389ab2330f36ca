"""Text as it is scored: by Whisper's normalisers, or as it stands."""

import contextlib
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

from mlx_speech.core.languages import code_of
from mlx_speech.evaluation.clips import Clip
from mlx_speech.text.identify import is_plainly_english, language_by_words
from mlx_speech.text.scripts import has_unspaced, uses_spaces

CHOICES = ("whisper", "english", "basic", "none")

# The library's own additions, which would move figures away from published ones.
_NOT_WHISPERS = (r"\bkinda\b", r"\bsorta\b", r"\bdunno\b", r"\bcause\b")
_APOSTROPHES = re.compile("[’ʼ]|(?<=\\w)[‘´`′＇](?=\\w)")
# What writers may put in or leave out: Arabic and Hebrew points, the tatweel, marks of Cyrillic
# stress, and invisible signs. The dot is that which a lower-cased İ is left with.
_OPTIONAL = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0652\u0670\u06d6-\u06ed"
    "\xad\u061c\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]|(?<=[а-яіїє])\u0301|(?<=i)\u0307"
)
_SAME_LETTERS = {
    "tr": str.maketrans("Iİ", "ıi"),
    "az": str.maketrans("Iİ", "ıi"),
    "ro": str.maketrans("şţŞŢ", "șțȘȚ"),
    "ru": str.maketrans("ёЁ", "еЕ"),
}
_TELLING_CLIPS, _TELLING_CHARACTERS, _LEAST_SHARE = 300, 2000, 0.03
_OTHER_SCRIPT = re.compile(r"[^\W\d_\0-ͯḀ-ỿ]")


def languages_of(clips: Iterable[Clip], language: str | None) -> dict[Clip, str | None]:
    """`language` is for those that state none. Without it, Latin text tells its own."""
    languages = {clip: code_of(clip.language or language) for clip in clips}
    unknown = [c for c, code in languages.items() if not (code or _is_other_script(c.text or ""))]

    def words(text: str | None) -> Counter[str]:
        folded = normalized((text or "")[:_TELLING_CHARACTERS], "basic")
        return Counter(folded.split())

    # A short text alone says little, so it has only the languages that the whole set shows.
    shares: Counter[str] = Counter()
    for clip in unknown[:: len(unknown) // _TELLING_CLIPS + 1]:
        own = words(clip.text)
        shares["en" if is_plainly_english(clip.text or "") else language_by_words(own)] += (
            own.total()
        )
    among = [code for code, size in shares.items() if size >= _LEAST_SHARE * shares.total()] or [
        "en"
    ]
    return languages | {
        clip: language_by_words(words(clip.text), among) if among[1:] else among[0]
        for clip in unknown
    }


def normalizer_for(choice: str, language: str | None) -> str:
    return choice if choice != "whisper" else "english" if language == "en" else "basic"


def is_unspaced(clip: Clip, language: str | None) -> bool:
    code, text = code_of(clip.language or language), clip.text or ""
    return not uses_spaces(code) if code else has_unspaced(text) and _is_other_script(text)


def _is_other_script(text: str) -> bool:
    """Whether a tenth of it is letters that are not Latin."""
    return not text.isascii() and 10 * len(_OTHER_SCRIPT.findall(text)) > len(text)


def normalized(text: str, normalizer: str, language: str | None = None) -> str:
    """Words with one space between them."""
    if normalizer == "none":
        return " ".join(unicodedata.normalize("NFC", text).split())
    text = text if text.isascii() and "`" not in text else _APOSTROPHES.sub("'", text)
    if normalizer == "english":
        with contextlib.suppress(ValueError, AssertionError):  # On digits that make no number.
            return _english()(text).strip()
    text = unicodedata.normalize("NFKC", text).translate(_SAME_LETTERS.get(language or "", {}))
    return _basic()(_OPTIONAL.sub("", text.lower())).strip()


@functools.cache
def _basic() -> Callable[[str], str]:
    from whisper_normalizer.basic import BasicTextNormalizer

    return BasicTextNormalizer(preserve_marks=True)


@functools.cache
def _english() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    whole, brief = EnglishTextNormalizer(), EnglishTextNormalizer()
    whole.replacers = {k: v for k, v in whole.replacers.items() if k not in _NOT_WHISPERS}
    # Its fifty replacements take half of the time, and most texts need none of them.
    brief.replacers = {}
    words = "|".join(pattern[2:-2] for pattern in whole.replacers if "'" not in pattern)
    needs_them = re.compile(rf"['<\[(]|\b(?:{words})\b")
    return lambda text: (whole if needs_them.search(text.lower()) else brief)(text)
