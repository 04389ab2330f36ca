"""misaki's dictionary, on whose phonemes Kokoro was trained, and the endings that it leaves out."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from importlib import resources

from mlx_speech.models.kokoro.english.senses import Entry

Ending = Callable[[str], str]
_TAPS_AFTER = "AIOWYiuæɑəɛɪɹʊʌ"


@functools.cache
def _entries(name: str) -> dict[str, str | Entry]:
    return dict(json.loads((resources.files("misaki.data") / f"{name}.json").read_bytes()))


class Dictionary:
    def __init__(self, *, british: bool) -> None:
        self.british, accent = british, "gb" if british else "us"
        self._checked, self._unchecked = _entries(f"{accent}_gold"), _entries(f"{accent}_silver")
        if british:
            self._checked = self._checked | {"Z": "zˈɛd"}

    def checked(self, word: str) -> str | Entry | None:
        """Only among the entries that its makers have checked."""
        return self._checked.get(word)

    def is_common(self, word: str) -> bool:
        return self.checked(word.lower()) is not None

    def entry(self, word: str) -> str | Entry | None:
        spellings = [word, word.lower(), word.capitalize()] if word[1:] else [word.upper()]
        for entries in (self._checked, self._unchecked):
            if found := next(filter(None, map(entries.get, spellings)), None):
                return found
        return None

    def stems(self, word: str) -> Iterator[tuple[str, Ending]]:
        """What the word may be made of, the likeliest first."""
        yield word, str
        for pattern, stem, ending in (
            (r"(.{2,}[^s'])s", r"\1", self.plural),
            (r"(.+)'s|(.{2,}[^i])es", r"\1\2", self.plural),
            (r"(.{2,})ies", r"\1y", self.plural),
            (r"(.{2,}e)d", r"\1", self._past),
            (r"(.{2,}[^e])ed", r"\1", self._past),
            (r"(.{2,})ied", r"\1y", self._past),
            (r"(.+([^aeiou]))\2ed", r"\1", self._past),
            (r"(.{3,})ing", r"\1", self._continuous),
            (r"(.{2,})ing", r"\1e", self._continuous),
            (r"(.+([^aeiou]))\2ing", r"\1", self._continuous),
        ):
            if found := re.fullmatch(pattern, word):
                yield found.expand(stem), ending

    def plural(self, sound: str) -> str:
        if sound.endswith(tuple("szʃʒʧʤ")):
            return sound + ("ɪz" if self.british else "ᵻz")
        return sound + ("s" if sound.endswith(tuple("ptkfθ")) else "z")

    def _past(self, sound: str) -> str:
        if sound.endswith(("t", "d")):
            return self._tapped(sound) + ("ɪd" if self.british else "ᵻd")
        return sound + ("t" if sound.endswith(tuple("pkfθsʃʧ")) else "d")

    def _continuous(self, sound: str) -> str:
        linked = self.british and sound.endswith(("ə", "ɛː", "ɜː"))
        return self._tapped(sound) + "ɹ" * linked + "ɪŋ"

    def _tapped(self, sound: str) -> str:
        """An American t between vowels."""
        return sound if self.british else re.sub(f"(?<=[{_TAPS_AFTER}])t$", "ɾ", sound)
