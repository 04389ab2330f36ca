"""Known speakers as callers give them: a folder of recordings, or a mapping from names to audio."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from mlx_speech.core.errors import AudioError, OptionError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.core.formats import MEDIA_SUFFIXES

KnownSpeakers = StrPath | Mapping[str, Any]
_MOST_RECORDINGS, _LONGEST_NAME = 10_000, 100
_LABEL = re.compile(r"(SPEAKER|CHANNEL)_\d+_?")
_UNSAFE = re.compile(r"[/\\:]|^\.|%(?=[0-9A-Fa-f]{2})")


@dataclass(frozen=True)
class Reference:
    """One recording of a person."""

    name: str
    version: str
    """Changes whenever the recording does."""
    audio: Any = field(compare=False, repr=False)

    @property
    def title(self) -> str:
        return f"{self.name}'s recording" + f" {self.audio}" * isinstance(self.audio, Path)


def is_label(name: str) -> bool:
    """Whether it is what we call someone whose name is not known."""
    return bool(_LABEL.fullmatch(name))


def checked_name(text: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if len(name) > _LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise OptionError(
            f"The speaker's name {name[:30]!r} is not plain text of at most {_LONGEST_NAME} "
            "characters. Choose another."
        )
    return name


def folder_name(name: str) -> str:
    """With percent escapes for whatever would leave the folder, or hide in it."""
    return _UNSAFE.sub(lambda found: quote(found[0], "").replace(".", "%2E"), name)


def references(known: KnownSpeakers) -> tuple[Reference, ...]:
    found = []
    for given, audio in recordings(known):
        name = checked_name(given) if isinstance(given, str) else ""
        if not name or is_label(name):
            raise OptionError(f"{given!r:.40} cannot name a known speaker. Give their own name.")
        found.append(_reference(name, audio))
        if len(found) > _MOST_RECORDINGS:
            raise OptionError(f"known_speakers has over {_MOST_RECORDINGS} recordings. Keep fewer.")
    return tuple(found)


def recordings(known: KnownSpeakers) -> Iterator[tuple[str, Any]]:
    if isinstance(known, Mapping):
        for name, own in known.items():
            yield from ((name, each) for each in (own if isinstance(own, list) else [own]))
        return
    if not (isinstance(known, str | os.PathLike) and os.path.isdir(expanded(known))):  # noqa: PTH112
        raise OptionError(
            f"known_speakers is no folder: {known!s:.200}. Give one with a recording for each "
            "person, or a mapping from names to audio."
        )
    for entry in sorted(expanded(known).iterdir()):
        for file in sorted(entry.rglob("*")) if entry.is_dir() else [entry]:
            hidden = any(part[0] == "." for part in file.relative_to(entry.parent).parts)
            if not hidden and file.suffix.lower() in MEDIA_SUFFIXES and file.is_file():
                yield unquote(entry.stem if file is entry else entry.name), file


def _reference(name: str, audio: Any) -> Reference:
    try:
        if isinstance(audio, str | os.PathLike):
            status = (audio := expanded(audio)).stat()
            return Reference(
                name, f"{audio.resolve()} {status.st_size} {status.st_mtime_ns}", audio
            )
        audio = audio.read() if hasattr(audio, "read") else audio
        parts = audio if isinstance(audio, tuple) else [audio]
        content = (each.tobytes() if hasattr(each, "tobytes") else each for each in parts)
        digest = hashlib.sha256()
        for each in content:
            digest.update(str(each).encode() if isinstance(each, int | float) else each)
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is no audio"
        raise AudioError(f"Cannot read {name}'s recording: {cause}. Check it.") from error
    return Reference(name, digest.hexdigest(), audio)
