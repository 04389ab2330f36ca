"""What dictation knows of a language, from its file in `languages/`."""

import functools
import re
import tomllib
from pathlib import Path

from mlx_speech.core.replacements import DIGIT_LANGUAGES
from mlx_speech.text.dictation.items import Mark

_FOLDER = Path(__file__).with_name("languages")


class Table:
    """An unknown language has no code, and nothing matches."""

    def __init__(self, code: str | None) -> None:
        self.code = code
        own, common = (
            tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8")) if code else {}
            for name in (code, "common")
        )
        self._words: dict[str, str] = {
            name: "|".join(
                " ".join(t.get("words", {}).get(name, "") for t in (common, own)).split()
            )
            for name in (*common.get("words", ()), *own.get("words", ()))
        }
        self._cues: dict[str, list[str]] = common.get("cues", {}) | own.get("cues", {})
        self._patterns: dict[str, re.Pattern[str]] = {}
        self.variants: dict[str, str] = own.get("variants", {})
        self.spaced: str = own.get("spaced", "")
        self.small_letter_zipf: float = own.get("small_letter_zipf", 5.45)
        self.commands = {
            tuple(phrase.split()): Mark(text, opens=kind == "opening")
            for kind in ("marks", "opening")
            for text, phrases in own.get(kind, {}).items()
            for phrase in phrases
        }
        self.openings = {words[:n] for words in self.commands for n in range(1, len(words))}

    def has(self, kind: str, word: str) -> bool:
        """Whether it is among the words of this kind."""
        return bool(self._pattern(f"<{kind}>").fullmatch(word))

    def shows(self, cue: str, context: str) -> bool:
        """context: from `Window.around`."""
        return any(self._pattern(each).search(context) for each in self._cues.get(cue, ()))

    def _pattern(self, source: str) -> re.Pattern[str]:
        def words(name: re.Match[str]) -> str:
            return rf"(?<!\S)(?:{self._words.get(name[1]) or '(?!)'})(?![\w'-])"

        if source not in self._patterns:
            self._patterns[source] = re.compile(re.sub(r"<(\w+)>", words, source))
        return self._patterns[source]


@functools.lru_cache(128)
def table_of(language: str | None) -> Table:
    return Table(language if language in DIGIT_LANGUAGES else None)
