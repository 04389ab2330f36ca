"""Speaking options: what callers may pass, and the checked form that a synthesizer gets."""

import os
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from mlx_speech.core.checks import check_range, check_sampling, given_options
from mlx_speech.core.errors import OptionError
from mlx_speech.core.languages import language_code
from mlx_speech.core.replacements import Pairs, Replacements, parse_replacements

MAX_CHARACTERS = 1_000_000
FASTEST = 4
PAUSE_MARKUP = re.compile(r"\[pause(?:\s*:|\s+(?=\d))([^][\n]*)\]", re.I)
WORD_MARKUP = re.compile(r"\[([^][]{1,200})\]\((/[^()\n]{1,500}|[-+]?[\d.]{1,3}|https?:[^()\s]*)\)")
"""A word with its phonemes or its stress, or a link."""
_UNLIKE_AN_ADDRESS = re.compile(r"[^\0-\x7f]|'|[a-z][AIOQWY]")  # IPA, stress, misaki's diphthongs.
_SHARE = re.compile(r"\s*([^()]+?)\s*(?:\(\s*(\d{0,6}\.?\d{1,6})\s*\))?\s*")

Voice = str | os.PathLike[str] | Iterable[float]


class SpeakOptions(TypedDict, total=False):
    """The keyword arguments of `speak` and `stream`. See docs/speaking.md."""

    voice: Voice | None
    language: str | None
    pronounce: Replacements | None
    keep_times: bool
    speed: float
    temperature: float
    top_k: int
    top_p: float
    seed: int | None
    noise_scale: float
    max_tokens: int | None


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """How to say a text. None leaves a choice to the model."""

    voice: Voice | None = None
    seed: int
    language: str | None = None
    keep_times: bool = False
    pronounce: Pairs | None = None
    speed: float | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    noise_scale: float | None = None
    max_tokens: int | None = None

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> "Delivery":
        given = given_options(arguments, [option.name for option in fields(cls)])
        given.setdefault("seed", secrets.randbits(32))
        if given.get("speed") == 1:  # Every model can do that.
            del given["speed"]
        if "pronounce" in given:
            given["pronounce"] = parse_replacements(given["pronounce"], "pronounce") or None
        return cls(**given)

    def __post_init__(self) -> None:
        check_range("speed", self.speed, 0.25, FASTEST)
        if self.language is not None:
            language_code(str(self.language))
        check_range("temperature", self.temperature, 0, 10)
        check_sampling(self.top_k, self.top_p, self.seed)
        check_range("noise_scale", self.noise_scale, 0, 10)
        check_range("max_tokens", self.max_tokens, 1, 8192, whole=True)

    def changed(self) -> set[str]:
        """Names of the options, other than those that every model takes, that were given."""
        given = {name for name, value in vars(self).items() if value is not None}
        return given - {"voice", "seed", "language", "keep_times"}


def mixed_voices(voice: str) -> dict[str, float]:
    """Each name of `af_bella(2)+af_sky`, with its weight."""
    shares: dict[str, float] = {}
    for part in voice.split("+"):
        if not (found := _SHARE.fullmatch(part[:300])) or not float(found[2] or 1):
            raise OptionError(
                f"There is no voice {voice[:80]!r}. Write a mix as af_bella(2)+af_sky(1), with "
                "weights above 0."
            )
        shares[found[1]] = shares.get(found[1], 0) + float(found[2] or 1)
    return shares


def is_link(target: str) -> bool:
    """Of `WORD_MARKUP`. A site's folder is written as phonemes are, in other letters."""
    phonemes = re.fullmatch("/[^/]+/", target.strip()) and _UNLIKE_AN_ADDRESS.search(target)
    return not (phonemes or re.fullmatch(r"[-+]?([012]|0\.5)", target))


def without_markup(text: str) -> str:
    return WORD_MARKUP.sub(r"\1", PAUSE_MARKUP.sub(" ", text))


def check_text(text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise OptionError("The text is empty. Give some text to speak.")
    if "\0" in text:
        raise OptionError("The text holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    if len(text) > MAX_CHARACTERS:
        raise OptionError(f"The text has over {MAX_CHARACTERS:,} characters. Speak it in parts.")
