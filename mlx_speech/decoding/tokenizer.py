"""A recogniser's tokens, the same for every family."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.core.errors import OptionError
from mlx_speech.core.languages import NAMES, language_code
from mlx_speech.decoding.timestamps import TimestampRules


class Tokenizer:
    """Get one from `Transcriber.tokenizer`."""

    def __init__(
        self,
        size: int,
        encode: Callable[[str], list[int]],
        piece: Callable[[int], bytes],
        stops: Sequence[int],
        start: Callable[[str | None], list[int]],
        languages: Sequence[str],
        before_audio: Sequence[int] = (),
        timestamps: TimestampRules | None = None,
    ) -> None:
        self.size, self.stops = size, tuple(stops)
        self.before_audio = tuple(before_audio)
        """A speech LLM's tokens before the clip's features."""
        self._encode, self._start, self._languages = encode, start, languages
        self._piece, self._timestamps = functools.cache(piece), timestamps

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.size} tokens>"

    def encode(self, text: str) -> list[int]:
        """Text stays text: it never becomes a control token."""
        if not isinstance(text, str):
            raise OptionError(f"encode takes text, not {text!r:.60}.")
        return self._encode(text)

    def decode(self, tokens: Iterable[int] | mx.array) -> str:
        """Without the control tokens and timestamps."""
        return b"".join(map(self._piece, self._checked(tokens))).decode(errors="replace")

    def start(self, language: str | None = None) -> list[int]:
        """The tokens that come before the text. For a speech LLM, they follow the features."""
        code = language and language_code(language)
        if code and code not in self._languages:
            raise OptionError(f"The model does not know {NAMES[code].title()}. Use another.")
        return self._start(code)

    def _checked(self, tokens: Any) -> list[int]:
        try:
            ids = np.array(tokens if hasattr(tokens, "shape") else list(tokens))
        except (TypeError, ValueError, RuntimeError):
            ids = np.array(None)
        whole = ids.ndim == 1 and (ids.dtype.kind in "iu" or not ids.size)
        if not (whole and ((ids >= 0) & (ids < self.size)).all()):
            raise OptionError(f"Tokens must be a list of ids from 0 to {self.size - 1}.")
        return list(ids.tolist())
