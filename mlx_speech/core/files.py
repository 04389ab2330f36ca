"""Atomic output, and users' text files."""

import codecs
import contextlib
import logging
import os
import re
import secrets
import shutil
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from mlx_speech.core.errors import OptionError, OutputError

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]

ENCODING: ContextVar[str | None] = ContextVar("encoding", default=None)
"""What a command was told of all its text files that are not UTF-8."""
_USUAL_OTHER = "cp1252"
_LARGEST_TEXT = 2**28
_DOCUMENTS = {
    b"{\\rtf": "rich text (RTF)",
    b"%PDF": "a PDF",
    b"PK\3\4": "a word processor's or spreadsheet's document",
    b"\xd0\xcf\x11\xe0": "a Word or Excel document",
}
_LIKE_A_PATH = re.compile(
    r"(?i)\w\.(txt|text|[ct]sv|md|markdown|rtfd?|docx?|xlsx?|pages|numbers|pdf|html?|srt|vtt|ass|ssa|li?st)$"
    r"|^(~|\.\.?)/|^/[^\s,]+/[^\s,]*$|^[^\s,]+/[^\s,/]+\.[a-z]{3,4}$"
)


def expanded(path: StrPath) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise on a file named `~draft.wav`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def as_compared(name: StrPath) -> str:
    """A Mac's file system ignores case and Unicode normalisation."""
    return unicodedata.normalize("NFC", str(name)).casefold()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the file system as an `OutputError` about `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Free space or choose another place."
        ) from error


def check_writable(path: Path) -> None:
    """Refuse a file that cannot be made or must not be replaced. Root, too, respects read-only."""
    with writing(path):
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        mode = nearest.stat().st_mode
        if nearest is not path:
            cause = None if stat.S_ISDIR(mode) else f"{nearest} is no folder"
        else:
            cause = None if stat.S_ISREG(mode) else "it is a folder or a device"
        if not (cause or (os.access(nearest, os.W_OK) and (nearest is not path or mode & 0o200))):
            cause = f"{'it' if nearest is path else nearest} is read-only"
    if cause:
        raise OutputError(f"Cannot write {path}: {cause}. Choose another place.")


def check_apart(outputs: Iterable[Path | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse an output that is one of the inputs, by whatever name."""
    sources = {_identity(expanded(path)) for path in inputs if path} - {None}
    for path in filter(None, outputs):
        if _identity(path) in sources:
            raise OptionError(f"{path} is an input, and would be replaced. Choose another output.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or folder, that becomes `path` if the block succeeds."""
    path = Path(os.path.realpath(path))
    if not os.path.isdir(path):  # noqa: PTH112
        check_writable(path)
    scratch = path.parent / f".partial-{secrets.token_hex(4)}{path.suffix}"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with contextlib.suppress(OSError):
            scratch.unlink()


def as_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def write_file(path: Path, content: str | bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(as_bytes(content))


def names_a_file(text: str) -> bool:
    """For an argument that is text or a path. A mistyped path must not pass for the text."""
    if os.path.isfile(os.path.expanduser(text)):  # noqa: PTH111, PTH113
        return True
    return "\n" not in text and "://" not in text and bool(_LIKE_A_PATH.search(text))


def read_text(path: StrPath, encoding: str | None = None) -> str:
    try:
        with expanded(path).open("rb") as file:
            return text_of(file, str(path), encoding)
    except (OSError, ValueError) as error:
        if isinstance(error, OptionError):
            raise
        cause = getattr(error, "strerror", error)
        raise OptionError(f"Cannot read {path}: {cause}. Check the path.") from error


def checked_encoding(name: str) -> str:
    try:
        " ".encode(name)  # Some codecs are not for text.
        return codecs.lookup(name).name
    except (LookupError, ValueError) as error:
        raise OptionError(f"{name!r} is no encoding. Give one such as windows-1250.") from error


def text_of(file: IO[bytes], name: str, encoding: str | None = None) -> str:
    """With every line ending in `\\n`. Valid UTF-8 is that, and a byte order mark is believed."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    data = file.read(_LARGEST_TEXT + 1)
    if len(data) > _LARGEST_TEXT:
        raise OptionError(f"{name} is over {_LARGEST_TEXT >> 20} MB. Check that it is text.")
    if kind := next((kind for start, kind in _DOCUMENTS.items() if data.startswith(start)), None):
        raise OptionError(f"{name} is {kind}. Save it as plain text.")
    if not EncodingDetector.strip_byte_order_mark(data)[0]:
        return ""
    other = checked_encoding(named) if (named := encoding or ENCODING.get()) else _USUAL_OTHER
    wide = other.startswith(("utf-16", "utf-32"))  # Their ASCII is valid UTF-8 too, with NULs.
    decoded = UnicodeDammit(data, user_encodings=[other] if wide else ["utf-8", other])
    text, found = decoded.unicode_markup or "", decoded.original_encoding or ""
    remedy = "Name its encoding with --encoding, or save it as UTF-8."
    known = found.startswith("utf-") or found == other
    if not known or decoded.contains_replacement_characters or "\0" in text:
        raise OptionError(f"{name} is not text in UTF-8 or {other}. {remedy}")
    if found == other and not named:
        logger.warning("%s is not UTF-8, and is read as Windows-1252. %s", name, remedy)
    return re.sub("\r\n?", "\n", text)
