"""The file that is being edited. What another tab or program has written there is merged in."""

import contextlib
import fcntl
import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from mlx_speech.core.errors import OptionError, TranscriptError
from mlx_speech.core.files import as_bytes, check_writable, text_of, write_file, writing
from mlx_speech.core.formats import TextFormat
from mlx_speech.core.results import Transcript
from mlx_speech.core.state import is_as_written
from mlx_speech.editor import habits
from mlx_speech.editor.merging import merged
from mlx_speech.formats.captions import with_labels_as_speakers
from mlx_speech.formats.reader import parse_transcript, read_file, read_transcript
from mlx_speech.formats.writers import format_transcript


class Document:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.encoding = path, encoding
        text = read_file(path, encoding)
        transcript = self._parsed(text)
        styles = [transcript.style, *(each.style for each in transcript.segments)]
        own = "json" if _is_json(text) else next((each.format for each in styles if each), "srt")
        self._format, self.recording = cast(TextFormat, own), transcript.recording
        self.has_cues = own != "json" or any(each.cue for each in transcript.segments)
        check_writable(path)

    def version(self) -> str:
        return _digest(self._stored() or b"")

    def read(self) -> tuple[dict[str, Any], str]:
        """As JSON with all its keys, ours or not; and its version."""
        if (stored := self._stored()) is None:
            raise TranscriptError(f"{self.path} is gone. Put it back, or type to save it anew.")
        return self._as_data(self._text(stored)), _digest(stored)

    def save(self, ours: Mapping[str, Any], base: Mapping[str, Any] | str) -> str | None:
        """base: what was changed into `ours`, or the file's version if it was that.

        Returns the new version, or "" after a merge, or None if the version is not the file's.
        """
        text = self._written(ours)
        with self._locked():
            stored = self._stored()
            if isinstance(base, str) and stored is not None and base != _digest(stored):
                return None
            if merges := stored is not None and not isinstance(base, str):
                # Each as it would be read back, since a subtitle holds less than the page does.
                texts = self._written(cast(dict, base)), text, self._text(stored or b"")
                old, new, theirs = map(self._as_data, texts)
                merges = old != theirs
                text = self._written(merged(old, new, theirs)) if merges else text
            content = self._like(text, stored) if stored else as_bytes(text)
            if content != stored:
                self._keep_original(stored)
                write_file(self.path, content)
            return "" if merges else _digest(content)

    def _stored(self) -> bytes | None:
        with writing(self.path), contextlib.suppress(FileNotFoundError):
            return self.path.read_bytes()
        return None

    def _text(self, stored: bytes) -> str:
        try:
            return text_of(io.BytesIO(stored), str(self.path), self.encoding)
        except OptionError as error:
            raise TranscriptError(str(error)) from error

    def _parsed(self, text: str) -> Transcript:
        transcript = parse_transcript(text, str(self.path))
        if _is_json(text):
            return transcript
        if not all(each.style for each in transcript.segments):
            raise TranscriptError(
                f"{self.path} scrolls or highlights its words, which saving would undo. "
                "Render it as JSON, and edit that."
            )
        return with_labels_as_speakers(transcript)

    def _as_data(self, text: str) -> dict[str, Any]:
        data = self._parsed(text).to_dict()
        return _with_other_keys(data, json.loads(text)) if _is_json(text) else data

    def _written(self, data: Mapping[str, Any]) -> str:
        transcript = read_transcript(data)
        if self._format == "json":
            return json.dumps(data, ensure_ascii=False) + "\n"
        return format_transcript(transcript, self._format)

    def _like(self, text: str, stored: bytes) -> bytes:
        """With no more bytes changed than have to be."""
        if self._format == "json":
            return as_bytes(text)

        def usual(each: str) -> str:
            return format_transcript(self._parsed(each), self._format)

        own = self._text(stored)
        kept = habits.in_its_layout(own, usual(own), text)
        with contextlib.suppress(TranscriptError):
            text = kept if kept == text or usual(kept) == usual(text) else text
        return habits.in_its_encoding(text, stored, self.encoding)

    def _keep_original(self, stored: bytes | None) -> None:
        original = self.path.with_name(f"{self.path.name}.orig")
        if stored and (not os.path.exists(original) or is_as_written(stored)):  # noqa: PTH110
            write_file(original, stored)
            with contextlib.suppress(OSError):
                original.chmod(self.path.stat().st_mode)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Against other runs too. The file itself is replaced, so the lock is its folder's."""
        with writing(self.path):
            folder = os.open(self.path.resolve().parent, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # Some network volumes have no locks.
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _with_other_keys(ours: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    merged = stored | ours
    for key in {"segments", "words"} & ours.keys():
        if len(ours[key]) == len(stored.get(key) or ()):
            merged[key] = list(map(_with_other_keys, ours[key], stored[key]))
    return merged
