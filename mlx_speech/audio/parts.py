"""The recordings in one file. FFmpeg stops at the end of the first, or where its header says."""

import io
import itertools
import os
import re
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_OGG_OPENING = b"OggS\0\2" + bytes(8)  # The first page of a stream.
_SCAN_BYTES = 2**20
_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX|LIST....(?:INFO|adtl)|(?:id3|ID3) ....ID3", re.DOTALL)
_MOST_CHUNKS = 1000
_LEAST_AUDIO_BYTES = 1024
_UNKNOWN_SIZE = 0x7FFF0000  # Writers that cannot seek leave this length or more.


class Part(NamedTuple):
    first: int
    stop: int
    outruns_header: bool = False
    """A recorder was stopped before it wrote the final length."""
    truncated: bool = False


def parts_of(file: IO[bytes]) -> list[Part]:
    size, opening = file.seek(0, os.SEEK_END), _bytes(file, 0, 12)
    if opening.startswith(b"OggS"):
        return list(itertools.starmap(Part, itertools.pairwise([*_ogg_starts(file, size), size])))
    if _is_wav(opening):
        return list(_wavs(file, size))
    promised = int.from_bytes(opening[4:8]) if opening.startswith(b"FORM") else 0
    return [Part(0, size, truncated=size < promised < _UNKNOWN_SIZE)]


def _bytes(file: IO[bytes], first: int, count: int) -> bytes:
    file.seek(first)
    return file.read(count)


def _ogg_starts(file: IO[bytes], size: int) -> Iterator[int]:
    """First pages that follow one another are the tracks of one recording."""
    yield (expected := 0)
    for first in range(0, size, _SCAN_BYTES):
        data = _bytes(file, first, _SCAN_BYTES + len(_OGG_OPENING) - 1)
        for start in (first + match.start() for match in re.finditer(_OGG_OPENING, data)):
            if start != expected:
                yield start
            lengths = _bytes(file, start + 27, sum(_bytes(file, start + 26, 1)))
            expected = start + 27 + len(lengths) + sum(lengths)


def _is_wav(opening: bytes) -> bool:
    return opening[:4] == b"RIFF" and opening[8:12] == b"WAVE"


def _wavs(file: IO[bytes], size: int) -> Iterator[Part]:
    first = 0
    while first < size:
        yield (part := _wav(file, first, size))
        first = size if part.outruns_header else part.stop


def _wav(file: IO[bytes], first: int, size: int) -> Part:
    """Whatever follows the data, and is no chunk, tag or further WAV, is more of the audio."""
    place, audio_ends = first + 12, None
    for _ in range(_MOST_CHUNKS):
        head = _bytes(file, place, 13)
        for padding in (0, 1):
            if audio_ends and _is_wav(head[padding:]):
                return Part(first, place + padding)
        if audio_ends and head[:1] == b"\0" and audio_ends % 2 != first % 2:
            place, head = place + 1, head[1:]
        if len(head) < 8 or (audio_ends and head.startswith((b"ID3", b"TAG", b"APETAGEX"))):
            break
        name, length = struct.unpack_from("<4sI", head)
        if name == b"data" and not audio_ends:
            place = audio_ends = place + 8 + length
            if place > size:
                return Part(first, size, truncated=length < _UNKNOWN_SIZE)
        elif re.fullmatch(rb"[\w ]{4}", name) and place + 8 + length <= size:
            place += 8 + length + length % 2 * (place + 8 + length < size)
        elif audio_ends and not _TAG.match(head) and size - place >= _LEAST_AUDIO_BYTES:
            return Part(first, _before_tags(file, audio_ends, size), outruns_header=True)
        else:
            break
    return Part(first, size)


def _before_tags(file: IO[bytes], first: int, size: int) -> int:
    size -= 128 * (_bytes(file, size - 128, 3) == b"TAG")
    first = max(first, size - _SCAN_BYTES)
    tag = _TAG.search(_bytes(file, first, size - first))
    return first + tag.start() if tag else size


class View(io.RawIOBase):
    """A part as a file of its own."""

    def __init__(self, file: IO[bytes], part: Part) -> None:
        self._file, self._first, self._size, self._place = (
            file,
            part.first,
            part.stop - part.first,
            0,
        )
        if isinstance(name := getattr(file, "name", None), str):
            self.name = name.encode(errors="replace").decode()  # Its suffix helps FFmpeg.

    def read(self, size: Any = -1) -> bytes:
        left = max(0, self._size - self._place)
        data = _bytes(self._file, self._first + self._place, left if size < 0 else min(size, left))
        self._place += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = min(max(0, offset + (0, self._place, self._size)[whence]), self._size)
        return self._place

    def tell(self) -> int:
        return self._place

    def readable(self) -> bool:
        return True

    seekable = readable
