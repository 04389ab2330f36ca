"""The record of a long job's finished chunks, from which the same command goes on after a stop.

One JSON object a line: a header with `format_version` and `fingerprint`, then an `Entry` a batch,
each with a `checksum` of the rest.
"""

import dataclasses
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlx_speech.core.errors import OutputError
from mlx_speech.core.files import writing
from mlx_speech.core.results import Alternative, Segment, Token, Turn, Word

FORMAT_VERSION = 3
_OPENING = b'{"format_version": '


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What one batch added to one input, and the input's state after it."""

    chunks: int
    segments: list[Segment]
    turns: list[Turn]
    """Only the last entry has any."""
    seconds: float
    votes: Mapping[str, Mapping[str, float]]
    """The `Tally` of its language."""
    last: bool


class Journal:
    def __init__(self, path: Path, fingerprint: str) -> None:
        """Read what `path` holds for this fingerprint of the input, the model and the options."""
        self._path = path
        self._header = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
        self.entries: list[Entry] = []
        """The entries of earlier runs."""
        self._length = 0
        with writing(path):
            if path.is_file():
                self._read()

    def remove(self) -> None:
        with writing(self._path):
            self._path.unlink(missing_ok=True)

    def _read(self) -> None:
        with self._path.open("rb") as file:
            # A crash can leave a file that has its length but only zeros.
            if not _OPENING.startswith(file.read(len(_OPENING)).rstrip(b"\0")):
                raise OutputError(
                    f"{self._path} is not a journal. Name another file, or delete it."
                )
            file.seek(0)
            for line in file:
                # A kill or a full disk leaves half a line. All before it still holds.
                if not line.endswith(b"\n"):
                    return
                try:
                    record = json.loads(line)
                    if self._length:
                        if record.pop("checksum") != _checksum(record):
                            return
                        self.entries.append(_entry(record))
                    elif record["format_version"] > FORMAT_VERSION:
                        raise OutputError(
                            f"{self._path} is from a later release. Upgrade, or delete the file."
                        )
                    elif record != self._header:
                        return
                except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                    return
                self._length += len(line)

    def append(self, entry: Entry) -> None:
        fields = dataclasses.asdict(entry)
        records = [fields | {"checksum": _checksum(fields)}]
        if not self._length:
            records.insert(0, self._header)
        data = "".join(json.dumps(record) + "\n" for record in records).encode()
        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.truncate(self._length)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        self._length += len(data)


def _checksum(record: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(record).encode())


def _entry(record: dict[str, Any]) -> Entry:
    segments = [_segment(each) for each in record.pop("segments")]
    return Entry(segments=segments, turns=[Turn(**each) for each in record.pop("turns")], **record)


def _segment(record: dict[str, Any]) -> Segment:
    nested: dict[str, Any] = {
        "tokens": tuple(record["tokens"]),
        "token_logprobs": tuple(record.get("token_logprobs", ())),
        "corrections": (),
        "words": tuple(Word(**word) for word in record["words"]),
        "timed_tokens": tuple(Token(**token) for token in record["timed_tokens"]),
        "alternatives": tuple(
            Alternative(**each | {"tokens": tuple(each["tokens"])})
            for each in record["alternatives"]
        ),
    }
    return Segment(**record | nested)
