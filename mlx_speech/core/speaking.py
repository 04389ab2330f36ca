"""Speaking options: what callers may pass, and the checked form that a synthesizer gets."""

import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from mlx_speech.core.checks import check_range, check_sampling, given_options
from mlx_speech.core.errors import OptionError

MAX_CHARACTERS = 1_000_000

Voice = str | os.PathLike[str] | Iterable[float]


class SpeakOptions(TypedDict, total=False):
    """The keyword arguments of `speak` and `stream`. See docs/python.md."""

    voice: Voice | None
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
        return cls(**given)

    def __post_init__(self) -> None:
        check_range("speed", self.speed, 0.25, 4)
        check_range("temperature", self.temperature, 0, 10)
        check_sampling(self.top_k, self.top_p, self.seed)
        check_range("noise_scale", self.noise_scale, 0, 10)
        check_range("max_tokens", self.max_tokens, 1, 8192, whole=True)

    def changed(self) -> set[str]:
        """Names of the options, other than the voice and the seed, that were given."""
        return {name for name, value in vars(self).items() if value is not None} - {"voice", "seed"}


def check_text(text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise OptionError("The text is empty. Give some text to speak.")
    if "\0" in text:
        raise OptionError("The text holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    if len(text) > MAX_CHARACTERS:
        raise OptionError(f"The text has over {MAX_CHARACTERS:,} characters. Speak it in parts.")
