"""The file that is being edited. What something else has written there is never replaced."""

import hashlib
import itertools
import json
import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.files import as_bytes, check_writable, write_file, writing
from mlx_speech.core.formats import TextFormat
from mlx_speech.formats.reader import parse_transcript, read_file, read_transcript
from mlx_speech.formats.writers import format_transcript

logger = logging.getLogger(__name__)


class Place(NamedTuple):
    path: Path
    version: str


class Document:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self._encoding = path, encoding
        self._stem, self.identity = path.stem, _digest(bytes(path.resolve()))
        self._lock = threading.Lock()
        self._places: dict[str, Place] = {}
        """For each page that has saved: where, and what it left there."""
        self._format: TextFormat = "json"
        self.read()
        check_writable(path)

    def read(self) -> tuple[dict[str, Any], str]:
        """As JSON with all its keys, ours or not; and its version."""
        with self._lock:
            version = _version_of(self.path) if self.path.is_file() else ""
            text = read_file(self.path, self._encoding)
        transcript = parse_transcript(text, str(self.path))
        if text.lstrip().startswith("{"):
            return _with_other_keys(transcript.to_dict(), json.loads(text)), version
        styles = [transcript.style, *(each.style for each in transcript.segments)]
        if not all(styles[1:]):
            raise TranscriptError(
                f"{self.path} scrolls or highlights its words, which saving would undo. "
                "Render it as JSON, and edit that."
            )
        self._format = cast(TextFormat, next((each.format for each in styles if each), "srt"))
        return transcript.to_dict(), version

    def save(self, data: Mapping[str, Any], writer: str, version: str) -> Place:
        """writer: names the page. version: that which it read."""
        transcript = read_transcript(data)
        if self._format == "json":
            content = as_bytes(json.dumps(data, ensure_ascii=False) + "\n")
        else:
            content = as_bytes(format_transcript(transcript, self._format))
        written = _digest(content)
        with self._lock:
            path, expected = self._places.get(writer, (self.path, version))
            if path.exists() and _version_of(path) not in (expected, written):
                changed, path = path, self._free_name()
                self.path = path  # A page that is reloaded goes on with it.
                logger.warning("%s has changed on disk. Your version goes to %s.", changed, path)
            write_file(path, content)
            self._places[writer] = Place(path, written)
            return self._places[writer]

    def _free_name(self) -> Path:
        stems = (f"{self._stem}.edited-{number}" for number in itertools.count(1))
        return next(path for path in map(self.path.with_stem, stems) if not path.exists())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _version_of(path: Path) -> str:
    with writing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _with_other_keys(ours: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    merged = stored | ours
    for key in {"segments", "words"} & ours.keys():
        if len(ours[key]) == len(stored.get(key) or ()):
            merged[key] = list(map(_with_other_keys, ours[key], stored[key]))
    return merged
