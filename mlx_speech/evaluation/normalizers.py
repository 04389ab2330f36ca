"""Text as it is scored: by Whisper's normalisers, or as it stands."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

from mlx_speech.core.errors import OptionError
from mlx_speech.core.languages import language_code
from mlx_speech.evaluation.clips import Clip
from mlx_speech.text.scripts import has_unspaced, uses_spaces

CHOICES = ("whisper", "english", "basic", "none")

# The library's own additions, which would move figures away from published ones.
_NOT_WHISPERS = (r"\bkinda\b", r"\bsorta\b", r"\bdunno\b", r"\bcause\b")
_ENGLISH_WORD = re.compile(r"\b(?:the|and|of|you|that|with|this|it|have|are)\b", re.IGNORECASE)
_ACCENTED_WORD = re.compile(r"[À-ÖØ-öø-ɏḀ-ỿ]\w*")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\0-ͯḀ-ỿ]")


def normalizers_for(clips: Iterable[Clip], choice: str, language: str | None) -> dict[Clip, str]:
    """The name of each clip's normaliser. `language` is for those that state none."""
    if choice != "whisper":
        return dict.fromkeys(clips, choice)
    languages = {clip: _code(clip.language or language) for clip in clips}
    unknown = (clip.text or "" for clip, code in languages.items() if not code)
    latin = unicodedata.normalize("NFC", "\n".join(t for t in unknown if not _is_other_script(t)))
    seems_english = len(_ENGLISH_WORD.findall(latin)) >= len(_ACCENTED_WORD.findall(latin))

    def is_english(clip: Clip, code: str | None) -> bool:
        return code == "en" if code else seems_english and not _is_other_script(clip.text or "")

    return {c: "english" if is_english(c, code) else "basic" for c, code in languages.items()}


def is_unspaced(clip: Clip, language: str | None) -> bool:
    code, text = _code(clip.language or language), clip.text or ""
    return not uses_spaces(code) if code else has_unspaced(text) and _is_other_script(text)


def _is_other_script(text: str) -> bool:
    """Whether a tenth of it is letters that are not Latin."""
    return not text.isascii() and 10 * len(_OTHER_SCRIPT.findall(text)) > len(text)


@functools.lru_cache(1024)
def _code(language: str | None) -> str | None:
    with contextlib.suppress(OptionError):  # A corpus may have a language that no model here has.
        return language and language_code(language)
    return language


def normalized(text: str, normalizer: str) -> str:
    """Words with one space between them."""
    if normalizer == "none":
        return " ".join(unicodedata.normalize("NFC", text).split())
    if normalizer == "english":
        with contextlib.suppress(ValueError, AssertionError):  # On digits that make no number.
            return _english()(text.replace("’", "'")).strip()
    return _basic()(text).strip()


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
